import { EXIT } from '../base/errors.ts';
import { isSupport } from '../base/support.ts';
import type { Backlog } from '../placement/backlog.ts';
import type { Step } from '../placement/step.ts';
import type { Support } from '../placement/support.ts';
import type { Outcome } from './causes.ts';
import { Dependents } from './dependents.ts';
import type { Emit, Ended } from './events.ts';
import type { FailingNodes } from './failing-nodes.ts';
import type { Nodes } from './nodes.ts';
import type { Clock } from './ports.ts';
import { hostToBlame, type Retries, type Retry } from './retries.ts';
import type { TimeLeft } from './time-left.ts';
import type { Overdue, Waits } from './waits.ts';

/** Steps that stalled together are not run again together. */
const STALL_SPACING_SECONDS = 2;

interface Parts {
  backlog: Backlog;
  support: Support;
  waits: Waits;
  nodes: Nodes;
  failing: FailingNodes;
  retries: Retries;
  timeLeft: TimeLeft;
  failed: (step: Step) => void;
}

/** Takes each step from its submission, through its retries, to its one final outcome. */
export class Steps {
  /** The code of the first step that failed by itself. */
  firstFailure?: number;
  /** The code of the first step that saved its work. */
  firstSaved?: number;
  /** A step was not started for its `--needs-time`. */
  hasLeftWork = false;
  private hasSuccess = false;
  private hasCancelled = false;
  private readonly dependents: Dependents;
  private lastStallRetry = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly emit: Emit,
    private readonly parts: Parts,
  ) {
    this.dependents = new Dependents(parts.backlog, parts.support, emit);
  }

  /** Cancelling a step is no failure, unless that kept others from running, or nothing has succeeded. */
  isCutByCancel(hasEarlierSuccess = false): boolean {
    return this.hasCancelled && (this.dependents.hasSkipped || !(this.hasSuccess || hasEarlierSuccess));
  }

  submit(steps: readonly Step[]): void {
    this.becameReady(this.dependents.submitted(steps));
  }

  unpark(index: number): void {
    this.becameReady(this.parts.backlog.unpark(index));
  }

  /** Queues the support steps that clients are due for, and the clients whose support is up. Returns whether there were any. */
  release(): boolean {
    const released = this.parts.support.release();
    this.becameReady(released);
    return released.length > 0;
  }

  /** Queues a step again, after an attempt that does not count. */
  requeue(step: Step): void {
    this.parts.backlog.add(step);
    this.dropIfUnable(step);
    this.parts.support.holdIfNeeded(step);
  }

  /** After an attempt that counts, which had `hosts`. */
  attemptEnded(ended: Omit<Ended, 'type' | keyof Retry>, hosts: readonly string[]): void {
    const { retries, failing, waits, support } = this.parts;
    const { step, outcome, seconds = 0 } = ended;
    const blamed = hostToBlame(outcome, hosts);
    const next = retries.decide(step, outcome, blamed);
    const { failedOn } = retries.countsOf(step);
    this.emit({ ...ended, ...next, type: 'ended' });
    if (next.retry) {
      const hasStalled = outcome.state === 'stalled';
      if (hasStalled)
        this.lastStallRetry = Math.max(this.clock.now(), this.lastStallRetry + STALL_SPACING_SECONDS);
      waits.begin(step, hasStalled ? this.lastStallRetry : undefined);
      this.requeue(step);
    } else if (isSupport(step) && outcome.state === 'succeeded') {
      retries.forget(step);
      support.succeeded(step);
    } else this.conclude(step, outcome);
    if (blamed) failing.failed(step, failedOn, seconds, !next.retry);
    else if (outcome.state === 'succeeded') failing.succeeded(step, hosts, failedOn);
  }

  endedElsewhere(step: Step, outcome: Outcome, job: string): void {
    this.emit({ type: 'ended-elsewhere', step, outcome, job });
    this.conclude(step, outcome);
  }

  giveUp({ step, wait, seconds }: Overdue): void {
    const cause = { kind: 'gave-up', seconds, waitedFor: wait.kind } as const;
    this.drop(step, { state: 'not-started', code: EXIT.timedOut, cause }, wait);
  }

  /** Ends the ready steps for which too few nodes are left. */
  dropTooLarge(): void {
    const { backlog, nodes } = this.parts;
    const tooLarge = backlog.readyByShape.filter(({ shape }) => !nodes.couldHold([shape]));
    const steps = tooLarge.flatMap((step) => backlog.queueOf(step)).sort((a, b) => a.index - b.index);
    for (const step of steps) this.dropIfUnable(step);
  }

  /** Ends the ready steps for which too little time is left. */
  dropTooLate(): void {
    const { backlog, timeLeft } = this.parts;
    if (timeLeft.hasPassedANeed()) for (const step of backlog.ready) this.dropIfUnable(step);
  }

  /** Ends a step that has no attempt under way, unless it has ended. */
  drop(step: Step, outcome: Outcome, wait?: Ended['wait']): void {
    if (!this.parts.backlog.find(step.index)) return;
    this.emit({ type: 'ended', step, outcome, at: this.clock.now(), lastLines: [], wait });
    this.conclude(step, outcome);
  }

  private becameReady(steps: readonly Step[]): void {
    for (const step of steps) {
      this.parts.waits.begin(step);
      this.dropIfUnable(step);
      this.parts.support.holdIfNeeded(step);
    }
  }

  private dropIfUnable(step: Step): void {
    if (this.parts.backlog.isParked(step)) return;
    if (!this.parts.timeLeft.isEnoughFor(step)) {
      const cause = { kind: 'needs-time', seconds: step.options['needs-time'] ?? 0 } as const;
      this.drop(step, { state: 'not-started', code: EXIT.leftToOthers, cause });
    } else if (!this.findNodesFor(step))
      this.drop(step, { state: 'not-started', code: 1, cause: { kind: 'too-few-nodes' } });
  }

  /** A step would rather run on a node where steps have failed than not at all. */
  private findNodesFor(step: Step): boolean {
    const { nodes, retries } = this.parts;
    if (step.tooLarge) return false;
    if (!nodes.couldHold([step.shape])) retries.endDetour(step);
    if (!nodes.couldHold([step.shape])) nodes.avoidNone();
    return nodes.couldHold([step.shape]);
  }

  private conclude(step: Step, outcome: Outcome): void {
    const { state, code, cause } = outcome;
    this.parts.waits.end(step);
    this.parts.retries.forget(step);
    const freed = this.dependents.ended(step, outcome);
    this.hasSuccess ||= state === 'succeeded';
    this.hasCancelled ||= cause.kind === 'cancelled';
    if (cause.kind === 'saved-work') this.firstSaved ??= code || EXIT.leftToOthers;
    else if (cause.kind === 'needs-time') this.hasLeftWork = true;
    else if (state !== 'succeeded' && state !== 'stopped' && state !== 'skipped') {
      this.firstFailure ??= code;
      this.parts.failed(step);
    }
    this.becameReady(freed);
  }
}
