import { groupBy } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import { withInnerRuns } from '../drivers/inner-runs.ts';
import { MPIRUN_LINE } from '../launchers/mpirun/own-call.ts';
import { isPacked } from '../placement/packed.ts';
import { livenessOf } from '../record/liveness.ts';
import type { RecordedAttempt, RunRecord } from '../record/read.ts';
import { readRunningSteps } from '../slurm/queries.ts';
import type { AccountedJob } from '../slurm/sacct/jobs.ts';
import { readAccounting } from '../slurm/sacct/query.ts';
import { CLOCK_SKEW_SECONDS, isWorkerOf, JobRows, numberOf } from './rows.ts';
import type { Evidence } from './verdict.ts';

/** Past this, a record that sacct lacks is not on its way. */
const LONGEST_LAG_SECONDS = 600;

/** The evidence on some runs alone. With `skipBecause`, sacct is not asked. */
export function evidenceOnRuns(
  records: RunRecord[],
  patienceSeconds: number,
  skipBecause?: string,
): Promise<Evidence[]> {
  const byJob = groupBy(withInnerRuns(records), ({ job }) => job && `${job.id} ${job.restarts}`);
  return Promise.all(
    [...byJob.values()].map(async (runs) => {
      const id = runs[0]?.job?.id;
      const fault = id ? skipBecause : 'there is no Slurm accounting outside a job';
      const asking = id && !fault && readAccounting(id, (jobs) => hasAll(jobs, runs), patienceSeconds);
      const accounting = (await asking) || { jobs: [], fault };
      const own = accounting.jobs.findLast((one) => runs.some((run) => ranIn(one, run)));
      const job = own ?? { id: id ?? 'local', steps: [] };
      return { job, runs: runs.map(withLiveness), onlyRuns: true, fault: accounting.fault };
    }),
  );
}

/** The evidence on all of a job's steps. `isCurrent` says that costep runs in it, so that steps may only just have ended. */
export async function evidenceOnJob(
  id: string,
  found: RunRecord[],
  patienceSeconds: number,
  isCurrent: boolean,
): Promise<Evidence[]> {
  const records = withInnerRuns(found);
  const running = new Set(isCurrent ? (await readRunningSteps(id))?.map(numberOf) : []);
  // The ID of an array's last task is also that of the whole array.
  const own = (jobs: AccountedJob[]) =>
    isCurrent ? jobs.filter(({ row }) => (row?.rawId ?? id) === id).slice(-1) : jobs;
  let before: number | undefined;
  const isSettled = (jobs: AccountedJob[]) => {
    const steps = own(jobs)[0]?.steps;
    const isStable = before === steps?.length;
    before = steps?.length;
    return isStable && Boolean(steps?.every((step) => !step.running || running.has(numberOf(step))));
  };
  const isComplete = (jobs: AccountedJob[]) =>
    (!isCurrent || isSettled(jobs)) && hasAll(jobs, ranAmong(jobs, records));
  const { jobs: all, fault } = await readAccounting(id, isComplete, patienceSeconds);
  const jobs = own(all).length > 0 ? own(all) : [{ id, steps: [] }];
  const homeOf = (run: RunRecord) =>
    jobs.findLast((job) => ranIn(job, run)) ??
    jobs.findLast((job) => (job.row?.rawId ?? job.id) === run.job?.id);
  const runs = groupBy(ranAmong(jobs, records), homeOf);
  return jobs.map((job) => ({
    job,
    runs: runs.get(job)?.map(withLiveness),
    fault: fault ?? (all.length === 0 ? `sacct knows no job ${id}` : undefined),
  }));
}

function withLiveness(record: RunRecord): { record: RunRecord; runningAt?: number } {
  return { record, runningAt: livenessOf(record) === 'alive' ? now() : undefined };
}

function ranIn({ steps, row, id }: AccountedJob, run: RunRecord): boolean {
  if (steps.some((step) => step.name?.includes(`${run.id}-`) || isWorkerOf(step, [run]))) return true;
  if (run.series === undefined || (row?.rawId ?? id) !== run.job?.id) return false;
  // A requeued job keeps its ID, so the run belongs to the last start before it.
  if ((row?.start ?? 0) > run.lastAt + 1) return false;
  const rows = new JobRows(steps);
  return run.attempts.some((attempt) => rows.of(attempt, run));
}

/** Clusters that share a home folder number their jobs alike, so a record under this job's ID may be another's. */
function ranAmong(jobs: AccountedJob[], runs: RunRecord[]): RunRecord[] {
  const couldHold = (job: AccountedJob, { startedAt, attempts }: RunRecord) => {
    const { start = -Infinity, end = Infinity, running } = job.row ?? {};
    const numbers = new Set(job.steps.map(numberOf));
    const isInTime =
      startedAt > start - CLOCK_SKEW_SECONDS && (running || startedAt < end + CLOCK_SKEW_SECONDS);
    return isInTime && !attempts.some(({ stepId }) => stepId && numbers.has(stepId));
  };
  return runs.filter(
    (run) => jobs.length === 0 || jobs.some((job) => ranIn(job, run) || couldHold(job, run)),
  );
}

function hasAll(jobs: AccountedJob[], runs: RunRecord[]): boolean {
  const ended = new JobRows(jobs.flatMap(({ steps }) => steps.filter(({ running }) => !running)));
  return runs.every((run) =>
    run.attempts.every(
      (attempt) => !isAwaited(attempt, run) || ended.of(attempt, run) || ended.ofWorker(attempt, run),
    ),
  );
}

/** Whether the attempt's Slurm step has ended, and so lately that its record may be on its way. */
function isAwaited(attempt: RecordedAttempt, run: RunRecord): boolean {
  const { begunAt, launcher, stepId, shares } = attempt;
  // Open MPI makes no step for the ranks on its own node, and a line of a list need not reach its mpirun.
  const madeStep =
    begunAt !== undefined &&
    launcher !== MPIRUN_LINE &&
    (launcher === 'srun' || stepId !== undefined || shares.length > 1);
  const endedAt = isPacked(attempt) ? run.finishedAt : attempt.endedAt;
  return madeStep && endedAt !== undefined && now() - endedAt <= LONGEST_LAG_SECONDS;
}
