import { Refusal } from '../base/errors.ts';
import { existenceCheck } from '../base/fresh-files.ts';
import { now } from '../base/timers.ts';
import { sayIfSlow } from '../base/voice.ts';
import { count, listed, shown } from '../base/words.ts';
import { historyOf, type StepHistory } from '../campaign/history.ts';
import type { StepResult } from '../campaign/results.ts';
import { readRun } from '../record/journal-file.ts';
import { type WaitingStep, withWaits } from './job-status.ts';
import { type LiveRanks, readLiveRanks } from './live-ranks.ts';
import { findSteps } from './names.ts';
import type { RunSearch } from './search.ts';
import { campaignOf, isQueued, mayGoOn, type RunSteps } from './steps.ts';

/** All that `costep show` tells of a step. */
export interface StepDetail extends StepHistory {
  step: StepResult;
  at: number;
  /** An srun or mpirun line, which no run resumes. */
  isLine: boolean;
  goneOutputs: string[];
  /** Only while it is queued. */
  waiting?: WaitingStep;
  /** Only while it runs. */
  live?: LiveRanks;
}

export async function readStepDetail(
  name: string,
  search: RunSearch,
  withStacks: boolean,
): Promise<StepDetail> {
  const found = await findSteps(name, search);
  const [step] = found.steps;
  if (!step || found.steps.length > 1) {
    const all = found.steps.map((one) => one.name);
    const names = listed(all, 10, 'or');
    throw new Refusal(`${shown(name)} matches ${count(found.steps.length, 'step')}. Name one: ${names}.`);
  }
  const history = await readHistory(step, found);
  const exists = existenceCheck();
  // A pattern or a glob is no one file.
  const goneOutputs = history.outputs.filter((path) => !/[%*?[{]/.test(path) && !exists(path));
  const live = step.state === 'running' ? await readRanks(history, found, withStacks) : undefined;
  const holders = isQueued(step) && found.runs.filter(mayGoOn).flatMap((run) => readRun(run) ?? []);
  const [waiting] = holders ? withWaits([step], holders) : [];
  return { ...history, step, isLine: Boolean(found.run.series), goneOutputs, live, waiting, at: now() };
}

async function readRanks({ attempts }: StepHistory, found: RunSteps, withStacks: boolean) {
  // Each job has its own attempt at a service.
  const open = attempts.filter(({ attempt, run }) => !attempt.outcome && attempt.begunAt && mayGoOn(run));
  const current = open.findLast(({ run }) => run.id === found.run.id) ?? open.at(-1);
  // The history is read without the ranks' reports.
  const run = current && readRun(current.run);
  const attempt = run?.attempts.find(({ claim }) => claim === current?.attempt.claim);
  if (!run || !attempt) return undefined;
  return sayIfSlow("waiting for the step's nodes to answer", readLiveRanks(run, attempt, withStacks), 10_000);
}

/** A run that was read alone may have had others before it and after it. A shim line has no past. */
async function readHistory(step: StepResult, { run, runs }: RunSteps): Promise<StepHistory> {
  const campaign = run.series || run.shares || runs.length > 1 ? undefined : await campaignOf(run);
  const whole = campaign?.results.find(({ key }) => key === step.key) ?? step;
  const ofSeries = (campaign?.runs ?? runs).filter(({ series }) => series === run.series);
  return historyOf(whole, ofSeries);
}
