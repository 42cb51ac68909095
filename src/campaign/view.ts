import { resolve } from 'node:path';
import { Refusal } from '../base/errors.ts';
import { isFolder } from '../base/files.ts';
import { sum } from '../base/lists.ts';
import { foldersIn, journalsIn, newestFirst, runFoldersIn, sayDamage } from '../record/folders.ts';
import { readRun } from '../record/journal-file.ts';
import type { RunRecord } from '../record/read.ts';
import { countsFor } from './arrays.ts';
import type { AttemptIndex, RunSummary } from './attempts.ts';
import { listOf } from './lists.ts';
import { CampaignRecords, type RecordPlace, recordPlaceOf, UNUSED_LINES } from './records.ts';
import { resultsOf, type StepResult } from './results.ts';

/** Without a job, lone steps that are further apart than this were not started by one script. */
const LONGEST_PAUSE_SECONDS = 3600;

/** A campaign as `report`, `status`, `logs` and `cancel` see it. */
export interface CampaignView {
  results: StepResult[];
  /** How many steps other runs have started that are not among the results. */
  otherSteps: number;
  /** All that count, newest first. */
  runs: RunSummary[];
  /** Why Slurm could not say which of them are alive. */
  fault?: string;
  /** The newest of the runs in which the steps ran, with what their ranks reported, up to so many attempts. */
  wholeRuns(mostAttempts: number): { runs: RunRecord[]; undrawn: number };
}

interface ViewOptions {
  /** A folder that costep ran in, a run's own, or one or two levels above that. */
  dir?: string;
  /** List every run's steps, and not only the newest run's. */
  all?: boolean;
  /** Where the newest run had a lone step, list those that were run just before it too, as by an optimiser. */
  joinsLoneRuns?: boolean;
  /** List the steps of this job array. */
  arrayId?: string;
}

/** Nothing where no such run is recorded. */
export async function viewCampaign(options: ViewOptions): Promise<CampaignView | undefined> {
  const { dir = '.', all, joinsLoneRuns, arrayId } = options;
  if (!isFolder(dir))
    throw new Refusal(`${dir} is not a folder. Give the one that costep ran in, or a run's record.`);
  const { place, ownFolders } = placeUnder(dir);
  const records = await CampaignRecords.read(place);
  for (const { message } of records.damage) sayDamage(message);
  const own = records.runs.filter(
    ({ folder = '', array }) => ownFolders.has(folder) && (arrayId === undefined || array?.id === arrayId),
  );
  const [newest] = own;
  if (!newest) return undefined;
  if (all || (arrayId !== undefined && newest.array?.scope === 'task')) return viewOfAll(records, own);
  const lone = joinsLoneRuns ? loneRunsIn(own) : [];
  return lone.length > 1 ? viewOfLoneRuns(records, lone) : viewOfRun(records, newest);
}

/** The newest runs, for as long as they are lone steps of one job, and all with or all without `--resume`. */
function loneRunsIn(runs: RunSummary[]): RunSummary[] {
  const end = runs.findIndex(({ lone, job, resumes, lastAt }, index) => {
    const next = runs[index - 1];
    const isLongBefore = next && !job && next.startedAt - lastAt > LONGEST_PAUSE_SECONDS;
    return !lone || job?.id !== runs[0]?.job?.id || resumes !== runs[0]?.resumes || isLongBefore;
  });
  return end < 0 ? runs : runs.slice(0, end);
}

/** Each call has its own row, even with the same command. Under `--resume` they are attempts at the same steps. */
async function viewOfLoneRuns(records: CampaignRecords, runs: RunSummary[]): Promise<CampaignView> {
  const view = runs[0]?.resumes
    ? viewOfAll(records, runs)
    : await viewOfRecords(
        runs.flatMap((run) => readRun(run, UNUSED_LINES) ?? []).map((run) => ({ ...run, series: 'lone' })),
      );
  return { ...view, otherSteps: records.stepCount - view.results.length };
}

