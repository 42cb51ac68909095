import { groupBy } from '../base/lists.ts';
import type { RunRecord } from '../record/read.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { type JobVerdict, judge } from '../verify/verdict.ts';

/** A timeline is drawn to scale, so after a longer pause the runs would be specks on it. */
const LONGEST_PAUSE_SECONDS = 60;

/** The verdicts on these runs' jobs, newest first, by the records alone. */
export async function recordedVerdicts(runs: RunRecord[]): Promise<JobVerdict[]> {
  const sittings = sittingsOf(runs.filter(({ job }) => !job));
  const groups = groupBy(runs, (run) => sittings.get(run));
  const evidence = await Promise.all(
    [...groups.values()].map((group) => evidenceOnRuns(group, 0, 'they are read from the run records')),
  );
  return judge(evidence.flat()).jobs;
}

/** Numbers what stands for a job without Slurm. A new sitting begins after a pause, and when steps are taken up again. */
function sittingsOf(runs: RunRecord[]): Map<RunRecord, number> {
  const sittings = new Map<RunRecord, number>();
  let [sitting, lastAt] = [0, -Infinity];
  let previous: RunRecord | undefined;
  for (const run of runs.toSorted((a, b) => a.startedAt - b.startedAt)) {
    const pause = run.startedAt - lastAt;
    const names = new Set(run.series ? [] : run.steps.map(({ name }) => name));
    const isResumed = pause > 0 && names.size > 1 && previous?.steps.some(({ name }) => names.has(name));
    if (pause > LONGEST_PAUSE_SECONDS || isResumed) sitting++;
    sittings.set(run, sitting);
    [previous, lastAt] = [run, Math.max(lastAt, run.lastAt)];
  }
  return sittings;
}
