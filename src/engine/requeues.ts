import { maxOf } from '../base/lists.ts';
import type { Attempt } from './attempt.ts';
import type { LaunchCause, ScarceResource, ServiceLost } from './causes.ts';
import type { Wait } from './events.ts';
import type { RunState } from './run-state.ts';
import type { Steps } from './steps.ts';
import type { Waits } from './waits.ts';

/** A step that is interrupted this often is itself the likely cause. */
const MAX_INTERRUPTIONS = 4;
/** Later steps may need less, so a limit that was met is tried again after this long. */
const THROTTLE_SECONDS = 30;

/** `count`: the attempt has an outcome. Otherwise its step is queued again: at once, or with a wait that grows each time. */
type Consequence = 'count' | 'requeue' | Wait;

/** Queues a step again, using no retry, if its attempt ended by no fault of its own. It learns what the site can bear. */
export class Requeues {
  private throttled?: { running: number; until: number };
  /** No other attempt has been under way beside this one. */
  private alone?: Attempt;
  /** The other steps on each attempt's busiest node as it was launched. */
  private readonly neighbours = new WeakMap<Attempt, number>();

  constructor(
    private readonly run: RunState,
    private readonly steps: Steps,
    private readonly waits: Waits,
  ) {}

  /** Fewer steps run at once after costep has met one of its ulimits, or srun has run out of ports. */
  get maxRunning(): number {
    return this.throttled && this.run.clock.now() < this.throttled.until ? this.throttled.running : Infinity;
  }

  launched(attempt: Attempt): void {
    this.alone = this.run.attempts.size === 1 ? attempt : undefined;
    this.neighbours.set(attempt, this.neighboursNow(attempt));
  }

  /** Returns whether the attempt does not count. */
  requeueIfBlameless(attempt: Attempt, seen: LaunchCause): boolean {
    const stop = this.run.stoppedBy?.kind;
    const { hasBegun, stopReason, isCancelled } = attempt;
    const isTooLate = stop === 'job-ended' && !hasBegun;
    // An attempt that costep or a pre-emption has stopped has an outcome, unless the job had no room for it any more.
    if (isCancelled || (stop === 'preempted' && hasBegun)) return false;
    if (stopReason && stopReason.kind !== 'launch-timeout' && !isTooLate) return false;
    const cause: LaunchCause = isTooLate
      ? { kind: 'job-ending', reason: reasonIn(seen) || 'the job is ending' }
      : seen;
    const then = this.actOn(attempt, cause);
    if (then !== 'count') this.requeue(attempt, cause, then === 'requeue' ? undefined : then);
    return then !== 'count';
  }

  /** With `wait`, the step is held back for a while, or given up. */
  requeue({ step, assignment, hasBegun }: Attempt, cause: LaunchCause | ServiceLost, wait?: Wait): void {
    if (hasBegun) {
      this.steps.retries.countsOf(step).restarted++;
      // The step's wait starts anew, or the verdict would find it late by the time that it has run.
      this.waits.begin(step);
    }
    if (cause.kind === 'port-taken') this.waits.hadNoRoom(step);
    this.run.emit({ type: 'requeued', assignment, cause, hadBegun: hasBegun });
    const overdue = wait && this.waits.backOff(step, wait);
    if (overdue) this.steps.giveUp(overdue);
    else this.steps.requeue(step);
  }

  private actOn(attempt: Attempt, cause: LaunchCause): Consequence {
    const { run } = this;
    switch (cause.kind) {
      case 'refused':
        if (!cause.isTransient) return 'count';
        run.foreign.turnedAway(attempt.isTrial);
        return attempt.isTrial ? 'requeue' : { kind: 'refused', reason: cause.reason };
      case 'job-ending':
        run.stop({ kind: 'job-ended' });
        return 'requeue';
      case 'interconnect-full':
        this.learnStepsPerNode(attempt);
        run.foreign.turnedAway(false);
        return { kind: 'refused', reason: cause.reason };
      case 'unreachable':
        this.blameNodes(attempt.hosts, cause.hosts);
        return 'requeue';
      case 'port-taken':
        // Behind this run's own steps the wait needs no deadline.
        return attempt !== this.alone && this.throttle('ports') > 0 ? 'requeue' : { kind: 'port' };
      case 'interrupted':
        return ++this.steps.retries.countsOf(attempt.step).interruptions < MAX_INTERRUPTIONS
          ? 'requeue'
          : 'count';
      case 'ulimit':
        // Running fewer at once cannot help an attempt that never had company.
        if (attempt === this.alone) return 'count';
        this.throttle(cause.resource);
        return 'requeue';
      case 'cannot-write':
        run.halt(cause.path, cause.reason);
        return 'requeue';
      default:
        return 'count';
    }
  }

  private neighboursNow({ assignment: { placement } }: Attempt): number {
    const { pool } = this.run.claims.occupancy;
    return maxOf(placement.shares, ({ host }) => pool.stepsOn(host)) - Number(placement.hold !== 'none');
  }

  /** Some node of its own has to take the blame, or it would go straight back there for ever. */
  private blameNodes(own: string[], unreachable: string[]): void {
    const named = own.filter((host) => unreachable.includes(host));
    if (this.run.mayStart) this.run.nodes.failedToLaunchOn(named.length > 0 ? named : own);
  }

  /** Keeps to the attempts that are alive now, and returns how many those are. */
  private throttle(resource: ScarceResource): number {
    const live = this.run.running.filter(({ handle }) => handle.processes.length > 0);
    const running = Math.max(1, live.length);
    if (!this.throttled) this.run.emit({ type: 'throttled', resource, running });
    this.throttled = { running, until: this.run.clock.now() + THROTTLE_SECONDS };
    return live.length;
  }

  /** The node is full with at most the steps that were beside this one, which itself took no room beside them. */
  private learnStepsPerNode(attempt: Attempt): void {
    const { neighbours, run } = this;
    const limit = Math.max(neighbours.get(attempt) ?? 0, this.neighboursNow(attempt));
    if (limit > 0) run.nodes.limitSteps(limit);
    const hosts = new Set(attempt.hosts);
    for (const other of run.attempts.values())
      if (other.hosts.some((host) => hosts.has(host)))
        neighbours.set(other, (neighbours.get(other) ?? 0) - 1);
  }
}

export function reasonIn(cause: LaunchCause): string {
  return 'reason' in cause ? cause.reason : '';
}
