import { EXIT } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import { isSupport } from '../base/support.ts';
import type { Step } from '../placement/step.ts';
import type { Outcome } from './causes.ts';
import { Dependents } from './dependents.ts';
import type { Ended } from './events.ts';
import { FailingNodes } from './failing-nodes.ts';
import { hostToBlame, Retries, type Retry } from './retries.ts';
import type { RunState } from './run-state.ts';
import type { Overdue, Waits } from './waits.ts';

/** Steps that stalled together are not run again together. */
const STALL_SPACING_SECONDS = 2;

export const TOO_FEW_NODES: Outcome = { state: 'not-started', code: 1, cause: { kind: 'too-few-nodes' } };

/** Takes each step from its submission, through its retries, to its one final outcome. */
export class Steps {
  readonly retries: Retries;
  private readonly failing: FailingNodes;
  /** The code of the first step that failed by itself. */
  private firstFailure?: number;
  /** The code of the first step that saved its work. */
  private firstSaved?: number;
  /** A step was not started for its `--needs-time`. */
  private hasLeftWork = false;
  private hasSuccess = false;
  private hasCancelled = false;
  private readonly dependents: Dependents;
  private lastStallRetry = -Infinity;
  /** The values of `--needs-time` for which the job had time when it was last asked. */
  private readonly timeNeeds = new Set<number>();

  constructor(
    private readonly run: RunState,
    private readonly waits: Waits,
  ) {
    this.dependents = new Dependents(run);
    this.failing = new FailingNodes(run);
    this.retries = new Retries(run, this.failing);
  }

  /** What the run exits with. */
  get exitCode(): number {
    const { firstFailure, firstSaved } = this;
    const { stoppedBy, isHalted } = this.run;
    switch (stoppedBy?.kind) {
      case 'signal':
        return signalCode(stoppedBy.signal);
      case 'closed-pipe':
        return signalCode('SIGPIPE');
      case 'output-lost':
        return EXIT.cannotWrite;
      case 'job-ended':
        return firstFailure ?? signalCode('SIGTERM');
      case 'preempted':
        return firstFailure ?? firstSaved ?? signalCode('SIGTERM');
      case 'taken-over':
        return EXIT.leftToOthers;
      default:
        if (isHalted) return firstFailure ?? EXIT.cannotWrite;
        return firstFailure ?? firstSaved ?? this.codeWithNoFailure();
    }
  }

  submit(steps: readonly Step[]): void {
    this.becameReady(this.dependents.submitted(steps));
  }

  unpark(index: number): void {
    this.becameReady(this.run.backlog.unpark(index));
  }

  /** Queues the support steps that clients are due for, and the clients whose support is up. Returns whether there were any. */
  release(): boolean {
    const released = this.run.support.release();
    this.becameReady(released);
    return released.length > 0;
  }

  /** Queues a step again, after an attempt that does not count. */
  requeue(step: Step): void {
    this.run.backlog.add(step);
    this.dropIfUnable(step);
    this.run.support.holdIfNeeded(step);
  }

  /** After an attempt that counts, which had `hosts`. */
  attemptEnded(ended: Omit<Ended, 'type' | keyof Retry>, hosts: readonly string[]): void {
    const { retries, failing, waits } = this;
    const { step, outcome, seconds = 0 } = ended;
    const blamed = hostToBlame(outcome, hosts);
    const next = retries.decide(step, outcome, blamed);
    const { failedOn } = retries.countsOf(step);
    this.run.emit({ ...ended, ...next, type: 'ended' });
    if (next.retry) {
      const hasStalled = outcome.state === 'stalled';
      if (hasStalled)
        this.lastStallRetry = Math.max(this.run.clock.now(), this.lastStallRetry + STALL_SPACING_SECONDS);
      waits.begin(step, hasStalled ? this.lastStallRetry : undefined);
      this.requeue(step);
    } else if (isSupport(step) && outcome.state === 'succeeded') {
      retries.forget(step);
      this.run.support.succeeded(step);
    } else this.conclude(step, outcome);
    if (blamed) failing.failed(step, failedOn, seconds, !next.retry);
    else if (outcome.state === 'succeeded') failing.succeeded(step, hosts, failedOn);
  }

