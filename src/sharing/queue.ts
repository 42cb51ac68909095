import { addTo, groupBy } from '../base/lists.ts';
import { isSupport } from '../base/support.ts';
import type { Decision } from '../campaign/decide.ts';
import type { Progress } from '../campaign/progress.ts';
import type { Outcome } from '../engine/causes.ts';
import type { Engine } from '../engine/engine.ts';
import type { Step } from '../placement/step.ts';
import type { Outcome as RecordedOutcome } from '../record/entries.ts';
import { type Member, memberName, type SharedEnd } from './entries.ts';
import { placesOf } from './forms.ts';
import type { SharedStep, StepQueue } from './shared-run.ts';

export interface EngineStep extends SharedStep {
  step: Step;
}

/** What tells another run's result from one that this run can use. */
interface Standpoint {
  isLater(member: Member): boolean;
  /** When this run looked at its inputs, by the campaign's clock. */
  startedAt: number;
}

/** A step that comes after more is a gather, and the end of no single step is likely to free it. */
const FEW_NEEDS = 8;
const NO_STEPS: EngineStep[] = [];
export const SUCCESS: RecordedOutcome = { state: 'succeeded', code: 0 };

/** The engine's queue, as a run that shares steps sees it. Services and setup steps are each job's own. */
export class EngineQueue implements StepQueue<EngineStep> {
  /** Those that are to run, the most urgent first. */
  readonly open: EngineStep[];
  /** With those that are done. */
  readonly all: EngineStep[];
  private readonly byIndex: EngineStep[] = [];
  private successors?: Map<number, EngineStep[]>;
  private followers?: Map<number, EngineStep[][]>;
  /** Ends that are known before the engine has the steps. */
  private early?: (() => void)[] = [];

  constructor(
    steps: { all: readonly Step[]; queue: readonly Step[]; ids: readonly string[] },
    private readonly engine: Engine,
    private readonly progress: Progress,
    private readonly standpoint: Standpoint,
  ) {
    const counts = (step: Step) => !isSupport(step) && ['run', 'done'].includes(this.decisionOn(step).action);
    this.all = steps.all.filter(counts).map((step) => {
      return { id: steps.ids[step.index] as string, name: step.name, kind: step.written ?? step.name, step };
    });
    for (const one of this.all) this.byIndex[one.step.index] = one;
    this.open = steps.queue.flatMap(({ index }) => this.byIndex[index] ?? []);
    for (const { step } of this.open) if (step.tooLarge) engine.park(step.index);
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
    this.successors ??= successorsIn(this.open);
    return this.successors.get(step.index) ?? NO_STEPS;
  }

  needsOf({ step }: EngineStep): EngineStep[] {
    return step.after.flatMap((index) => this.byIndex[index] ?? []);
  }

  descendantsOf(steps: readonly EngineStep[]): EngineStep[] {
    this.followers ??= followersIn(this.open);
    const [reached, groups] = [[...steps], new Set<EngineStep[]>()];
    for (const { step } of reached)
      for (const group of this.followers.get(step.index) ?? []) {
        if (!groups.has(group)) for (const one of group) reached.push(one);
        groups.add(group);
      }
    return reached.slice(steps.length);
  }

  placesOf({ step }: EngineStep): string {
    return placesOf(this.decisionOn(step), this.progress.decisions);
  }

  park({ step }: EngineStep): void {
    this.engine.park(step.index);
  }

  unpark({ step }: EngineStep): void {
    if (!step.tooLarge) this.engine.unpark(step.index);
  }

  endElsewhere({ step }: EngineStep, end: SharedEnd, by: Member): boolean {
    if (end.outcome?.cause?.kind !== 'cancelled' && !this.isResultFor(step, end, by)) return false;
    this.end(step, end.outcome ?? SUCCESS, memberName(by), end.claim);
    return true;
  }

  end(step: Step, recorded: RecordedOutcome, where: string, claim?: string): void {
    const outcome = outcomeFrom(recorded);
    this.progress.note(step.index, outcome.cause.kind === 'cancelled' ? 'cancelled' : outcome.state, claim);
    const action = () => this.engine.endElsewhere(step.index, outcome, where);
    if (!this.early) action();
    else if (this.decisionOn(step).action === 'run') {
      this.engine.park(step.index);
      this.early.push(action);
    }
  }

  /** The engine has the steps now. */
  submitted(): void {
    for (const action of this.early ?? []) action();
    this.early = undefined;
  }

  /** An attempt that was launched since this run started has read nothing older than this run would. */
  private isResultFor(step: Step, { follows, inputs, launchedAt = 0 }: SharedEnd, by: Member): boolean {
    if (this.standpoint.isLater(by)) return true;
    if ((follows ?? '') !== this.progress.followsOf(step)) return false;
    if (launchedAt > this.standpoint.startedAt && (inputs?.reads || !step.options.reads)) return true;
    return this.progress.decisions.grounds.inputs.changed(step, inputs, () => false).length === 0;
  }

  private decisionOn({ index }: Step): Decision {
    return this.progress.decisions.all[index] as Decision;
  }
}

function outcomeFrom({ state, code, cause, detail }: RecordedOutcome): Outcome {
  if (state === 'succeeded') return { state, code, cause: { kind: 'completed' } };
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

/** For each step, the groups of steps that have it in their `after`. */
function followersIn(steps: readonly EngineStep[]): Map<number, EngineStep[][]> {
  const followers = new Map<number, EngineStep[][]>();
  for (const [after, group] of groupBy(steps, ({ step }) => step.after))
    for (const need of after) addTo(followers, need, group);
  return followers;
}
