import { groupBy, maxOf, sum } from '../base/lists.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { NodeSet } from './node-set.ts';
import type { Step } from './step.ts';

interface Load {
  step: Step;
  /** The part of the job's CPUs or GPUs that the step takes, whichever is larger, from 0 to 1. */
  width: number;
  seconds: number;
}

/** What a launch adds to a step's time. */
const LAUNCH_SECONDS = 0.15;
/** The search for a better order is bounded by work, not by the clock, so that a plan can be repeated. */
const SEARCH_WORK = 1_500_000;
const MAX_SEARCHED_STEPS = 200;

/**
 * Each step's position in the queue, by index. Written order stands where it was asked for, or where all
 * the steps fit at once. Otherwise steps that others wait for go first, and then the widest, or with
 * estimates the order that packs best.
 */
export function queuePositions(
  steps: readonly Step[],
  nodeSet: NodeSet,
  ordered: boolean,
  maxParallel = Infinity,
): number[] {
  const estimates = steps.flatMap(({ options }) => options.estimate ?? []);
  const usual = estimates.length > 0 ? sum(estimates, (seconds) => seconds) / estimates.length : 1;
  const loads = steps.map((step) => ({
    step,
    width: widthOf(step, nodeSet),
    seconds: (step.options.estimate ?? usual) + LAUNCH_SECONDS,
  }));
  const allFit = sum(loads, ({ width }) => width) <= 1 + 1e-9 && steps.length <= maxParallel;
  if ((ordered && estimates.length === 0) || allFit || maxParallel === 1)
    return steps.map(({ index }) => index);

  const behind = timeBehind(loads);
  const area = ({ width, seconds }: Load) => width * seconds;
  let order = loads.toSorted(
    (a, b) => (behind[b.step.index] ?? 0) - (behind[a.step.index] ?? 0) || area(b) - area(a),
  );
  const isSearchable =
    estimates.length === steps.length && steps.length <= Math.min(MAX_SEARCHED_STEPS, maxParallel);
  if (isSearchable && behind.every((seconds) => seconds === 0)) order = improved(order);
  const positions = steps.map(() => 0);
  for (const [position, { step }] of order.entries()) positions[step.index] = position;
  return positions;
}

/** The most urgent first. */
export function inQueueOrder(steps: readonly Step[], positions: readonly number[]): Step[] {
  return steps.toSorted((a, b) => (positions[a.index] ?? 0) - (positions[b.index] ?? 0));
}

function widthOf({ shape }: Step, nodeSet: NodeSet): number {
  if (shape.hold === 'none') return 0;
  const gpus = shape.ranks * shape.gpusPerRank + shape.gpusPerNode * (shape.nodeCount ?? 1);
  return Math.min(1, Math.max((shape.ranks * shape.cpusPerRank) / nodeSet.cpus, gpus / (nodeSet.gpus || 1)));
}

/** For each step, the length of the longest chain of steps that waits for it. */
function timeBehind(loads: Load[]): number[] {
  const steps = loads.map(({ step }) => step);
  const behind = steps.map(() => 0);
  const waiting = inDependencyOrder(steps).filter(({ after }) => after.length > 0);
  for (const [after, group] of [...groupBy(waiting, (step) => step.after)].reverse()) {
    const longest = maxOf(group, ({ index }) => (behind[index] ?? 0) + (loads[index]?.seconds ?? 0));
    for (const need of after) behind[need] = Math.max(behind[need] ?? 0, longest);
  }
  return behind;
}

/** Moves one step at a time, keeping each move that does not lengthen the run. */
function improved(first: Load[]): Load[] {
  let seed = 1;
  const pick = () => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % first.length;
  };
  let best = simulate(first);
  for (let tries = Math.min(3000, SEARCH_WORK / first.length ** 2); tries > 0; tries--) {
    const order = [...best.order];
    order.splice(pick(), 0, ...order.splice(pick(), 1));
    const moved = simulate(order);
    if (moved.seconds <= best.seconds + 1e-9) best = moved;
  }
  return best.order;
}

/** Runs the steps on one pool of width 1, each as soon as it fits. Returns the order of their starts. */
function simulate(queue: Load[]): { seconds: number; order: Load[] } {
  const order: Load[] = [];
  const running: { endsAt: number; width: number }[] = [];
  let waiting = queue;
  let [now, free] = [0, 1 + 1e-9];
  do {
    const left: Load[] = [];
    for (const load of waiting) {
      if (load.width > free) left.push(load);
      else {
        free -= load.width;
        order.push(load);
        const start = { endsAt: now + load.seconds, width: load.width };
        running.splice(running.findLastIndex(({ endsAt }) => endsAt > start.endsAt) + 1, 0, start);
      }
    }
    waiting = left;
    now = running.at(-1)?.endsAt ?? now;
    while (running.length > 0 && (running.at(-1)?.endsAt ?? 0) <= now + 1e-9)
      free += running.pop()?.width ?? 0;
  } while (running.length > 0 || waiting.length > 0);
  return { seconds: now, order };
}
