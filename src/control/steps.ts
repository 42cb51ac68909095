// How `status`, `cancel`, `logs` and `show` learn of a run's steps. Their states are those that `report` shows.
import { basename, dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../base/timers.ts';
import type { RunSummary } from '../campaign/attempts.ts';
import { CampaignRecords, recordPlaceOf, UNUSED_LINES } from '../campaign/records.ts';
import type { StepResult } from '../campaign/results.ts';
import { type CampaignView, viewOfRecords, viewOfRun } from '../campaign/view.ts';
import { foldersIn } from '../record/folders.ts';
import { readRun } from '../record/journal-file.ts';
import { warnIfUnknown } from '../record/liveness.ts';
import type { RunRecord } from '../record/read.ts';

export type FoundRun = RunRecord | RunSummary;

/** Steps of one run. Where it shares them, each is as far as any run has got with it. */
export interface RunSteps {
  run: FoundRun;
  steps: StepResult[];
  /** The runs that have worked on them. */
  runs: RunSummary[];
}

const LEAST_PAUSE_SECONDS = 0.2;

/** Runs that share one list of steps come once. */
export async function* stepsOfRuns(
  runs: Iterable<FoundRun> | AsyncIterable<FoundRun>,
): AsyncGenerator<RunSteps> {
  const lists = new Set<string>();
  for await (const run of runs) {
    const list = run.shares ? `${run.list} ${rootOf(run)}` : run.id;
    if (!lists.has(list)) yield await readSteps(run, 'steps' in run ? run : undefined);
    lists.add(list);
  }
}

/** These steps again and again, until no live run has any of them. */
export async function* watchSteps({ run, steps }: RunSteps): AsyncGenerator<RunSteps> {
  const keys = new Set(steps.map(({ key }) => key));
  const read = async () => {
    const all = await readSteps(run);
    return { ...all, steps: all.steps.filter(({ key }) => keys.has(key)) };
  };
  for (let isOver = !steps.some(isPending); !isOver; ) {
    const from = now();
    const current = await read();
    isOver = !current.steps.some(isPending);
    // A run may have written its last lines between the reading of its record and the look at its process.
    yield isOver && !current.steps.every(hasRecordedEnd) ? await read() : current;
    // Long records are read less often.
    if (!isOver) await sleep(1000 * Math.min(10, Math.max(LEAST_PAUSE_SECONDS, 5 * (now() - from))));
  }
}

export function mayGoOn({ liveness }: RunSummary): boolean {
  return liveness !== 'gone';
}

/** A live run has the step, or will take it. */
export function isPending({ state }: StepResult): boolean {
  return state === 'running' || state === 'waiting';
}

/** A waiting step whose attempt has not ended is being started, and so is no longer queued. */
export function isQueued({ state, last }: StepResult): boolean {
  return state === 'waiting' && (!last || last.outcome !== undefined);
}

/** False for a step that a killed run left open, although that shows as stopped. */
export function hasRecordedEnd({ outcome }: StepResult): boolean {
  return outcome !== undefined && outcome.cause?.kind !== 'unrecorded';
}

/** The campaign as this run sees it. */
export async function campaignOf(run: FoundRun): Promise<CampaignView | undefined> {
  const root = rootOf(run);
  const place =
    root === run.folder ? recordPlaceOf(root) : { folders: foldersIn(root).flatMap(foldersIn), home: root };
  const records = await CampaignRecords.read(place);
  const summary = records.run(run.id);
  return summary && viewOfRun(records, summary);
}

/** A run that does all its steps itself is read alone, so that a later run's attempts do not hide its own. */
async function readSteps(run: FoundRun, known?: RunRecord): Promise<RunSteps> {
  const record = run.shares || run.partial ? undefined : (known ?? readRun(run, UNUSED_LINES));
  const isAlone = record && !record.steps.some(({ kept, leftOut }) => kept || leftOut);
  const view = await (isAlone ? viewOfRecords([record]) : campaignOf(run));
  warnIfUnknown(view?.fault);
  return { run, steps: view?.results ?? [], runs: view?.runs ?? [] };
}

/** A run's own folder is ROOT/JOB/TIME-ID. Any other is a `--run-dir`, which has the whole campaign. */
function rootOf({ id, folder = '' }: FoundRun): string {
  return basename(folder).endsWith(`-${id}`) ? dirname(dirname(folder)) : folder;
}
