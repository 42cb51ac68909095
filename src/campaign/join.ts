import type { RunRecord } from '../record/read.ts';
import type { StepResult } from './results.ts';
import { viewOfRecords } from './view.ts';

export interface Joined {
  results: StepResult[];
  runs: RunRecord[];
  hasOthers: boolean;
}

export async function joinRuns(
  runs: Iterable<RunRecord>,
  _: { lists?: (run: RunRecord) => boolean; keepsRuns?: boolean } = {},
): Promise<Joined> {
  const all = [...runs];
  return { results: (await viewOfRecords(all)).results, runs: all, hasOthers: false };
}

export { recordedVerdicts } from './verdicts.ts';
