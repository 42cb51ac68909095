import { statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { unique } from '../base/lists.ts';
import { JOURNAL, readRuns, runFoldersIn } from '../record/folders.ts';
import type { RunRecord } from '../record/read.ts';
import type { CONTROL_OPTIONS, Values } from '../request/options.ts';
import { jobIdIn } from '../slurm/job.ts';
import { checkedJobId, findRuns } from './live-job-runs.ts';
import type { FoundRun } from './live-watch.ts';

/** Where `cancel` and `logs` look for a step. */
export interface RunSearch {
  /** For messages: "in job 12". */
  where: string;
  /** Each group is newest first, and counts only if those before it lack the step. */
  groups: Iterable<FoundRun>[];
}

/** The user's own runs: those of `--run` or `--job`; or else the current job's or this folder's, then this machine's. */
export async function ownRuns(options: Values<typeof CONTROL_OPTIONS>): Promise<RunSearch> {
  if (options.run && options.job) throw new Refusal('--run and --job exclude each other. Keep one.');
  if (options.run) return { where: `in ${options.run}`, groups: [runsIn([resolve(options.run)])] };
  const job = options.job ? checkedJobId(options.job) : jobIdIn(process.env);
  if (job && (options.job || !options.local))
    return { where: `in job ${job}`, groups: [own(await findRuns(job, process.env))] };
  const onThisMachine = own(await findRuns(undefined, process.env));
  return { where: 'in this folder or on this machine', groups: [runsIn(runFoldersIn('.')), onThisMachine] };
}

export const HOW_TO_FIND =
  'Work from the folder that the run started in, or name its job with --job or its record with --run.';

/** Folders are read only for as long as the caller goes on asking. */
export function* runsIn(folders: string[]): Generator<FoundRun> {
  for (const folder of unique(folders)) yield* own(readRuns(folder));
}

function own(runs: RunRecord[]): FoundRun[] {
  const isOwn = (run: RunRecord): run is FoundRun =>
    run.folder !== undefined &&
    statSync(join(run.folder, JOURNAL), { throwIfNoEntry: false })?.uid === process.getuid?.();
  return runs.filter(isOwn).reverse();
}
