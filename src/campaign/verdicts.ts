import type { RunRecord } from '../record/read.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { type JobVerdict, judge } from '../verify/verdict.ts';

/** The verdicts on these runs' jobs, newest first, by the records alone. */
export async function recordedVerdicts(runs: RunRecord[]): Promise<JobVerdict[]> {
  return judge(await evidenceOnRuns(runs, 0, 'they are read from the run records')).jobs;
}
