import { foldHosts } from '../base/hostlist.ts';
import { range } from '../base/lists.ts';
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
  /** The index in the journal of each step that is there, where the two can differ. */
  private readonly positions?: Map<number, number>;

  constructor(
    private readonly journal: Journal,
    private readonly steps: RecordedSteps,
  ) {
    const { partial, recorded } = steps;
    const inHeader = partial ?? range(recorded.length);
    if (partial) this.positions = new Map(partial.map((index, position) => [index, position]));
    this.describe(0, inHeader);
    journal.onRestored = () => {
      // A reader passes over the steps that it has. The run with the whole list has been deleted too.
      const later = (this.positions ? [...this.positions.keys()] : range(recorded.length)).slice(
        inHeader.length,
      );
      if (later.length > 0)
        journal.add({ type: 'added', from: inHeader.length, steps: rowsOf(steps, later) });
      this.addMissing(range(recorded.length));
    };
  }

  hear(event: EngineEvent): void {
    const { journal, steps } = this;
    if (event.type === 'launched') {
      const { step } = event.assignment;
      journal.add(Object.assign(launched(event, this.positionOf(step)), steps.atLaunch?.(step)));
    } else if (event.type === 'ended') {
      const finish = event.claim ? steps.atEnd?.(event.step) : undefined;
      journal.add(Object.assign(ended(event, this.positionOf(event.step)), finish), event.at);
    } else {
      if (event.type === 'skipped') this.addMissing(event.steps.map(({ index }) => index));
      for (const entry of entriesFor(event, (step) => this.positionOf(step))) journal.add(entry);
    }
  }

  /** For steps that arrive under `--stream`. They take the next indexes. */
  add(identities: StepIdentity[]): void {
    const from = this.steps.recorded.length;
    this.steps.recorded.push(...identities);
    this.write(from, range(identities.length, from));
  }

  indexesOf(keys: readonly string[]): number[] {
    const meant = new Set(keys);
    return this.steps.recorded.flatMap(({ key }, index) => (meant.has(key) ? [index] : []));
  }

  /** By their places in the journal. */
  stepsAt(positions: readonly number[]): StepIdentity[] {
    const indexes = this.positions && positions.length > 0 ? [...this.positions.keys()] : undefined;
    return positions.flatMap((position) => this.steps.recorded[indexes?.[position] ?? position] ?? []);
  }

  private positionOf({ index }: Step): number {
    if (!this.positions) return index;
    this.addMissing([index]);
    return this.positions.get(index) as number;
  }

  private addMissing(indexes: number[]): void {
    const { positions } = this;
    const missing = indexes.filter((index) => positions && !positions.has(index));
    if (!positions || missing.length === 0) return;
    this.write(positions.size, missing);
    for (const index of missing) positions.set(index, positions.size);
  }

  private write(from: number, indexes: number[]): void {
    this.journal.add({ type: 'added', from, steps: rowsOf(this.steps, indexes) });
    this.describe(from, indexes);
  }

  /** A step that will not run has been described by the run that did run it. */
  private describe(first: number, indexes: readonly number[]): void {
    const { describe, done } = this.steps;
    if (!describe) return;
    const toRun = [...indexes.entries()].filter(([, index]) => !done.has(index));
    for (let from = 0; from < toRun.length; from += DESCRIPTIONS_A_LINE) {
      const part = toRun.slice(from, from + DESCRIPTIONS_A_LINE);
      const steps = descriptionRows(part.map(([at, index]) => [first + at, describe(index)]));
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

/** Each has its cause as a tagged value beside the text. */
function entriesFor(event: EngineEvent, positionOf: (step: Step) => number): Entry[] {
  switch (event.type) {
    case 'begun': {
      const { assignment, stepId, output, waitedSeconds } = event;
      return [
        {
          type: 'begun',
          claim: assignment.claim,
          stepId,
          output,
          waited: Math.round(waitedSeconds * 1000) / 1000,
        },
      ];
    }
    case 'witnessed':
      return [{ type: 'witnessed', claim: event.assignment.claim, ranks: event.ranks }];
    case 'requeued': {
      const { assignment, cause } = event;
      return [
        {
          type: 'refused',
          claim: assignment.claim,
          reason: 'reason' in cause ? cause.reason : describeCause(cause),
          cause,
        },
      ];
    }
    case 'waiting': {
      const { step, wait } = event;
      return [
        {
          type: 'waiting',
          step: positionOf(step),
          reason: describeWait(step, wait),
          cause: { kind: wait.kind },
        },
      ];
    }
    case 'skipped': {
      const skipped = skippedAfter(event.because);
      const outcome = { ...skipped, detail: describeCause(skipped.cause) };
      return event.steps.map((step) => ({ type: 'ended', step: positionOf(step), outcome }));
    }
    default:
      return [];
  }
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
