import { unique } from '../base/lists.ts';
import { signalCode } from '../base/signals.ts';
import type { Shape } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import { type Cause, type GpuShortage, OUT_OF_MEMORY_CODE, type Outcome } from './causes.ts';
import type { Ended } from './events.ts';
import type { FailingNodes } from './failing-nodes.ts';
import { isRetriable } from './outcome.ts';
import type { RunState } from './run-state.ts';

/** After a single failure on a node, a retry waits only this long for another. */
const OTHER_NODE_SECONDS = 30;
/** Halvings in the search for the most memory that fits. */
const GROWTH_SEARCH_STEPS = 24;

/** What a step's attempts in this run have come to. */
interface AttemptCounts {
  /** Attempts that ended with an outcome. */
  ended: number;
  /** Attempts that began, and were queued again with no outcome, as when their worker was lost. */
  restarted: number;
  interruptions: number;
  /** The node of each failure that can be put down to one. */
  failedOn: string[];
  /** The step's `-t`, as `--retry-growth` has raised it. */
  timeLimit?: number;
  /** While a retry is kept off the nodes where it failed: the shape without that. */
  detour?: { shape: Shape; cancel: () => void };
}

export type Retry = Pick<Ended, 'retry' | 'faultyHost' | 'growth' | 'wasCrowded'>;

/** Decides whether a step runs again, on which nodes, and with how much memory and time. It replaces the step's `shape`. */
export class Retries {
  private readonly byStep = new Map<Step, AttemptCounts>();

  constructor(
    private readonly run: RunState,
    private readonly failing: FailingNodes,
  ) {}

  countsOf(step: Step): AttemptCounts {
    const attempts = this.byStep.get(step) ?? {
      ended: 0,
      restarted: 0,
      interruptions: 0,
      failedOn: [],
      timeLimit: step.options.time,
    };
    this.byStep.set(step, attempts);
    return attempts;
  }

  /** Counts an attempt that has an outcome, and prepares the step for the retry that follows, if one does. */
  decide(step: Step, outcome: Outcome, host?: string): Retry {
    const { mayStart } = this.run;
    const attempts = this.countsOf(step);
    this.endDetour(step);
    const shortage = outcome.cause.kind === 'exited' ? outcome.cause.gpuShortage : undefined;
    const room = shortage?.isExcused && mayStart && this.growOnGpu(step, shortage, 2);
    if (room) {
      attempts.restarted++;
      return { retry: Math.max(1, attempts.ended), growth: room, wasCrowded: true };
    }
    attempts.ended++;
    if (host) attempts.failedOn.push(host);
    // Once for each node, so that a step which must go there still comes to an end.
    const excused = unique(attempts.failedOn).filter((one) => this.failing.isAtFault(one));
    const used = attempts.ended - excused.length;
    if (!isRetriable(outcome) || !mayStart || used > step.options.retries) return {};
    const growth = this.grow(step, attempts, outcome.cause);
    if (host) this.keepOffFailures(step, attempts);
    const isExcused =
      host && excused.includes(host) && attempts.failedOn.indexOf(host) === attempts.failedOn.length - 1;
    return { retry: Math.max(1, used), faultyHost: isExcused ? host : undefined, growth };
  }

  /** Lets a step go back to the nodes where it failed. */
  endDetour(step: Step): void {
    const attempts = this.byStep.get(step);
    if (!attempts?.detour) return;
    attempts.detour.cancel();
    this.run.backlog.reshape(step, attempts.detour.shape);
    attempts.detour = undefined;
  }

  forget(step: Step): void {
    this.endDetour(step);
    this.byStep.delete(step);
  }

  private keepOffFailures(step: Step, attempts: AttemptCounts): void {
    const { alarm, backlog, nodes } = this.run;
    const { shape } = step;
    const last = attempts.failedOn.slice(-1);
    const detoured = [attempts.failedOn, last]
      .map((hosts) => ({ ...shape, excluded: unique([...(shape.excluded ?? []), ...hosts]).sort() }))
      .find((candidate) => nodes.fits(candidate));
    if (!detoured) return;
    const review = () => {
      if (!backlog.isReady(step) || last.some((host) => this.failing.hasFailedRepeatedly(host)))
        reviewLater();
      else {
        this.endDetour(step);
        alarm.wake();
      }
    };
    const reviewLater = () => {
      attempts.detour = { shape, cancel: alarm.after(OTHER_NODE_SECONDS, review) };
    };
    step.shape = detoured;
    reviewLater();
  }

