import { dirname, join } from 'node:path';
import { existsNow } from '../base/fresh-files.ts';
import { unique } from '../base/lists.ts';
import { lineage } from '../base/step-names.ts';
import { readAllRuns } from '../record/folders.ts';
import type { RunRecord } from '../record/read.ts';

/** The folder in a run's record where the lines of its drivers keep theirs. */
export const LINES_FOLDER = 'lines';

/** The runs, and those of the lines that their drivers started. */
export function withInnerRuns(runs: RunRecord[]): RunRecord[] {
  const inner = innerRunsOf(runs);
  if (inner.length === 0) return runs;
  const known = new Set(runs.map(({ id }) => id));
  const claims = new Set(runs.flatMap(({ attempts }) => attempts.map(({ claim }) => claim)));
  const isOurs = (run: RunRecord) =>
    !known.has(run.id) && outerClaims(run).some((claim) => claims.has(claim));
  return [...runs, ...inner.filter(isOurs)];
}

/** All the lines that are recorded beside these runs. */
export function innerRunsOf(runs: readonly Pick<RunRecord, 'file'>[]): RunRecord[] {
  const folders = unique(runs.flatMap(({ file }) => (file ? [join(dirname(file), LINES_FOLDER)] : [])));
  return readAllRuns(folders.filter((one) => existsNow(one)));
}

/** The claims of the steps whose lines are among `runs`. Such a step only waits, so a verdict counts its lines instead. */
export function driversIn(runs: readonly RunRecord[]): Set<string> {
  return new Set(runs.filter(({ series }) => series !== undefined).flatMap(outerClaims));
}

function outerClaims({ attempts }: RunRecord): string[] {
  return attempts.flatMap(({ claim }) => lineage(claim).slice(1));
}
