import { foldHosts } from '../base/hostlist.ts';
import { chunksOf, range } from '../base/lists.ts';
import { toThousandths } from '../base/units.ts';
import type { Ended, EngineEvent } from '../engine/events.ts';
import type { Assignment } from '../engine/ports.ts';
import { mapsItself } from '../launchers/mpirun/call.ts';
import { gpusOfRank } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import { type Description, descriptionRows } from '../record/descriptions.ts';
import type {
  Asked,
  Entry,
  Finish,
  Header,
  Launched,
  RecordedStep,
  Start,
  StepIdentity,
} from '../record/entries.ts';
import type { Journal } from '../record/journal.ts';
import { describeCause, describeEnd } from '../report/causes.ts';
import { skippedAfter } from '../report/tally.ts';
import { describeWait } from '../report/waits.ts';

/** The steps of a run, as its journal is to have them. */
export interface RecordedSteps {
  /** By index. */
  recorded: StepIdentity[];
  /** The steps that are not to run. */
  done: ReadonlySet<number>;
  series?: string;
  header?: Partial<Header>;
  /** Where another run has recorded the same steps: the indexes of those that the header has. */
  partial?: number[];
  /** The step with what the run has made of it. */
  rowAt?: (index: number) => RecordedStep;
  describe?: (index: number) => Description;
  /** What an attempt notes as it starts, and as it ends. */
  atLaunch?: (step: Step) => Start;
  atEnd?: (step: Step) => Finish | undefined;
}

const DESCRIPTIONS_A_LINE = 500;

/** Writes the engine's events into the journal. A step that the journal does not have yet is added first. */
export class Recorder {
  /** The index of each step that the journal has, in the journal's order. */
  private readonly indexes: number[] = [];
  /** The reverse: each such step's place in the journal, by its index. */
  private readonly positions: number[] = [];

  constructor(
    private readonly journal: Journal,
    private readonly steps: RecordedSteps,
  ) {
    const inHeader = steps.partial ?? range(steps.recorded.length);
    const from = inHeader.length;
    this.enter(inHeader);
    journal.onRestored = () => {
      // A reader passes over the steps that it has. The run with the whole list has been deleted too.
      const later = this.indexes.slice(from);
      if (later.length > 0) journal.add({ type: 'added', from, steps: rowsOf(steps, later) });
      this.addMissing(range(steps.recorded.length));
    };
  }

  /** Each entry has its cause as a tagged value beside the text. */
  hear(event: EngineEvent): void {
    const { journal, steps } = this;
    if (event.type === 'launched') {
      const { step } = event.assignment;
      journal.add(Object.assign(launched(event, this.positionOf(step)), steps.atLaunch?.(step)));
    } else if (event.type === 'ended') {
      const finish = event.claim ? steps.atEnd?.(event.step) : undefined;
      journal.add(Object.assign(ended(event, this.positionOf(event.step)), finish), event.at);
    } else if (event.type === 'begun') {
      const { assignment, stepId, output } = event;
      const waited = toThousandths(event.waitedSeconds);
      journal.add({ type: 'begun', claim: assignment.claim, stepId, output, waited });
    } else if (event.type === 'witnessed') {
      journal.add({ type: 'witnessed', claim: event.assignment.claim, ranks: event.ranks });
    } else if (event.type === 'requeued') {
      const { assignment, cause } = event;
      const reason = 'reason' in cause ? cause.reason : describeCause(cause);
      journal.add({ type: 'refused', claim: assignment.claim, reason, cause });
    } else if (event.type === 'waiting') {
      const { step, wait } = event;
      const reason = describeWait(step, wait);
      journal.add({ type: 'waiting', step: this.positionOf(step), reason, cause: { kind: wait.kind } });
    } else if (event.type === 'skipped') {
      const skipped = skippedAfter(event.because);
      const outcome = { ...skipped, detail: describeCause(skipped.cause) };
      this.addMissing(event.steps.map(({ index }) => index));
      for (const step of event.steps) journal.add({ type: 'ended', step: this.positionOf(step), outcome });
    }
  }

