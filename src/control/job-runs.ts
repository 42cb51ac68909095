import { Refusal } from '../base/errors.ts';
import { shown } from '../base/words.ts';
import { jobNameOf } from '../campaign/results.ts';
import { runDirsIn, submissionsIn } from '../campaign/submissions.ts';
import { JobLedger } from '../ledger/ledger.ts';
import { ledgerPath } from '../ledger/location.ts';
import { readAllRuns, runFoldersIn } from '../record/folders.ts';
import { livenessOf, livenessOfRuns, warnIfUnknown } from '../record/liveness.ts';
import type { RunRecord } from '../record/read.ts';
import { jobIdIn } from '../slurm/job.ts';
import { jobKeyIn, readJobDetail } from '../slurm/queries.ts';
import { parseJob } from '../slurm/scontrol.ts';

/** A job as Slurm and the records know it. */
export interface JobRuns {
  detail: Awaited<ReturnType<typeof readJobDetail>>;
  /** Only where it is not this one. Slurm was then not asked for `detail`. */
  cluster?: string;
  /** The current folder, and the one that the job was submitted from. */
  bases: string[];
  /** Oldest first. */
  runs: RunRecord[];
}

export function checkedJobId(text: string): string {
  if (/^\d+(_\d+|\+\d+)?$/.test(text)) return text;
  throw new Refusal(
    `${shown(text)} is not a job ID such as 203755 or 203755_4. For a run folder use --run, and for saved sacct output --sacct.`,
  );
}

/** The runs that the ledger here knows, and those under the current folder and the job's. */
export async function readJobRuns(jobId: string): Promise<JobRuns> {
  const { env } = process;
  // After `submit -M`, the job that has this ID here is somebody else's.
  const submitted = submissionsIn('.').find(({ arrayId }) => arrayId === jobId.split('_')[0]);
  const cluster = jobId === jobIdIn(env) ? undefined : submitted?.cluster;
  const detail = cluster ? parseJob('', jobId) : await readJobDetail(jobId);
  // An array task's record is under its own number, which only Slurm or the record itself can tell.
  const id = jobId.includes('_') ? detail.id : jobId;
  const key = jobKeyIn(env);
  const isCurrent = id !== undefined && id === jobIdIn(env);
  const restarts = detail.restarts ?? (isCurrent ? key.restarts : undefined);
  const bases = ['.', ...(detail.workDir ? [detail.workDir] : [])];
  const folders = [
    ...(id
      ? new JobLedger(ledgerPath(env, { job: { ...key, id, restarts: restarts ?? 0 } })).runFolders()
      : []),
    ...bases.flatMap((base) => [...runFoldersIn(base, id), ...runDirsIn(base)]),
  ];
  const isOfJob = (run: RunRecord) =>
    (jobId.includes('_') ? jobNameOf(run) : run.job?.id) === jobId &&
    (!cluster || run.job?.cluster === cluster);
  const isOfThisStart = ({ job }: RunRecord) =>
    job?.restarts === restarts && (!key.cluster || job?.cluster === key.cluster);
  const runs = readAllRuns(folders).filter((run) => isOfJob(run) && (!isCurrent || isOfThisStart(run)));
  return { detail, cluster, bases, runs };
}

/** The runs that may still go on. Slurm is asked about those on other nodes. */
export async function liveAmong(runs: RunRecord[]): Promise<RunRecord[]> {
  const liveness = await livenessOfRuns(runs);
  warnIfUnknown(liveness.fault);
  return runs.filter((run) => liveness.of(run) !== 'gone');
}

/** The runs outside any job that go on on this machine. No finished run's record is read. */
export function liveLocalRuns(): RunRecord[] {
  const folders = new JobLedger(ledgerPath(process.env, {})).liveRunFolders();
  return readAllRuns(folders).filter((run) => !run.job && livenessOf(run) !== 'gone');
}

/** The folders of all runs outside any job that this machine knows of, newest first. */
export function localRunFolders(): string[] {
  return new JobLedger(ledgerPath(process.env, {})).runFolders().reverse();
}
