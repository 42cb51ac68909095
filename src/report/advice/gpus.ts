import { groupBy, maxOf, minOf, sum } from '../../base/lists.ts';
import { count } from '../../base/words.ts';
import type { StepResult } from '../../campaign/results.ts';
import type { Advice } from './advice.ts';

interface Holding {
  start: number;
  end: number;
  gpus: number;
}

/** Below this part of the GPUs' time, the gaps between steps are worth a line. */
const MOSTLY_HELD = 0.7;

/**
 * How many of a job's GPUs its steps held. It is said of the job that ran most of them: one that only finishes a
 * campaign's last steps is idle for good reason.
 */
export function idleGpus(results: readonly StepResult[], leastSeconds: number): Advice[] {
  const byJob = groupBy(
    results.filter(({ last }) => last?.job && last.jobGpus),
    ({ last }) => last?.job,
  );
  const [[job, steps] = [undefined, []]] = [...byJob].sort(([, a], [, b]) => b.length - a.length);
  // Of a step that was retried only the last attempt is known here, and one that has yet to end may hold more.
  const isComplete = steps.every(({ attempts }) => attempts === 1) && results.every(hasHadItsTurn);
  const held = steps.flatMap(({ last: { start, end, gpus = 0 } = {} }): Holding[] =>
    start !== undefined && end !== undefined ? [{ start, end, gpus }] : [],
  );
  const seconds = maxOf(held, ({ end }) => end) - minOf(held, ({ start }) => start);
  if (!isComplete || seconds < leastSeconds) return [];

  const owned = steps[0]?.last?.jobGpus ?? 0;
  const peak = mostAtOnce(held);
  const mean = sum(held, ({ start, end, gpus }) => gpus * (end - start)) / seconds;
  if (peak >= owned && mean >= owned * MOSTLY_HELD) return [];
  const facts = `job ${job} had ${count(owned, 'GPU')}, and these steps held`;
  if (peak === 0)
    return [{ text: `${facts} none: give them --gpus-per-task, or ask sbatch for none`, try: [] }];
  const repair = peak < owned ? `ask sbatch for ${peak}` : 'a job with fewer would leave less idle';
  return [
    {
      text: `${facts} ${mean.toFixed(1)} on average and at most ${Math.min(peak, owned)}: ${repair}`,
      try: [],
    },
  ];
}

function hasHadItsTurn({ state }: StepResult): boolean {
  return state !== 'running' && state !== 'waiting' && state !== 'not-started' && state !== 'skipped';
}

function mostAtOnce(held: Holding[]): number {
  const changes = held.flatMap(({ start, end, gpus }) => [
    { at: start, by: gpus },
    { at: end, by: -gpus },
  ]);
  let [level, peak] = [0, 0];
  for (const { by } of changes.sort((a, b) => a.at - b.at || a.by - b.by)) {
    level += by;
    peak = Math.max(peak, level);
  }
  return peak;
}
