import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { unique } from '../base/lists.ts';
import type { RunSummary } from '../campaign/attempts.ts';
import { CampaignRecords, type RecordPlace, recordPlaceOf, UNUSED_LINES } from '../campaign/records.ts';
import { runDirsIn } from '../campaign/submissions.ts';
import { innerRunsOf } from '../drivers/inner-runs.ts';
import { journalsIn, readRuns, runFoldersIn } from '../record/folders.ts';
import { isOwn } from '../record/journal-file.ts';
import { warnIfUnknown } from '../record/liveness.ts';
import { jobIdIn } from '../slurm/job.ts';
import { checkedJobId, liveAmong, liveLocalRuns, localRunFolders, readJobRuns } from './job-runs.ts';
import { type FoundRun, mayGoOn } from './steps.ts';

/** Where `cancel`, `logs` and `show` look for a step. Records are read only for as long as the caller goes on asking. */
export interface RunSearch {
  /** For messages: "in job 12". */
  where: string;
  /** Groups of the runs that may still go on. Each counts only if those before it lack the step. */
  liveGroups(): AsyncIterable<FoundRun[]>;
  /** All the runs, the likeliest first. Some that cannot have a step of this name are left out. */
  runs(name: string): AsyncIterable<FoundRun>;
}

/** The user's own runs: those of `--run` or `--job`; or else the current job's or this folder's, then this machine's. */
export async function ownRuns(options: { job?: string; run?: string; local?: boolean }): Promise<RunSearch> {
  if (options.run && options.job) throw new Refusal('--run and --job exclude each other. Keep one.');
  if (options.run) return withLines(inRecord(options.run));
  const job = options.job ? checkedJobId(options.job) : jobIdIn(process.env);
  if (!job || (options.local && !options.job)) return withLines(nearby());
  return withLines(await inJob(job, options.job !== undefined));
}

/** After each run come the srun and mpirun lines of its drivers. */
function withLines(search: RunSearch): RunSearch {
  return {
    where: search.where,
    async *liveGroups() {
      for await (const group of search.liveGroups()) {
        yield group;
        yield await liveAmong(innerRunsOf(group));
      }
    },
    async *runs(name) {
      for await (const run of search.runs(name)) {
        yield run;
        if (!run.series) yield* innerRunsOf([run]).reverse();
      }
    },
  };
}

function inRecord(folder: string): RunSearch {
  return {
    where: `in ${folder}`,
    async *liveGroups() {
      yield (await runsAt([{ folders: [resolve(folder)] }])).filter(mayGoOn);
    },
    async *runs() {
      yield* runsIn([resolve(folder)]);
    },
  };
}

/** An array's ID stands for its last task first, whose own ID it is, and then for all its tasks. */
async function inJob(id: string, mayBeArray: boolean): Promise<RunSearch> {
  const { detail, bases, runs } = await readJobRuns(id);
  warnIfUnknown(detail.fault);
  const isArray = mayBeArray && (detail.id === undefined || detail.array?.id === id);
  const tasks = async () =>
    isArray ? (await runsAt(bases.flatMap(placesIn))).filter(({ array }) => array?.id === id) : [];
  return {
    where: `in job ${id}`,
    async *liveGroups() {
      yield own(await liveAmong(runs)).reverse();
      yield (await tasks()).filter(mayGoOn);
    },
    async *runs() {
      yield* own(runs).reverse();
      yield* await tasks();
    },
  };
}

function nearby(): RunSearch {
  return {
    where: 'in this folder or on this machine',
    async *liveGroups() {
      yield (await runsAt(placesIn('.'))).filter(mayGoOn);
      yield own(liveLocalRuns()).reverse();
    },
    async *runs(name) {
      const here = [...runFoldersIn('.'), ...runDirsIn('.')];
      yield* runsIn(here);
      yield* own(liveLocalRuns()).reverse();
      for (const folder of localRunFolders())
        if (!here.includes(folder) && mayName(folder, name)) yield* runsIn([folder]);
    },
  };
}

function placesIn(base: string): RecordPlace[] {
  return [recordPlaceOf(undefined, base), ...runDirsIn(base).map((runDir) => recordPlaceOf(runDir))];
}

async function runsAt(places: RecordPlace[]): Promise<RunSummary[]> {
  const runs: RunSummary[] = [];
  for (const place of new Map(places.map((one) => [one.folders[0], one])).values()) {
    const records = await CampaignRecords.read(place);
    warnIfUnknown(records.fault);
    runs.push(...own(records.runs));
  }
  return runs;
}

function* runsIn(folders: string[]): Generator<FoundRun> {
  for (const folder of unique(folders)) yield* own(readRuns(folder, UNUSED_LINES)).reverse();
}

/** To search a large record for a word takes a small part of the time that parsing it does. */
function mayName(folder: string, name: string): boolean {
  const start = /^[\w.-]*/.exec(name)?.[0] ?? '';
  return journalsIn(folder).some((file) => isOwn(file) && readFileSync(file).includes(`"name":"${start}`));
}

function own<T extends FoundRun>(runs: T[]): T[] {
  return runs.filter(({ file }) => file !== undefined && isOwn(file));
}
