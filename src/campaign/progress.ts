import { addTo, oncePerList } from '../base/lists.ts';
import { isSupport } from '../base/support.ts';
import type { Emit } from '../engine/events.ts';
import type { Past } from '../files/attempt.ts';
import type { StateBefore } from '../launchers/after-file.ts';
import type { Follows, Outcome, Outputs } from '../record/entries.ts';
import { readRun, stampOf } from '../record/journal-file.ts';
import { isSuccess } from '../record/outcomes.ts';
import type { StepRequest } from '../request/step-request.ts';
import { addRun } from './add-run.ts';
import type { NewestAttempt } from './attempts.ts';
import { changedInputsOf, type Decision, isLasting } from './decide.ts';
import type { Decisions } from './decisions.ts';
import { UNUSED_LINES } from './records.ts';
import { pastOf } from './rivals.ts';
import { beforeOf, type Predecessor } from './state.ts';

/** Another run, by where its journal is. */
type OtherRun = { run: string; file: string };

const NO_ENDS = { follows: '', hasChanged: false } as const;
const NO_PAST: Past = { replaced: [], taken: {} };

/** What has become of a run's steps since it decided on them: in this run, or in others that share its steps. */
export class Progress {
  /** By index: the claim of each success, and the state of each other end. */
  private readonly successes = new Map<number, string>();
  private readonly shortfalls = new Map<number, string>();
  /** The steps whose result is another than they had, so that those after them start clean. */
  private readonly changed = new Set<number>();
  /** The runs that may have launched a step, or another on its files, and whose journals tell. */
  private readonly touchedBy = new Map<number, OtherRun[]>();
  /** By run: how long its journal was when it was last read. */
  private readonly learned = new Map<string, number | undefined>();
  private before = this.newMemo();
  private states = oncePerList((after: number[]) => this.statesOf(after));

  constructor(readonly decisions: Decisions) {}

  readonly hear: Emit = (event) => {
    if (event.type === 'skipped') for (const { index } of event.steps) this.shortfalls.set(index, 'skipped');
    if (event.type !== 'ended' || event.retry) return;
    this.note(event.step.index, event.outcome, event.claim);
  };

  note(index: number, { state, cause }: Outcome, claim = ''): void {
    if (this.successOf(index) || this.shortfalls.has(index))
      this.states = oncePerList((after) => this.statesOf(after));
    // Another run has done it again.
    if (this.successOf(index)) {
      this.before = this.newMemo();
      this.changed.add(index);
    }
    if (state !== 'succeeded') {
      this.shortfalls.set(index, cause?.kind === 'cancelled' ? 'cancelled' : state);
      return;
    }
    this.successes.set(index, claim);
    const { step, last } = this.decisions.all[index] as Decision;
    if (!isSuccess(last?.outcome) || this.endsBefore(step).hasChanged) this.changed.add(index);
  }

  touch(index: number, other: OtherRun): void {
    addTo(this.touchedBy, index, other);
  }

  successOf(index: number): Predecessor['success'] {
    const [decision, claim] = [this.decisions.all[index] as Decision, this.successes.get(index)];
    if (claim !== undefined) return { claim, launchedAt: 0 };
    return isLasting(decision) ? decision.last : undefined;
  }

  followsOf(step: StepRequest): Follows {
    return this.endsBefore(step).follows;
  }

  readonly statesBefore = ({ after }: StepRequest): StateBefore[] => this.states(after);

  private statesOf(after: number[]): StateBefore[] {
    return after.map((index) => {
      const { step, action, last } = this.decisions.all[index] as Decision;
      const before = action === 'cancelled' ? action : action === 'not-selected' && last?.outcome?.state;
      const state = this.successOf(index)
        ? 'succeeded'
        : (this.shortfalls.get(index) ?? (before || 'skipped'));
      return { name: step.name, state };
    });
  }

  /** What earlier attempts have left in the way of a step that starts now. */
  pastOf(step: StepRequest, outputs: Outputs): Past {
    const { grounds } = this.decisions;
    const decided = this.decisions.all[step.index] as Decision;
    if (isSupport(step)) return NO_PAST;
    if (Object.keys(outputs).length > 0 || step.options['unfinished-code'])
      for (const other of this.touchedBy.get(step.index) ?? []) this.learn(other);
    this.touchedBy.delete(step.index);
    const { last } = grounds.recorded.of(decided.identity);
    const hasChanged =
      last !== undefined &&
      (this.isOtherVersion(last, decided) ||
        (!last.isSecondHand && changedInputsOf(step, last, grounds).length > 0));
    if (hasChanged) this.changed.add(step.index);
    return pastOf({ ...decided, last }, hasChanged, outputs, grounds);
  }

  /** The steps that this one comes after whatever their end, and that could not run again though they have changed. */
  outdatedBefore({ afterAny = [] }: StepRequest): StepRequest[] {
    const skipped = afterAny.filter((index) => this.shortfalls.get(index) === 'skipped');
    return skipped.flatMap((index) => {
      const { step, hasChanged, last } = this.decisions.all[index] as Decision;
      return hasChanged && last ? [step] : [];
    });
  }

  private isOtherVersion(last: NewestAttempt, decided: Decision): boolean {
    const { follows, hasChanged } = this.endsBefore(decided.step);
    if (last.claim === decided.last?.claim)
      return decided.hasChanged || (hasChanged && last.follows !== follows);
    // Another run has launched it since.
    return (
      last.fingerprint !== decided.identity.fingerprint ||
      last.rerunIn !== decided.rerunIn ||
      last.follows !== follows
    );
  }

  private endsBefore({ after }: StepRequest): { follows: Follows; hasChanged: boolean } {
    if (after.length === 0) return NO_ENDS;
    const known = this.before(after);
    // Another run's end may be heard before those of the steps before it.
    if (!known.isSettled) this.before = this.newMemo();
    return known;
  }

  /** The other run has synced its journal before it let go of the step. */
  private learn({ run: id, file }: OtherRun): void {
    const bytes = stampOf(file)?.bytes;
    const run = this.learned.get(id) === bytes ? undefined : readRun({ id, file }, UNUSED_LINES);
    if (!run) return;
    this.learned.set(id, bytes);
    addRun(this.decisions.grounds.recorded, run, 'unknown');
  }

  private newMemo() {
    return oncePerList((after: number[]) => {
      const hasEnded = (index: number) =>
        this.decisions.done.has(index) || this.successes.has(index) || this.shortfalls.has(index);
      const steps = after.map((index) => ({
        key: this.decisions.all[index]?.identity.key ?? '',
        success: this.successOf(index),
      }));
      return {
        follows: beforeOf(steps).follows,
        hasChanged: after.some((index) => this.changed.has(index)),
        isSettled: after.every(hasEnded),
      };
    });
  }
}
