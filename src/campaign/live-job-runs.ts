import { Refusal } from '../base/errors.ts';
import type { Environment } from '../base/tool.ts';
import { shown } from '../base/words.ts';
import { Ledger } from '../ledger/ledger.ts';
import { ledgerPath } from '../ledger/location.ts';
import { readAllRuns, runFoldersIn } from '../record/folders.ts';
import type { RunRecord } from '../record/read.ts';
import { jobIdIn } from '../slurm/job.ts';
import { jobKeyIn, readJobDetail } from '../slurm/queries.ts';

export function checkedJobId(text: string): string {
  if (/^\d+(_\d+|\+\d+)?$/.test(text)) return text;
  throw new Refusal(
    `${shown(text)} is not a job ID such as 203755 or 203755_4. For a run folder use --run, and for saved sacct output --sacct.`,
  );
}

/** The runs of a job, or of this machine: those that the ledger here knows, and those under the current folder and the job's. */
export async function findRuns(jobId: string | undefined, env: Environment): Promise<RunRecord[]> {
  const detail = jobId ? await readJobDetail(jobId) : undefined;
  // An array task's record is under its own number.
  const id = jobId?.includes('_') ? (detail?.id ?? jobId) : jobId;
  const key = jobKeyIn(env);
  const isCurrent = id !== undefined && id === jobIdIn(env);
  const ledger = new Ledger(
    ledgerPath(env, { job: id ? { id, ...key, ...(isCurrent ? {} : { restarts: 0 }) } : undefined }),
  );
  const bases = ['.', ...(detail?.workDir ? [detail.workDir] : [])];
  const runs = readAllRuns([
    ...ledger.runFolders(),
    ...bases.flatMap((base) => runFoldersIn(base, id ?? 'local')),
  ]);
  return runs.filter(
    ({ job }) =>
      job?.id === id && (!isCurrent || (job?.restarts === key.restarts && job.cluster === key.cluster)),
  );
}
