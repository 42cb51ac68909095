import { resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { say } from '../base/voice.ts';
import { readRecorded, runFoldersIn } from '../record/folders.ts';
import type { RunRecord, StepRecord } from '../record/read.ts';
import { type ArrayPosition, countsFor } from './arrays.ts';

/** A step in the latest run that had it. */
export interface Earlier {
  run: RunRecord;
  step: StepRecord;
  /** A step that it comes after has run again since, while it was left out. */
  isOutdated: boolean;
}

/** Looks steps up in earlier runs, which come newest first. It asks for only as many runs as it needs. */
export class EarlierSteps {
  private readonly latest = new Map<string, Earlier>();
  private readonly outdated = new Set<string>();

  constructor(private readonly runs: Iterator<RunRecord>) {}

  find(key: string): Earlier | undefined {
    while (!this.latest.has(key)) {
      const { done, value: run } = this.runs.next();
      if (done) return undefined;
      for (const step of run.steps) this.note(run, step);
    }
    return this.latest.get(key);
  }

  private note(run: RunRecord, step: StepRecord): void {
    if (step.outdated) this.outdated.add(step.key);
    if (step.leftOut || this.latest.has(step.key)) return;
    this.latest.set(step.key, { run, step, isOutdated: this.outdated.has(step.key) });
  }
}

/** The runs that count from this viewpoint, newest first, with their steps' outcomes and without their attempts. */
export function* earlierRuns(runDir: string | undefined, viewpoint: ArrayPosition): Generator<RunRecord> {
  for (const folder of runDir ? [resolve(runDir)] : runFoldersIn('.')) {
    const { runs, damage, lostRunAt } = readRecorded(folder, ['launched', 'begun', 'witnessed', 'waiting']);
    if (damage && lostRunAt === undefined) say(`${damage}; a step whose end stood there will run again`);
    yield* runs
      .filter((run) => !run.series && countsFor(viewpoint, run) && run.startedAt > (lostRunAt ?? -Infinity))
      .reverse();
    // The lost run may have started any step anew, so an older success proves nothing.
    if (lostRunAt !== undefined)
      throw new Refusal(
        `${damage}, so there is no telling which steps are done.\nMove it away to resume from the other records.`,
      );
  }
}
