import { addTo } from '../base/lists.ts';
import type { Decision } from '../campaign/decide.ts';
import { isSameFile } from '../campaign/file-stamps.ts';
import { isFinal } from '../campaign/results.ts';
import type { Outcome } from '../engine/causes.ts';
import type { Engine } from '../engine/engine.ts';
import type { Ended } from '../engine/events.ts';
import type { Step } from '../placement/step.ts';
import type { Outcome as RecordedOutcome } from '../record/entries.ts';
import { describeEnd } from '../report/causes.ts';
import { memberName } from '../report/sharing.ts';
import type { Member, SharedEnd } from '../sharing/entries.ts';
import { shareIdOf } from '../sharing/place.ts';
import type { SharedStep, StepQueue } from '../sharing/shared-run.ts';
import type { StepEnds } from './resumed-record.ts';

export interface EngineStep extends SharedStep {
  step: Step;
}

/** A step that comes after more is a gather, and the end of no single step is likely to free it. */
const FEW_NEEDS = 8;
const NO_STEPS: EngineStep[] = [];

/** The engine's queue, as a run that shares steps sees it. */
export class SharedSteps implements StepQueue<EngineStep> {
  readonly all: EngineStep[];
  private readonly byIndex: EngineStep[] = [];
  private successors?: Map<number, EngineStep[]>;
  /** Ends that are known before the engine has the steps. */
  private early?: (() => void)[] = [];

  /** `hasJoinedLater` tells the members that have a newer view of the campaign than this run. */
  constructor(
    steps: readonly Step[],
    private readonly engine: Engine,
    private readonly decisions: readonly Decision[],
    private readonly ends: StepEnds,
    private readonly hasJoinedLater: (member: Member) => boolean,
  ) {
    this.all = steps.map((step) => {
      const id = shareIdOf((decisions[step.index] as Decision).recorded);
      return { id, name: step.name, kind: step.written ?? step.name, step };
    });
    for (const one of this.all) this.byIndex[one.step.index] = one;
    for (const { index, tooLarge } of steps) if (tooLarge) engine.park(index);
  }

  get readyCount(): number {
    return this.engine.queued;
  }

  at(index: number): EngineStep | undefined {
    return this.byIndex[index];
  }

  upcoming(most: number): EngineStep[] {
    return this.engine.upcoming(most).flatMap(({ index }) => this.byIndex[index] ?? []);
  }

  successorsOf({ step }: EngineStep): EngineStep[] {
    this.successors ??= successorsIn(this.all);
    return this.successors.get(step.index) ?? NO_STEPS;
  }

  park({ step }: EngineStep): void {
    this.engine.park(step.index);
  }

  unpark({ step }: EngineStep, hasSaved: boolean): void {
    if (hasSaved && !step.options['open-mode']) step.options = { ...step.options, 'open-mode': 'append' };
    if (!step.tooLarge) this.engine.unpark(step.index);
  }

  endElsewhere({ step }: EngineStep, end: SharedEnd, by: Member): boolean {
    if (end.outcome?.cause?.kind !== 'cancelled' && !this.isResultFor(step, end, by)) return false;
    this.end(step, end.outcome ?? { state: 'succeeded', code: 0 }, memberName(by), end.claim);
    return true;
  }

  end(step: Step, recorded: RecordedOutcome, where: string, claim?: string): void {
    const outcome = outcomeFrom(recorded);
    this.ends.note(step.index, outcome.cause.kind === 'cancelled' ? 'cancelled' : outcome.state, claim);
    const action = () => this.engine.endElsewhere(step.index, outcome, where);
    if (this.early) {
      this.engine.park(step.index);
      this.early.push(action);
    } else action();
  }

  /** The engine has the steps now. */
  submitted(): void {
    for (const action of this.early ?? []) action();
    this.early = undefined;
  }

  /** What the other runs are to learn of an end here. Nothing where they may try the step themselves. */
  endOf(event: Ended, isFinalAnyway = false): SharedEnd | undefined {
    const { step, outcome, claim } = event;
    const isLeftToOthers = outcome.cause.kind === 'saved-work' && this.engine.stoppedBy !== undefined;
    if (!isFinalAnyway && (!isFinal(outcome) || isLeftToOthers)) return undefined;
    const isPlain = outcome.state === 'succeeded' && !outcome.doubtful;
    return {
      id: (this.at(step.index) as EngineStep).id,
      claim,
      outcome: isPlain ? undefined : { ...outcome, detail: describeEnd(event) },
      follows: this.ends.followsOf(step) || undefined,
      needs: step.after.length || undefined,
      files: this.ends.filesOf(step),
    };
  }

  private isResultFor(step: Step, { follows = '', needs = 0, files }: SharedEnd, by: Member): boolean {
    const own = this.decisions[step.index]?.recorded.files ?? {};
    if (!Object.keys(own).every((path) => isSameFile(own[path], files?.[path]))) return false;
    // Rows were added for a later job. Its gather has this run's rows too, and must not be overwritten.
    return follows === this.ends.followsOf(step) || (needs > step.after.length && this.hasJoinedLater(by));
  }
}

function outcomeFrom({ state, code, cause, detail, doubtful }: RecordedOutcome): Outcome {
  if (state === 'succeeded') return { state, code, doubtful, cause: { kind: 'completed' } };
  if (cause?.kind === 'cancelled') return { state, code, cause: { kind: 'cancelled' } };
  if (cause?.kind === 'saved-work') return { state, code, cause: { kind: 'saved-work', code } };
  return { state, code, cause: { kind: 'elsewhere', detail } };
}

function successorsIn(steps: readonly EngineStep[]): Map<number, EngineStep[]> {
  const successors = new Map<number, EngineStep[]>();
  for (const one of steps)
    if (one.step.after.length <= FEW_NEEDS && !one.step.tooLarge)
      for (const need of one.step.after) addTo(successors, need, one);
  return successors;
}
