import { groupBy, maxOf, sum } from '../../base/lists.ts';
import { hasGoneWrong, isDone, type StepResult } from '../../campaign/results.ts';

/** `skipped` steps were cancelled, or come after one that did not succeed. `left` ones have yet to start, or to start again. */
export type Stage = 'done' | 'running' | 'failed' | 'skipped' | 'left';
export type Counts = Record<Stage | 'total', number>;

/** The steps that one written step has become. */
export interface Progress extends Counts {
  name: string;
  /** The mean time of those that are done. */
  secondsEach?: number;
}

export interface TimeLeft {
  seconds: number;
  /** The written steps that it leaves out, since too few of theirs have ended. */
  untimed: string[];
}

/** Fewer steps than this say too little about the rest. */
const LEAST_SAMPLES = 3;
/** The part of the remaining steps that may be without a time. One always may, such as a last step that gathers. */
const MOST_UNTIMED = 0.05;

export function stageOf(result: StepResult): Stage {
  if (isDone(result)) return 'done';
  if (result.state === 'running') return 'running';
  if (hasGoneWrong(result)) return 'failed';
  return result.state === 'skipped' || result.outcome?.cause?.kind === 'cancelled' ? 'skipped' : 'left';
}

export function countsOf(results: readonly StepResult[]): Counts {
  const counts = { total: results.length, done: 0, running: 0, failed: 0, skipped: 0, left: 0 };
  for (const result of results) counts[stageOf(result)]++;
  return counts;
}

export function progressOf(results: readonly StepResult[]): Progress[] {
  return [...byWrittenStep(results)].map(([name, own]) => {
    const samples = samplesOf(own);
    return { name, ...countsOf(own), secondsEach: samples.length > 0 ? mean(samples, 'seconds') : undefined };
  });
}

/**
 * The CPU time that the remaining steps will take, by the mean of their kind, over the CPUs that are in use now.
 * It is never less than the longest single step still needs. Nothing where there is too little to go by.
 */
export function timeLeft(results: readonly StepResult[], at: number): TimeLeft | undefined {
  const kinds = [...byWrittenStep(results)]
    .map(([name, own]) => remainingOf(name, own, at))
    .filter(({ steps }) => steps > 0);
  const [timed, untimed] = [kinds.filter(({ isTimed }) => isTimed), kinds.filter(({ isTimed }) => !isTimed)];
  const cpus = sum(timed, (kind) => kind.cpusInUse);
  const mayLack = Math.max(1, MOST_UNTIMED * sum(kinds, ({ steps }) => steps));
  if (cpus === 0 || sum(untimed, ({ steps }) => steps) > mayLack) return undefined;
  const seconds = Math.max(
    sum(timed, ({ cpuSeconds }) => cpuSeconds) / cpus,
    maxOf(timed, ({ longest }) => longest),
  );
  return { seconds, untimed: untimed.map(({ name }) => name) };
}

function remainingOf(name: string, own: StepResult[], at: number) {
  const samples = samplesOf(own);
  const [each, slowest] = [mean(samples, 'seconds'), maxOf(samples, ({ seconds }) => seconds)];
  const left = own.filter((result) => stageOf(result) === 'left').length;
  const running = own
    .filter((result) => stageOf(result) === 'running')
    .map(({ last }) => ({
      cpus: last?.cpus ?? 1,
      seconds: at - (last?.start ?? at) + (last?.earlierSeconds ?? 0),
    }));
  // The first to end are the shortest. Where most that run are far past them, their mean is no guide.
  const overdue = running.filter(({ seconds }) => seconds > 2 * slowest + 10).length;
  const rest = ({ seconds }: { seconds: number }) => Math.max(each - seconds, each / 10);
  return {
    name,
    steps: left + running.length,
    isTimed: samples.length >= LEAST_SAMPLES && overdue <= running.length / 2,
    cpusInUse: sum(running, ({ cpus }) => cpus),
    cpuSeconds: left * mean(samples, 'cpuSeconds') + sum(running, (step) => rest(step) * step.cpus),
    longest: left > 0 ? each : maxOf(running, rest),
  };
}

function byWrittenStep(results: readonly StepResult[]): Map<string, StepResult[]> {
  return groupBy(results, ({ written }) => written);
}

function samplesOf(results: StepResult[]): { seconds: number; cpuSeconds: number }[] {
  return results.filter(isDone).flatMap(({ last }) => {
    if (last?.start === undefined || last.end === undefined) return [];
    const seconds = Math.max(0, last.end - last.start) + (last.earlierSeconds ?? 0);
    return [{ seconds, cpuSeconds: seconds * last.cpus }];
  });
}

function mean<K extends string>(samples: Record<K, number>[], key: K): number {
  return sum(samples, (sample) => sample[key]) / samples.length;
}
