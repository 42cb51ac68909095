import { foldHosts } from '../base/hostlist.ts';
import { range } from '../base/lists.ts';
import type { Ended, EngineEvent } from '../engine/events.ts';
import type { Assignment } from '../engine/ports.ts';
import { mapsItself } from '../launchers/mpirun/call.ts';
import { gpusOfRank } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import type { Asked, Entry, Header, Inputs, Launched, RecordedStep } from '../record/entries.ts';
import type { Journal } from '../record/journal.ts';
import { describeCause, describeEnd } from '../report/causes.ts';
import { skippedAfter } from '../report/tally.ts';
import { describeWait } from '../report/waits.ts';

/** The steps of a run, as its journal is to have them. */
export interface RecordedSteps {
  /** By index. */
  recorded: RecordedStep[];
  /** The steps that are not to run. */
  done: ReadonlySet<number>;
  series?: string;
  header?: Pick<Header, 'source' | 'list' | 'toRun' | 'resumes' | 'shares'>;
  /** Where another run has recorded the same steps: the indexes of those that the header has. */
  partial?: number[];
  /** What a step notes as it starts. */
  atLaunch?: (step: Step) => Pick<Launched, 'follows'> & Inputs;
}

/** Writes the engine's events into the journal. A step that the journal does not have yet is added first. */
export class Recorder {
  /** The index in the journal of each step that is there, where the two can differ. */
  private readonly positions?: Map<number, number>;

  constructor(
    private readonly journal: Journal,
    private readonly steps: RecordedSteps,
  ) {
    const { partial, recorded } = steps;
    if (!partial) return;
    this.positions = new Map(partial.map((index, position) => [index, position]));
    // The run with the whole list has been deleted too.
    journal.onRestored = () => this.addMissing(range(recorded.length));
  }

  hear(event: EngineEvent): void {
    const { journal } = this;
    if (event.type === 'launched') {
      const { follows, files } = this.steps.atLaunch?.(event.assignment.step) ?? {};
      const step = this.positionOf(event.assignment.step);
      journal.add(launched(event, step, follows));
      if (files) journal.add({ type: 'read', step, files });
      return;
    }
    if (event.type === 'skipped') this.addMissing(event.steps.map(({ index }) => index));
    for (const entry of entriesFor(event, (step) => this.positionOf(step)))
      journal.add(entry, event.type === 'ended' ? event.at : undefined);
  }

  /** For steps that arrive under `--stream`, the first of which has the index `from`. */
  add(from: number, steps: RecordedStep[]): void {
    this.journal.add({ type: 'added', from, steps });
  }

  /** The index of each step that is meant by its key, or by its place in the journal. */
  indexesOf(steps: readonly (string | number)[]): number[] {
    const meant = new Set(steps);
    return this.steps.recorded.flatMap(({ key }, index) =>
      meant.has(key) || meant.has(this.positions ? (this.positions.get(index) ?? -1) : index) ? [index] : [],
    );
  }

  stepsAt(positions: readonly number[]): RecordedStep[] {
    return positions.length === 0
      ? []
      : this.indexesOf(positions).map((index) => this.steps.recorded[index] as RecordedStep);
  }

  private positionOf({ index }: Step): number {
    if (!this.positions) return index;
    this.addMissing([index]);
    return this.positions.get(index) as number;
  }

  private addMissing(indexes: number[]): void {
    const { positions, steps } = this;
    const missing = indexes.filter((index) => positions && !positions.has(index));
    if (!positions || missing.length === 0) return;
    this.add(positions.size, outOfList(steps.recorded, missing));
    for (const index of missing) positions.set(index, positions.size);
  }
}

/** Some steps of a list, without the indexes that mean something only in the whole. */
export function outOfList(list: readonly RecordedStep[], indexes: readonly number[]): RecordedStep[] {
  return indexes.map((index) => ({
    ...(list[index] as RecordedStep),
    after: undefined,
    afterAny: undefined,
  }));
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
    case 'ended':
      return [ended(event, positionOf(event.step))];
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
  follows?: string,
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
    follows: follows || undefined,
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
