import { groupBy, maxOf, sum } from '../../base/lists.ts';
import { hasGoneWrong, isDone, type StepResult } from '../../campaign/results.ts';
import { heldCpuSecondsOf, secondsOf } from '../step-facts.ts';

/** `skipped` steps were cancelled, or come after one that did not succeed. `left` ones have yet to start, or to start again. */
export type Stage = 'done' | 'running' | 'failed' | 'skipped' | 'left';
export type Counts = Record<Stage | 'total', number>;

/** The steps that one written step has become. */
export interface WrittenCounts extends Counts {
  name: string;
  /** The mean time of those that are done. */
  secondsEach?: number;
}

interface Estimate {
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

export function stageCounts(results: readonly StepResult[]): Counts {
  const counts = { total: results.length, done: 0, running: 0, failed: 0, skipped: 0, left: 0 };
  for (const result of results) counts[stageOf(result)]++;
  return counts;
}

export function progressOf(results: readonly StepResult[]): WrittenCounts[] {
  return [...groupBy(results, ({ written }) => written)].map(([name, own]) => {
    const { samples, each } = paceOf(own);
    return { name, ...stageCounts(own), secondsEach: samples > 0 ? each : undefined };
  });
}

/**
 * The CPU time that the remaining steps will take, by the mean of their kind, over the CPUs that are in use now.
 * It is never less than the longest single step still needs. Nothing where there is too little to go by.
 */
export function timeLeft(results: readonly StepResult[], at: number): Estimate | undefined {
  const kinds = [...groupBy(results, ({ written }) => written)]
    .map(([name, own]) => remainingOf(name, own, at))
    .filter(({ steps }) => steps > 0);
  const [timed, untimed] = [kinds.filter(({ isTimed }) => isTimed), kinds.filter(({ isTimed }) => !isTimed)];
  const cpus = sum(timed, (kind) => kind.cpusInUse);
  const mayLack = Math.max(1, MOST_UNTIMED * sum(kinds, ({ steps }) => steps));
  if (cpus === 0 || sum(untimed, ({ steps }) => steps) > mayLack) return undefined;
  const ifSpread = sum(timed, ({ cpuSeconds }) => cpuSeconds) / cpus;
  const longest = maxOf(timed, (kind) => kind.longest);
  return { seconds: Math.max(ifSpread, longest), untimed: untimed.map(({ name }) => name) };
}

function remainingOf(name: string, own: StepResult[], at: number) {
  const { samples, each, cpuSecondsEach, slowest } = paceOf(own);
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
    isTimed: samples >= LEAST_SAMPLES && overdue <= running.length / 2,
    cpusInUse: sum(running, ({ cpus }) => cpus),
    cpuSeconds: left * cpuSecondsEach + sum(running, (step) => rest(step) * step.cpus),
    longest: left > 0 ? each : maxOf(running, rest),
  };
}

/** By the steps that are done. */
function paceOf(results: StepResult[]) {
  const done = results.filter((result) => isDone(result) && secondsOf(result) !== undefined);
  const seconds = (result: StepResult) => secondsOf(result) ?? 0;
  return {
    samples: done.length,
    each: sum(done, seconds) / done.length,
    cpuSecondsEach: sum(done, heldCpuSecondsOf) / done.length,
    slowest: maxOf(done, seconds),
  };
}
