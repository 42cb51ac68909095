import { livenessOf } from '../record/liveness.ts';
import type { RunRecord } from '../record/read.ts';
import { evidenceOnRuns } from '../verify/evidence.ts';
import { type JobVerdict, judge } from '../verify/verdict.ts';
import { countsFor } from './arrays.ts';
import { isGoing } from './live-watch.ts';
import { Campaign, type StepResult } from './results.ts';

export interface Joined {
  results: StepResult[];
  /** Those in which the steps ran, newest first, if they were asked for. */
  runs: RunRecord[];
  /** Some run had a step that is not among the results. */
  hasOthers: boolean;
}

export interface Joining {
  /** List the steps of these runs. By default, those of the first. */
  lists?: (run: RunRecord) => boolean;
  keepsRuns?: boolean;
}

/** One result a step, from runs that come newest first. */
export async function joinRuns(
  runs: Iterable<RunRecord>,
  { lists, keepsRuns }: Joining = {},
): Promise<Joined> {
  const campaign = new Campaign(lists !== undefined);
  const goingJobs = new GoingJobs();
  const kept: RunRecord[] = [];
  let newest: Pick<RunRecord, 'id' | 'array' | 'series' | 'folder'> | undefined;
  let hasOtherTasks = false;
  for (const run of runs) {
    newest ??= { id: run.id, array: run.array, series: run.series, folder: run.folder };
    const isInSeries =
      run.series !== undefined && run.series === newest.series && run.folder === newest.folder;
    const isListed = lists ? lists(run) : run.id === newest.id || isInSeries;
    if (!lists && !countsFor(newest.array ?? {}, run)) {
      hasOtherTasks = true;
      continue;
    }
    const hasCounted = campaign.add(run, { lists: isListed, isGoing: await goingJobs.has(run) });
    if (keepsRuns && hasCounted) kept.push(run);
  }
  return { results: campaign.results, runs: kept, hasOthers: campaign.hasOthers || hasOtherTasks };
}

/** The verdicts on these runs' jobs, newest first, by the records alone. */
export async function recordedVerdicts(runs: RunRecord[]): Promise<JobVerdict[]> {
  return judge(await evidenceOnRuns(runs, 0, 'they are read from the run records')).jobs;
}

/** Asks Slurm once a job whether a run on another node may still go on. */
class GoingJobs {
  private readonly byJob = new Map<string, { restarts: number; isGoing?: Promise<boolean> }>();

  async has(run: RunRecord): Promise<boolean> {
    const liveness = livenessOf(run);
    if (!run.job) return liveness !== 'gone';
    const job = this.byJob.get(run.job.id) ?? { restarts: run.job.restarts };
    this.byJob.set(run.job.id, job);
    if (liveness !== 'unknown') return liveness === 'alive';
    // A requeued job runs again under its old ID.
    if (run.job.restarts < job.restarts) return false;
    job.isGoing ??= isGoing(run);
    return job.isGoing;
  }
}