  endedElsewhere(step: Step, outcome: Outcome, job: string): void {
    this.run.emit({ type: 'ended-elsewhere', step, outcome, job });
    this.conclude(step, outcome);
  }

  giveUp({ step, wait, seconds }: Overdue): void {
    const cause = { kind: 'gave-up', seconds, waitedFor: wait.kind } as const;
    this.drop(step, { state: 'not-started', code: EXIT.timedOut, cause }, wait);
  }

  /** Ends the ready steps for which too few nodes are left. */
  dropTooLarge(): void {
    const { backlog, nodes } = this.run;
    const tooLarge = backlog.readyByShape.filter(({ shape }) => !nodes.couldHold([shape]));
    const steps = tooLarge.flatMap((step) => backlog.queueOf(step)).sort((a, b) => a.index - b.index);
    for (const step of steps) this.dropIfUnable(step);
  }

  /** Ends the ready steps for which too little time is left. */
  dropTooLate(): void {
    const passed = [...this.timeNeeds].filter((need) => need > this.run.secondsLeft);
    for (const need of passed) this.timeNeeds.delete(need);
    if (passed.length > 0) for (const step of this.run.backlog.ready) this.dropIfUnable(step);
  }

  /** Ends a step that has no attempt under way, unless it has ended. */
  drop(step: Step, outcome: Outcome, wait?: Ended['wait']): void {
    if (!this.run.backlog.find(step.index)) return;
    this.run.emit({ type: 'ended', step, outcome, at: this.run.clock.now(), lastLines: [], wait });
    this.conclude(step, outcome);
  }

  private becameReady(steps: readonly Step[]): void {
    for (const step of steps) {
      this.waits.begin(step);
      this.dropIfUnable(step);
      this.run.support.holdIfNeeded(step);
    }
  }

  private dropIfUnable(step: Step): void {
    if (this.run.backlog.isParked(step)) return;
    const { 'needs-time': seconds } = step.options;
    if (seconds && seconds > this.run.secondsLeft) {
      const cause = { kind: 'needs-time', seconds } as const;
      this.drop(step, { state: 'not-started', code: EXIT.leftToOthers, cause });
    } else if (!this.findNodesFor(step)) this.drop(step, TOO_FEW_NODES);
    else if (seconds) this.timeNeeds.add(seconds);
  }

  /** A step would rather run on a node where steps have failed than not at all. */
  private findNodesFor(step: Step): boolean {
    const { nodes } = this.run;
    if (step.tooLarge) return false;
    if (!nodes.couldHold([step.shape])) this.retries.endDetour(step);
    if (!nodes.couldHold([step.shape])) nodes.avoidNone();
    return nodes.couldHold([step.shape]);
  }

  private conclude(step: Step, outcome: Outcome): void {
    const { state, code, cause } = outcome;
    this.waits.end(step);
    this.retries.forget(step);
    const freed = this.dependents.ended(step, outcome);
    this.hasSuccess ||= state === 'succeeded';
    this.hasCancelled ||= cause.kind === 'cancelled';
    if (cause.kind === 'saved-work') this.firstSaved ??= code || EXIT.leftToOthers;
    else if (cause.kind === 'needs-time') this.hasLeftWork = true;
    else if (state !== 'succeeded' && state !== 'stopped' && state !== 'skipped') {
      this.firstFailure ??= code;
      if (this.run.settings.failFast) this.run.stop({ kind: 'fail-fast', step: step.name });
    }
    this.becameReady(freed);
  }

  /** Cancelling a step is no failure, unless that kept others from running, or nothing has succeeded. */
  private codeWithNoFailure(): number {
    if (this.hasLeftWork || this.run.backlog.hasParked) return EXIT.leftToOthers;
    const hasSuccess = this.hasSuccess || this.run.settings.hasEarlierSuccess;
    return this.hasCancelled && (this.dependents.hasSkipped || !hasSuccess) ? signalCode('SIGTERM') : 0;
  }
}
