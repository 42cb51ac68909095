import { EXIT } from '../base/errors.ts';
import type { Backlog } from '../placement/backlog.ts';
import type { Step } from '../placement/step.ts';
import type { Outcome } from './causes.ts';
import type { Emit, Ended } from './events.ts';
import type { Nodes } from './nodes.ts';
import { isRetriable } from './outcome.ts';
import type { Clock } from './ports.ts';
import type { Overdue, Waits } from './waits.ts';

/** Steps that stalled together are not run again together. */
const STALL_SPACING_SECONDS = 2;

export interface AttemptCounts {
  /** Attempts that counted. */
  tries: number;
  interruptions: number;
  /** An attempt's ranks have run, and may have written output. */
  hasRun: boolean;
}

interface Parts {
  backlog: Backlog;
  waits: Waits;
  nodes: Nodes;
  mayStart: () => boolean;
  failed: (step: Step) => void;
}

/** Takes each step from its submission, through its retries, to its one final outcome. */
export class Steps {
  /** The code of the first step that failed by itself. */
  firstFailure?: number;
  /** The code of the first step that saved its work. */
  firstSaved?: number;
  private readonly histories = new Map<Step, AttemptCounts>();
  /** For dependents that are submitted later: each one's name by its index, or null if it is only unfinished. */
  private readonly unsuccessful = new Map<number, string | null>();
  private lastStallRetry = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly emit: Emit,
    private readonly parts: Parts,
  ) {}

  submit(steps: readonly Step[]): void {
    const { backlog } = this.parts;
    const ready = backlog.submit(steps);
    for (const step of steps) {
      const unmet = step.after.find((index) => this.unsuccessful.has(index));
      if (unmet !== undefined && backlog.find(step.index))
        this.giveUpDependents([step, ...backlog.failed(step)], this.unsuccessful.get(unmet) ?? null);
    }
    for (const step of ready) if (!this.unsuccessful.has(step.index)) this.becameReady(step);
  }

  historyOf(step: Step): AttemptCounts {
    const history = this.histories.get(step) ?? { tries: 0, interruptions: 0, hasRun: false };
    this.histories.set(step, history);
    return history;
  }

  /** Queues a step again, after an attempt that does not count. */
  requeue(step: Step): void {
    this.parts.backlog.add(step);
    this.dropIfTooLarge(step);
  }

  /** After an attempt that counts. */
  attemptEnded(ended: Omit<Ended, 'type' | 'retry'>): void {
    const { step, outcome } = ended;
    const tries = ++this.historyOf(step).tries;
    const isRetried = isRetriable(outcome) && this.parts.mayStart() && tries <= step.options.retries;
    this.emit({ ...ended, type: 'ended', retry: isRetried ? tries : undefined });
    if (!isRetried) {
      this.conclude(step, outcome);
      return;
    }
    const hasStalled = outcome.state === 'stalled';
    if (hasStalled)
      this.lastStallRetry = Math.max(this.clock.now(), this.lastStallRetry + STALL_SPACING_SECONDS);
    this.parts.waits.begin(step, hasStalled ? this.lastStallRetry : undefined);
    this.requeue(step);
  }

  giveUp({ step, wait, seconds }: Overdue): void {
    const cause = { kind: 'gave-up', seconds, waitedFor: wait.kind } as const;
    this.drop(step, { state: 'not-started', code: EXIT.timedOut, cause }, wait);
  }

  dropIfTooLarge(step: Step): void {
    if (!this.parts.nodes.couldHold([step.shape]))
      this.drop(step, { state: 'not-started', code: 1, cause: { kind: 'too-few-nodes' } });
  }

  /** Ends a step that has no attempt under way, unless it has ended. */
  drop(step: Step, outcome: Outcome, wait?: Ended['wait']): void {
    if (!this.parts.backlog.find(step.index)) return;
    this.emit({ type: 'ended', step, outcome, at: this.clock.now(), lastLines: [], wait });
    this.conclude(step, outcome);
  }

  private becameReady(step: Step): void {
    this.parts.waits.begin(step);
    this.dropIfTooLarge(step);
  }

  private conclude(step: Step, { state, code, cause }: Outcome): void {
    const { backlog, waits } = this.parts;
    waits.end(step);
    this.histories.delete(step);
    if (state === 'succeeded') {
      for (const freed of backlog.succeeded(step)) this.becameReady(freed);
      return;
    }
    const because = state !== 'stopped' || cause.kind === 'cancelled' ? step.name : null;
    this.unsuccessful.set(step.index, because);
    this.giveUpDependents(backlog.failed(step), because);
    if (cause.kind === 'saved-work') this.firstSaved ??= code;
    if (state === 'stopped') return;
    this.firstFailure ??= code;
    this.parts.failed(step);
  }

  /** After a step that is only unfinished, its dependents are not skipped but left for `--resume`. */
  private giveUpDependents(steps: Step[], because: string | null): void {
    for (const { index, name } of steps) this.unsuccessful.set(index, because === null ? null : name);
    if (because !== null && steps.length > 0)
      this.emit({ type: 'skipped', steps, because: { name: because } });
  }
}
