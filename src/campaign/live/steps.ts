import { basename, dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { groupBy } from '../../base/lists.ts';
import { now } from '../../base/timers.ts';
import type { Outcome } from '../../record/entries.ts';
import { foldersIn } from '../../record/folders.ts';
import { readRun } from '../../record/journal-file.ts';
import type { RecordedAttempt, RunRecord } from '../../record/read.ts';
import { CampaignRecords, recordPlaceOf, UNUSED_LINES } from '../records.ts';
import type { StepResult } from '../results.ts';
import type { RunHeading } from '../summary.ts';
import { type CampaignView, viewOfRun } from '../view.ts';
import { livenessOfRuns, warnIfUnknown } from './runs.ts';

export type FoundRun = RunRecord | RunHeading;

/** A step as `cancel` and `logs` see it. */
export interface FoundStep {
  /** What a request to its run calls it: its index in the run's record, or its key where that lists only some steps. */
  id: number | string;
  name: string;
  /** Absent until it has ended for good. */
  outcome?: Outcome;
  leftOut?: boolean;
  /** The live runs that have it or may take it. None once it has ended. */
  runs: FoundRun[];
  /** The one whose output counts, in whichever run. */
  lastAttempt(): Promise<RecordedAttempt | undefined>;
}

/** The steps of one run. Where it shares them, each is as far as any run has got with it. */
export interface RunSteps {
  run: FoundRun;
  steps: FoundStep[];
}

const LEAST_PAUSE_SECONDS = 0.2;
const NO_RUNS: FoundRun[] = [];

/** Runs that share one list of steps come once. */
export async function* stepsOfRuns(
  runs: Iterable<FoundRun> | AsyncIterable<FoundRun>,
): AsyncGenerator<RunSteps> {
  const lists = new Set<string>();
  for await (const run of runs) {
    const list = run.shares ? `${run.list} ${rootOf(run)}` : run.id;
    if (!lists.has(list)) yield await stepsOf(run, 'steps' in run ? run : undefined);
    lists.add(list);
  }
}

/** These steps again and again, until no live run has any of them. */
export async function* watchSteps(run: FoundRun, steps: FoundStep[]): AsyncGenerator<FoundStep[]> {
  for (let current = steps; current.some(isPending); ) {
    const from = now();
    const byId = new Map((await stepsOf(run)).steps.map((step) => [step.id, step]));
    current = current.map((step) => byId.get(step.id) ?? { ...step, runs: NO_RUNS });
    yield current;
    // Long records are read less often. Time spent waiting for Slurm is no work.
    if (current.some(isPending))
      await sleep(1000 * Math.min(10, Math.max(LEAST_PAUSE_SECONDS, 5 * (now() - from))));
  }
}

export function isPending({ runs }: FoundStep): boolean {
  return runs.length > 0;
}

/** Whether the run's own record does not tell how far its steps have got. */
export function needsCampaign({ shares, partial }: FoundRun): boolean {
  return Boolean(shares || partial);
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

async function stepsOf(run: FoundRun, known?: RunRecord): Promise<RunSteps> {
  return { run, steps: await (needsCampaign(run) ? stepsInCampaign(run) : stepsInRecord(run, known)) };
}

async function stepsInRecord(run: FoundRun, known?: RunRecord): Promise<FoundStep[]> {
  // Asked first, so that the record of a run that is over has all that it wrote.
  const liveness = await livenessOfRuns([run]);
  warnIfUnknown(liveness.fault);
  const isGone = liveness.of(run) === 'gone';
  const record = (isGone ? undefined : known) ?? readRun(run, UNUSED_LINES);
  const runs = isGone || record?.finishedAt !== undefined ? NO_RUNS : [run];
  const attempts = groupBy(record?.attempts ?? [], ({ step }) => step);
  let campaign: Promise<Map<number | string, FoundStep>> | undefined;
  const earlier = async (key: string) => {
    campaign ??= stepsInCampaign(run).then((steps) => new Map(steps.map((step) => [step.id, step])));
    return (await campaign).get(key)?.lastAttempt();
  };
  return (record?.steps ?? []).map(({ name, key, outcome, kept, leftOut }, id) => ({
    ...{ id, name, outcome, leftOut },
    runs: outcome || leftOut ? NO_RUNS : runs,
    async lastAttempt() {
      const own = attempts.get(id) ?? [];
      return kept || leftOut
        ? earlier(key)
        : (own.findLast(({ begunAt }) => begunAt !== undefined) ?? own.at(-1));
    },
  }));
}

async function stepsInCampaign(run: FoundRun): Promise<FoundStep[]> {
  const view = await campaignOf(run);
  warnIfUnknown(view?.fault);
  const byId = new Map(view?.runs.map((one) => [one.id, one]));
  const takers = (view?.runs ?? []).filter(
    (one) => one.liveness !== 'gone' && (one.id === run.id || (one.shares && one.list === run.list)),
  );
  const runsFor = ({ state, last }: StepResult) => {
    if (state !== 'running' && state !== 'waiting') return NO_RUNS;
    // One that waits and has an attempt is being started, or retried, by that attempt's run.
    const holder = byId.get(last?.run ?? '');
    return holder && holder.liveness !== 'gone' ? [holder] : takers;
  };
  const attemptsByRun = new Map<string, Map<string, RecordedAttempt>>();
  const attemptOf = ({ last }: StepResult) => {
    const holder = byId.get(last?.run ?? '');
    if (!last || !holder) return undefined;
    if (!attemptsByRun.has(holder.id)) {
      const { attempts = [], interrupted = [] } = readRun(holder, UNUSED_LINES) ?? {};
      attemptsByRun.set(holder.id, new Map([...interrupted, ...attempts].map((one) => [one.claim, one])));
    }
    return attemptsByRun.get(holder.id)?.get(last.claim);
  };
  return (view?.results ?? []).map((result) => ({
    id: result.key,
    name: result.name,
    // What a killed run left open is no end.
    outcome: result.outcome?.cause?.kind === 'unrecorded' ? undefined : result.outcome,
    runs: runsFor(result),
    lastAttempt: async () => attemptOf(result),
  }));
}

/** A run's own folder is ROOT/JOB/TIME-ID. Any other is a `--run-dir`, which has the whole campaign. */
function rootOf({ id, folder = '' }: FoundRun): string {
  return basename(folder).endsWith(`-${id}`) ? dirname(dirname(folder)) : folder;
}
