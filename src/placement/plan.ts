import { addTo, maxOf, minOf, unique } from '../base/lists.ts';
import { Backlog } from './backlog.ts';
import { place } from './place.ts';
import { type GpuBudget, type NodeSet, Pool } from './pool.ts';
import { type Decision, decide, type Holder, placeTogether, type Start } from './schedule.ts';
import { keyOf } from './shape.ts';
import { type Shortage, shortageOf } from './shortage.ts';
import type { Step } from './step.ts';

export interface Planned extends Start {
  /** Steps that start at the same moment share a turn. The first is 0. */
  turn: number;
  waitsFor: Step[];
}

export interface Plan {
  /** In the order of the request. */
  steps: Planned[];
  /** The first step that finds no room, with the steps that run then. */
  firstWait?: { step: Step; beside: Step[]; shortage: Shortage };
  /** The length of the run, when every step has an estimate. */
  seconds?: number;
}

export interface Rules {
  positions: readonly number[];
  together?: boolean;
  maxParallel?: number;
  budget?: GpuBudget;
  done?: ReadonlySet<number>;
}

/** The first step that would not fit even if nothing else ran. */
export function firstMisfit(steps: readonly Step[], pool: Pool): Step | undefined {
  const fitting = new Set<string>();
  return steps.find(({ shape }) => {
    if (!fitting.has(keyOf(shape)) && !place(pool, shape)) return true;
    fitting.add(keyOf(shape));
    return false;
  });
}

/**
 * Plays the run through on an idle allocation, with the scheduler that the run itself uses. Steps with
 * no estimate are taken to last equally long. Every step must fit on its own.
 */
export function makePlan(steps: readonly Step[], nodeSet: NodeSet, rules: Rules): Plan {
  const pool = new Pool(nodeSet, [], rules.budget);
  const together =
    rules.together &&
    placeTogether(
      steps.filter(({ index }) => !rules.done?.has(index)),
      pool,
    );
  if (together)
    return { steps: inRequestOrder(together.map((start) => ({ ...start, turn: 0, waitsFor: [] }))) };

  const backlog = new Backlog(steps, rules.positions, rules.done);
  const plan: Plan = { steps: [] };
  const running = new Map<Step, Holder>();
  const endings = new Map<number, Start[]>();
  let justEnded: Start[] = [];
  let head: Decision['head'];
  let now = 0;
  const toRun = steps.length - (rules.done?.size ?? 0);
  for (let turn = 0; backlog.hasReady || running.size > 0; ) {
    const slots = (rules.maxParallel ?? Infinity) - running.size;
    const decision = decide(backlog, { pool, holders: running.values(), now, slots, head });
    head = decision.head;
    const leftHost = new Map<string, Step[]>();
    for (const { step, placement } of justEnded)
      for (const { host } of placement.shares) addTo(leftHost, host, step);
    for (const { step, placement } of decision.starts) {
      const { estimate } = step.options;
      backlog.take(step);
      running.set(step, {
        hold: placement.hold,
        shares: placement.shares,
        since: now,
        endsAt: estimate === undefined ? undefined : now + estimate,
      });
      addTo(endings, now + (estimate || 1), { step, placement });
      const needs = step.after.flatMap((index) => (rules.done?.has(index) ? [] : (steps[index] ?? [])));
      const before = unique([...needs, ...placement.shares.flatMap(({ host }) => leftHost.get(host) ?? [])]);
      plan.steps.push({
        step,
        placement,
        turn,
        waitsFor: before.length > 0 ? before : justEnded.slice(0, 1).map((start) => start.step),
      });
    }
    if (decision.starts.length > 0) turn++;
    if (head)
      plan.firstWait ??= {
        step: head.step,
        beside: [...running.keys()],
        shortage: shortageOf(pool, head.step.shape),
      };
    if (running.size === 0) break;
    if (plan.steps.length === toRun) {
      now = maxOf(endings.keys(), (time) => time);
      break;
    }

    now = minOf(endings.keys(), (time) => time);
    justEnded = endings.get(now) ?? [];
    endings.delete(now);
    for (const { step, placement } of justEnded) {
      running.delete(step);
      pool.remove(placement);
      backlog.succeeded(step);
    }
  }
  if (steps.every(({ options }) => options.estimate !== undefined)) plan.seconds = now;
  return { ...plan, steps: inRequestOrder(plan.steps) };
}

function inRequestOrder(planned: Planned[]): Planned[] {
  return planned.sort((a, b) => a.step.index - b.step.index);
}