  /** For steps that arrive under `--stream`. They take the next indexes. */
  add(identities: StepIdentity[]): void {
    const from = this.steps.recorded.length;
    this.steps.recorded.push(...identities);
    this.addMissing(range(identities.length, from));
  }

  indexesOf(keys: readonly string[]): number[] {
    const meant = new Set(keys);
    return this.steps.recorded.flatMap(({ key }, index) => (meant.has(key) ? [index] : []));
  }

  /** By their places in the journal. */
  stepsAt(positions: readonly number[]): StepIdentity[] {
    return positions.flatMap((position) => this.steps.recorded[this.indexes[position] ?? -1] ?? []);
  }

  private positionOf({ index }: Step): number {
    if (this.positions[index] === undefined) this.addMissing([index]);
    return this.positions[index] as number;
  }

  private addMissing(indexes: number[]): void {
    const missing = indexes.filter((index) => this.positions[index] === undefined);
    if (missing.length === 0) return;
    this.journal.add({ type: 'added', from: this.indexes.length, steps: rowsOf(this.steps, missing) });
    this.enter(missing);
  }

  /** Notes the places of steps that have been written, and describes them. One that is done was described by its own run. */
  private enter(indexes: readonly number[]): void {
    for (const index of indexes) this.positions[index] = this.indexes.push(index) - 1;
    const { describe, done } = this.steps;
    if (!describe) return;
    const toRun = indexes.filter((index) => !done.has(index));
    for (const part of chunksOf(toRun, DESCRIPTIONS_A_LINE)) {
      const steps = descriptionRows(part.map((index) => [this.positions[index] as number, describe(index)]));
      this.journal.add({ type: 'described', steps });
    }
  }
}

/** In a part of a list, the indexes of `after` would mean nothing. */
export function rowsOf(
  { recorded, rowAt, partial }: RecordedSteps,
  indexes: readonly number[],
): RecordedStep[] {
  return indexes.map((index) => {
    const row = rowAt?.(index) ?? (recorded[index] as RecordedStep);
    return partial ? { ...row, after: undefined, afterAny: undefined } : row;
  });
}

function launched(
  { assignment, due, isWitnessed }: Extract<EngineEvent, { type: 'launched' }>,
  position: number,
): Launched {
  const { step, placement, claim } = assignment;
  const { shape } = step;
  return {
    type: 'launched',
    step: position,
    claim,
    due,
    launcher: step.launcher,
    hold: placement.hold,
    hosts: foldHosts(placement.hosts),
    shares: placement.shares,
    cpusPerRank: shape.cpusPerRank,
    gpusPerRank: gpusOfRank(shape),
    sharesCpus: Boolean(shape.overcommit),
    ownMapping: mapsItself(step) || undefined,
    witnessed: isWitnessed,
    asked: askedBy(assignment),
  };
}

function askedBy({ step: { options, shape }, placement, timeLimit }: Assignment): Asked | undefined {
  const memoryPerNode = options.mem && shape.memoryPerNode;
  const memoryPerCpu = options['mem-per-cpu'] && shape.memoryPerRank / shape.cpusPerRank;
  const [gpuMiB, mps] = [placement.shares[0]?.gpuMiB || undefined, shape.mps];
  return (memoryPerNode ?? memoryPerCpu ?? timeLimit ?? gpuMiB ?? mps) === undefined
    ? undefined
    : { memoryPerNode, memoryPerCpu, timeLimit, gpuMiB, mps };
}

function ended(event: Ended, position: number): Entry {
  const { claim, outcome, retry, lastLines, output, ranks, results, usage } = event;
  return {
    type: 'ended',
    step: position,
    claim,
    outcome: { ...outcome, detail: describeEnd(event) },
    retried: retry ? true : undefined,
    lastLines: lastLines.length > 0 ? lastLines : undefined,
    output,
    ranks,
    results,
    usage,
  };
}