  private grow(step: Step, attempts: AttemptCounts, cause: Cause): Retry['growth'] {
    const { 'retry-growth': factor = 1 } = step.options;
    if (cause.kind === 'time-limit') {
      const seconds = Math.min(cause.seconds * factor, Math.floor(this.run.secondsLeft));
      if (seconds <= cause.seconds) return undefined;
      attempts.timeLimit = seconds;
      return { seconds };
    }
    if (factor > 1 && cause.kind === 'exited' && cause.gpuShortage)
      return this.growOnGpu(step, cause.gpuShortage, factor);
    if (factor <= 1 || !mayBeOutOfMemory(cause)) return undefined;
    const shape = this.withMostMemory(step.shape, factor);
    const memoryMiB = shape.memoryPerNode || shape.memoryPerRank;
    if (memoryMiB <= (step.shape.memoryPerNode || step.shape.memoryPerRank)) return undefined;
    step.shape = shape;
    return { memoryMiB, per: shape.memoryPerNode ? 'node' : 'rank' };
  }

  /** Steps that were dealt their GPUs claim nothing, so those that wait learn from its first failure, or each would fail in turn. */
  private growOnGpu(step: Step, shortage: GpuShortage, factor: number): Retry['growth'] {
    const { backlog, nodes } = this.run;
    const shape = withMoreGpu(step.shape, shortage, factor);
    if (!shape || !nodes.fits(shape)) return undefined;
    const isFirstTime = this.countsOf(step).restarted === 0;
    if (shape.isDealt && isFirstTime)
      for (const alike of backlog.queueOf(step).toReversed()) backlog.reshape(alike, shape);
    step.shape = shape;
    return { gpuPart: shape.gpuPart, mostSharers: shape.mostSharers };
  }

  /** With `factor` times the memory, or as near to that as the job can hold. */
  private withMostMemory(shape: Shape, factor: number): Shape {
    const { nodes } = this.run;
    if (nodes.fits(withMemory(shape, factor))) return withMemory(shape, factor);
    let [fitting, tooLarge] = [1, factor];
    for (let i = 0; i < GROWTH_SEARCH_STEPS; i++) {
      const middle = (fitting + tooLarge) / 2;
      if (nodes.fits(withMemory(shape, middle))) fitting = middle;
      else tooLarge = middle;
    }
    return withMemory(shape, fitting);
  }
}

/** The one node that a failure can be put down to. Running out of memory is the step's own doing. */
export function hostToBlame({ state, cause }: Outcome, hosts: readonly string[]): string | undefined {
  if (state !== 'failed') return undefined;
  const only = hosts.length === 1 ? hosts[0] : undefined;
  if (cause.kind === 'not-executed' || cause.kind === 'missing-output') return only;
  if (cause.kind !== 'exited' || cause.code === OUT_OF_MEMORY_CODE || cause.gpuShortage) return undefined;
  return hosts.find((host) => host === cause.host) ?? only;
}

/** Only srun says so. Under other launchers the kernel's SIGKILL is the one sign. */
function mayBeOutOfMemory(cause: Cause): boolean {
  return cause.kind === 'exited' && [OUT_OF_MEMORY_CODE, signalCode('SIGKILL')].includes(cause.code);
}

/** srun takes a rank's memory as whole MiB for each of its CPUs. */
function withMemory(shape: Shape, factor: number): Shape {
  const { memoryPerNode, memoryPerRank, cpusPerRank } = shape;
  return {
    ...shape,
    memoryPerNode: Math.floor(memoryPerNode * factor),
    memoryPerRank: Math.floor((memoryPerRank / cpusPerRank) * factor) * cpusPerRank,
  };
}

/** The shape with `factor` times the room on its GPU, or nothing where it has all that there is. */
function withMoreGpu(shape: Shape, { part, sharers }: GpuShortage, factor: number): Shape | undefined {
  if (part !== undefined)
    return part < 1 ? { ...shape, gpuMiB: 0, gpuPart: Math.min(1, part * factor) } : undefined;
  if (!shape.isDealt || shape.mostSharers === 1 || sharers === 1) return undefined;
  const crowd = Math.min(sharers, shape.mostSharers ?? sharers);
  return { ...shape, mostSharers: Math.max(1, Math.floor(crowd / factor)) };
}
