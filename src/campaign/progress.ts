import { addTo } from '../base/lists.ts';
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

/** How the steps that a step comes after have ended. */
interface Ends {
  follows: Follows;
  hasChanged: boolean;
  states: StateBefore[];
}

const NO_ENDS: Ends = { follows: '', hasChanged: false, states: [] };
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
  /** By `after`, once all its steps have ended. */
  private settled = new WeakMap<number[], Ends>();

  constructor(readonly decisions: Decisions) {}

  readonly hear: Emit = (event) => {
    if (event.type === 'skipped') for (const { index } of event.steps) this.shortfalls.set(index, 'skipped');
    if (event.type !== 'ended' || event.retry) return;
    this.note(event.step.index, event.outcome, event.claim);
  };

  note(index: number, { state, cause }: Outcome, claim = ''): void {
    // Another run has done it again.
    if (this.successOf(index)) {
      this.settled = new WeakMap();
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

  readonly statesBefore = (step: StepRequest): StateBefore[] => this.endsBefore(step).states;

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

  private endsBefore({ after }: StepRequest): Ends {
    const known = after.length === 0 ? NO_ENDS : this.settled.get(after);
    if (known) return known;
    const { all, done } = this.decisions;
    const steps = after.map((index) => ({
      key: all[index]?.identity.key ?? '',
      success: this.successOf(index),
    }));
    const ends = {
      follows: beforeOf(steps).follows,
      hasChanged: after.some((index) => this.changed.has(index)),
      states: after.map((index) => this.stateBefore(index)),
    };
    // Another run's end may be heard before those of the steps before it.
    const hasEnded = (index: number) =>
      done.has(index) || this.successes.has(index) || this.shortfalls.has(index);
    if (after.every(hasEnded)) this.settled.set(after, ends);
    return ends;
  }

  private stateBefore(index: number): StateBefore {
    const { step, action, last } = this.decisions.all[index] as Decision;
    const earlier = action === 'cancelled' ? action : action === 'not-selected' && last?.outcome?.state;
    const state = this.successOf(index)
      ? 'succeeded'
      : (this.shortfalls.get(index) ?? (earlier || 'skipped'));
    return { name: step.name, state };
  }

  /** The other run has synced its journal before it let go of the step. */
  private learn({ run: id, file }: OtherRun): void {
    const bytes = stampOf(file)?.bytes;
    const run = this.learned.get(id) === bytes ? undefined : readRun({ id, file }, UNUSED_LINES);
    if (!run) return;
    this.learned.set(id, bytes);
    addRun(this.decisions.grounds.recorded, run, 'unknown');
  }
}
