import { addTo } from '../base/lists.ts';
import type { Outcome } from '../engine/causes.ts';
import type { Outcome as RecordedOutcome } from '../record/entries.ts';
import { type Holdings, type Member, memberName, type SharedEnd } from './entries.ts';
import type { MemberParts } from './parts.ts';
import type { SharedStep, SharedSteps } from './steps.ts';

/** Which steps this run holds, and which it has parked. It keeps the engine's queue in line with that. */
export class Holds {
  /** By ID: the steps that it has yet to see the end of. */
  readonly open = new Map<string, SharedStep>();
  readonly held = new Set<SharedStep>();
  /** When each of those was taken that has yet to start. */
  readonly unstarted = new Map<SharedStep, number>();
  readonly parked = new Set<SharedStep>();
  /** The IDs of the steps that it has let go of, until the others have been told. */
  readonly gave: string[] = [];
  /** Those that may not start, whoever holds them. */
  private readonly barred = new Set<SharedStep>();
  /** Ends that were posted before that of a step before them, which their run had read in a journal. They stay parked. */
  private readonly early = new Map<SharedStep, { end: SharedEnd; by: Member }>();
  /** Those steps, by the parked step that each waits for. */
  private readonly earlyAfter = new Map<SharedStep, SharedStep[]>();
  /** Ends that are known before the engine has the steps. */
  private unsubmitted?: (() => void)[] = [];
  private readonly holdings: Holdings;
  /** When this run looked at its inputs, by the campaign's clock. */
  private readonly startedAt: number;

  constructor(
    readonly me: Member,
    readonly steps: SharedSteps,
    private readonly parts: MemberParts,
  ) {
    this.holdings = parts.log.holdings;
    this.startedAt = parts.home.now();
    for (const one of steps.toRun) {
      this.open.set(one.id, one);
      if (one.step.tooLarge) parts.engine.park(one.step.index);
    }
  }

  /** The engine has the steps now. */
  submitted(): void {
    for (const action of this.unsubmitted ?? []) action();
    this.unsubmitted = undefined;
  }

  /** Whether this run may take it. */
  isFree(one: SharedStep): boolean {
    const holder = this.holdings.holders.get(one.id)?.run ?? this.me.run;
    const isKept = this.held.has(one) || this.barred.has(one) || this.early.has(one);
    return holder === this.me.run && this.open.has(one.id) && !isKept;
  }

  /** A run has taken the step with this ID. */
  taken(id: string, by: Member): void {
    const one = this.open.get(id);
    if (by.run !== this.me.run) {
      if (!one) return;
      this.early.delete(one);
      this.park(one);
    } else if (!one) {
      // It has ended here since the entry was made up.
      this.gave.push(id);
    } else if (!this.held.has(one)) {
      this.held.add(one);
      this.unstarted.set(one, this.parts.home.now());
    }
  }

  giveBack(one: SharedStep): void {
    this.unstarted.delete(one);
    if (this.held.delete(one)) this.gave.push(one.id);
  }

  /** Keeps a step from starting here, and gives it back unless it is under way. */
  bar(one: SharedStep, isUnderWay = this.held.has(one) && !this.unstarted.has(one)): void {
    if (!this.open.has(one.id)) return;
    this.barred.add(one);
    if (isUnderWay) return;
    this.giveBack(one);
    this.park(one);
  }

  unbar(one: SharedStep): void {
    if (this.barred.delete(one) && !this.holdings.holderOf(one.id)) this.unpark(one);
    this.judgeAfter(one);
  }

  /** A run has let go of the step with this ID, with or without an end. */
  released(id: string, ended?: { end: SharedEnd; by: Member }): void {
    const one = this.open.get(id);
    if (!one) return;
    if (ended) this.judge(one, ended.end, ended.by);
    else this.unpark(one);
    this.judgeAfter(one);
  }

  /** The step has ended, here or elsewhere. */
  close(one: SharedStep): void {
    this.forget(one);
    this.judgeAfter(one);
  }

  /** Takes an end in another run for the step's. */
  adopt({ step: { index }, decision }: SharedStep, end: Omit<SharedEnd, 'id'>, where: string): void {
    const { engine, progress } = this.parts;
    const outcome = outcomeFrom(end.outcome);
    progress.note(index, outcome, end.claim);
    const action = () => engine.endElsewhere(index, outcome, where);
    if (!this.unsubmitted) action();
    else if (decision.action === 'run') {
      engine.park(index);
      this.unsubmitted.push(action);
    }
  }

  private park(one: SharedStep): void {
    this.parked.add(one);
    this.parts.engine.park(one.step.index);
  }

  private unpark(one: SharedStep): void {
    if (this.barred.has(one) || this.early.has(one)) return;
    if (this.parked.delete(one) && !one.step.tooLarge) this.parts.engine.unpark(one.step.index);
  }

  private forget(one: SharedStep): void {
    this.open.delete(one.id);
    for (const steps of [this.parked, this.held, this.unstarted, this.barred, this.early]) steps.delete(one);
  }

  /** Takes another run's end for the step's, or frees the step, or waits to hear of a step before it. */
  private judge(one: SharedStep, end: SharedEnd, by: Member): void {
    this.early.delete(one);
    if (this.isResultFor(one, end, by)) {
      this.adopt(one, end, memberName(by));
      this.forget(one);
      return;
    }
    const need = this.steps.at(one.step.after).findLast((before) => this.parked.has(before));
    if (need) {
      this.early.set(one, { end, by });
      addTo(this.earlyAfter, need, one);
    } else this.unpark(one);
  }

  private judgeAfter(first: SharedStep): void {
    const needs = [first];
    for (const need of needs) {
      if (this.parked.has(need)) continue;
      const steps = this.earlyAfter.get(need) ?? [];
      this.earlyAfter.delete(need);
      for (const one of steps) {
        const heard = this.early.get(one);
        if (heard) this.judge(one, heard.end, heard.by);
        needs.push(one);
      }
    }
  }

  /** An attempt that was launched since this run started has read nothing older than this run would. */
  private isResultFor({ step }: SharedStep, end: SharedEnd, by: Member): boolean {
    const { outcome, follows, inputs, launchedAt = 0 } = end;
    const { progress } = this.parts;
    if (outcome?.cause?.kind === 'cancelled' || this.holdings.isLater(by, this.me)) return true;
    if ((follows ?? '') !== progress.followsOf(step)) return false;
    if (launchedAt > this.startedAt && (inputs?.reads || !step.options.reads)) return true;
    return progress.decisions.grounds.inputs.changed(step, inputs).length === 0;
  }
}

function outcomeFrom(
  { state, code, cause, detail }: RecordedOutcome = { state: 'succeeded', code: 0 },
): Outcome {
  if (state === 'succeeded') return { state, code, cause: { kind: 'completed' } };
  if (cause?.kind === 'cancelled') return { state, code, cause: { kind: 'cancelled' } };
  if (cause?.kind === 'saved-work') return { state, code, cause: { kind: 'saved-work', code } };
  return { state, code, cause: { kind: 'elsewhere', detail } };
}