/** The campaign as one run saw it: its steps, with their attempts in all runs that count for it. */
export function viewOfRun(records: CampaignRecords, run: RunSummary): CampaignView {
  const position = run.array ?? {};
  const runs = records.runs.filter((other) => countsFor(position, other));
  const recorded = records.seenFrom(position);
  const listing = run.series
    ? runs.filter(({ series, folder }) => series === run.series && folder === run.folder).reverse()
    : [run];
  const results = listing.flatMap((one) => resultsOf(listOf(one, records, runs), recorded));
  const listed = new Set<string>(results.flatMap(({ key, nameKey }) => (nameKey ? [key, nameKey] : key)));
  // An older version of a listed row is no other step.
  const known = sum(recorded.steps, ([key, { last }]) =>
    Number(listed.has(key) || listed.has(last?.nameKey ?? '')),
  );
  return viewOf(results, runs, records.stepCount - known, records.fault);
}

/** The steps of runs that have been read already, as `verify` has them. */
export async function viewOfRecords(runs: readonly RunRecord[]): Promise<CampaignView> {
  const records = await CampaignRecords.of(runs);
  return viewOfAll(records, records.runs);
}

/** In each run's own order, with an older run's further steps first. Each task with work of its own has its own rows. */
function viewOfAll(records: CampaignRecords, listing: readonly RunSummary[]): CampaignView {
  const taskOf = ({ array }: Pick<RunSummary, 'array'>) => (array?.scope === 'task' ? array.index : '');
  const recordedFor = new Map<string, AttemptIndex>();
  const [seenLists, seenSteps] = [new Set<string>(), new Set<string>()];
  const isNew = (seen: Set<string>, id: string) => !seen.has(id) && seen.add(id);
  const parts = listing.map((run) => {
    const task = taskOf(run);
    if (!isNew(seenLists, `${task} ${run.toRun === undefined || run.series ? run.id : run.list}`)) return [];
    const recorded = recordedFor.get(task) ?? records.recordedBy((other) => taskOf(other) === task);
    recordedFor.set(task, recorded);
    return resultsOf(listOf(run, records, records.runs), recorded).filter(({ key, nameKey = key }) => {
      const isNewKey = isNew(seenSteps, `${task} ${key}`);
      return (nameKey === key || isNew(seenSteps, `${task} ${nameKey}`)) && isNewKey;
    });
  });
  return viewOf(parts.reverse().flat(), records.runs, 0, records.fault);
}

function viewOf(results: StepResult[], runs: RunSummary[], otherSteps: number, fault?: string): CampaignView {
  return { results, otherSteps, runs, fault, wholeRuns: (most) => wholeRunsOf(results, runs, most) };
}

function wholeRunsOf(results: StepResult[], runs: RunSummary[], mostAttempts: number) {
  const [ids, lists] = [new Set(results.map(({ last }) => last?.run)), new Set<string | undefined>()];
  for (const run of runs) if (ids.has(run.id) && run.list && !run.series) lists.add(run.list);
  const relevant = runs.filter((run) => run.attempts > 0 && (ids.has(run.id) || lists.has(run.list)));
  let room = mostAttempts;
  const drawn = relevant.filter(({ attempts }) => {
    if (attempts > room) return false;
    room -= attempts;
    return true;
  });
  return {
    runs: drawn.flatMap((run) => readRun(run, ['waiting']) ?? []),
    undrawn: relevant.length - drawn.length,
  };
}

/** A run's earlier attempts may lie beside it, in other jobs' folders. */
function placeUnder(dir: string): { place: RecordPlace; ownFolders: Set<string> } {
  const hasJournal = (folder: string) => journalsIn(folder).length > 0;
  const base = /^(.*)\/\.costep\/./.exec(resolve(dir))?.[1];
  let level = [resolve(dir)];
  const usual = level.some(hasJournal) ? undefined : recordPlaceOf(undefined, dir);
  if (usual?.folders.length) return { place: usual, ownFolders: new Set(usual.folders) };
  if (!usual && base === undefined) return { place: recordPlaceOf(dir), ownFolders: new Set(level) };
  for (let depth = 0; depth < 2 && !level.some(hasJournal); depth++) level = level.flatMap(foldersIn);
  const own = newestFirst(level.filter(hasJournal));
  const beside = base === undefined ? [] : runFoldersIn(base || '/');
  const at = beside.indexOf(own[0] ?? '');
  return { place: { folders: at < 0 ? own : beside.slice(at) }, ownFolders: new Set(own) };
}
