import { Refusal } from '../base/errors.ts';
import { sayIfSlow } from '../base/voice.ts';
import { count, listed, shown } from '../base/words.ts';
import type { StepResult } from '../campaign/results.ts';
import { readRun } from '../record/journal-file.ts';
import { type LiveRanks, readLiveRanks } from './live-ranks.ts';
import { findSteps } from './names.ts';
import type { RunSearch } from './search.ts';

/** All that `costep show` tells of a step. */
export interface StepDetail {
  step: StepResult;
  /** Only while it runs. */
  live?: LiveRanks;
}

export async function readStepDetail(
  name: string,
  search: RunSearch,
  withStacks: boolean,
): Promise<StepDetail> {
  const { steps, runs } = await findSteps(name, search);
  const [step] = steps;
  if (!step || steps.length > 1)
    throw new Refusal(
      `${shown(name)} matches ${count(steps.length, 'step')}. Name one: ${listed(
        steps.map((one) => one.name),
        10,
        'or',
      )}.`,
    );
  const holder = step.state === 'running' ? runs.find(({ id }) => id === step.last?.run) : undefined;
  const run = holder && readRun(holder);
  const attempt = run?.attempts.find(({ claim }) => claim === step.last?.claim);
  const live =
    run &&
    attempt &&
    (await sayIfSlow(
      "waiting for the step's nodes to answer",
      readLiveRanks(run, attempt, withStacks),
      10_000,
    ));
  return { step, live };
}
