import { groupBy, maxOf } from '../base/lists.ts';
import type { RunRecord } from '../record/read.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { type JobVerdict, judge } from '../verify/verdict.ts';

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
  const sittings: RunRecord[][] = [];
  for (const run of runs.toSorted((a, b) => a.startedAt - b.startedAt)) {
    const current = sittings.at(-1) ?? [];
    const pause = run.startedAt - maxOf(current, ({ lastAt }) => lastAt);
    const names = new Set(run.series ? [] : run.steps.map(({ name }) => name));
    const isResumed =
      pause > 0 && names.size > 1 && current.at(-1)?.steps.some(({ name }) => names.has(name));
    if (current.length === 0 || pause > LONGEST_PAUSE_SECONDS || isResumed) sittings.push([run]);
    else current.push(run);
  }
  return new Map(sittings.flatMap((sitting, index) => sitting.map((run) => [run, index] as const)));
}
