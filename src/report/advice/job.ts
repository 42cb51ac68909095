import { expandHosts } from '../../base/hostlist.ts';
import { groupBy, maxOf, minOf, present, sum } from '../../base/lists.ts';
import { loadOf } from '../../base/load.ts';
import { count, duration, listed } from '../../base/words.ts';
import { hasGoneWrong, isDone, type LastAttempt, type StepResult } from '../../campaign/results.ts';
import type { JobSize } from '../../record/entries.ts';
import { heldCpuSecondsOf, secondsOf } from '../step-facts.ts';
import { type Advice, ampleMinutes } from './resources.ts';

type Timed = LastAttempt & { start: number; end: number };

/**
 * What to ask sbatch for next: the size that the busiest job's steps kept in use, and the time that all the steps
 * would take at that size. A job that only finishes a campaign's last steps is idle for good reason.
 */
export function nextJob(results: readonly StepResult[]): Advice[] {
  const timed = results.flatMap(({ last }) => (last?.job && isTimed(last) ? last : []));
  const jobs = [...groupBy(timed, ({ job }) => job).values()].sort((a, b) => heldBy(b) - heldBy(a));
  const [steps] = jobs;
  const had = steps?.[0]?.jobSize;
  if (!steps || !had || results.some(({ state }) => state === 'running' || state === 'waiting')) return [];
  if (!results.some(isDone) || timed.some(({ isDriver }) => isDriver)) return [];

  const [cpus, gpus] = [mostAtOnce(steps, 'cpus'), mostAtOnce(steps, 'gpus')];
  const held = { cpus: Math.min(cpus, had.cpus), gpus: had.gpus && Math.min(gpus, had.gpus) };
  const facts = `job ${steps[0]?.job} had ${describeSize(had)}, and these steps held at most ${describeSize(held)} for ${duration(spanOf(steps))}`;
  const left = results.filter(
    (result) => !result.isSupport && !isDone(result) && !hasGoneWrong(result) && result.state !== 'skipped',
  );
  const seconds = left.length > 0 ? secondsFor(left, results, cpus) : secondsForAll(jobs, results, cpus);
  const options = sizeOptions(steps, had, cpus, gpus);
  if (seconds) options.push(`-t ${clock(ampleMinutes(seconds))}`);
  const purpose = left.length > 0 ? `For the ${count(left.length, 'step')} left` : 'Next time';
  return [{ text: `${facts}. ${purpose}, try: sbatch ${options.join(' ')}`, try: options }];
}

/** A step's default CPUs and GPUs are those of one of the job's tasks, so the tasks keep the size of the smallest rank. */
function sizeOptions(steps: Timed[], had: JobSize, cpus: number, gpus: number): string[] {
  const holders = steps.filter((step) => step.cpus > 0);
  const cpusPerTask = holders.length > 0 ? Math.ceil(minOf(holders, (step) => step.cpus / step.ranks)) : 1;
  const tasks = Math.max(1, Math.ceil(Math.min(cpus, had.cpus) / cpusPerTask));
  const spread = steps.filter(({ ranks, mostRanksOnNode }) => ranks > mostRanksOnNode);
  const nodesFor = (held: number, owned?: number) => (owned ? Math.ceil((held * had.nodes) / owned) : 1);
  const widest = maxOf(new Set(spread.map((step) => step.nodes)), (hosts) => expandHosts(hosts).length);
  const nodes = Math.max(1, nodesFor(cpus, had.cpus), nodesFor(gpus, had.gpus), widest);
  return present([
    `-N${Math.min(nodes, had.nodes)}`,
    `-n${tasks}`,
    cpusPerTask > 1 && `-c${cpusPerTask}`,
    gpus > 0 && `--gpus=${Math.min(gpus, had.gpus ?? gpus)}`,
  ]);
}

function secondsForAll(jobs: Timed[][], all: readonly StepResult[], cpus: number): number {
  const held = sum(jobs, (job) => spanOf(job) * mostAtOnce(job, 'cpus'));
  return Math.max(longestOf(all), held / (cpus || 1));
}

/** The time that the steps left will take. It is known only if each of their written steps has had a success. */
function secondsFor(left: StepResult[], all: readonly StepResult[], cpus: number): number | undefined {
  const done = groupBy(all.filter(isDone), ({ written }) => written);
  let [held, longest] = [0, 0];
  for (const [written, { length }] of groupBy(left, (step) => step.written)) {
    const alike = done.get(written);
    if (!alike) return undefined;
    held += (length * sum(alike, heldCpuSecondsOf)) / alike.length;
    longest = Math.max(longest, longestOf(alike));
  }
  return Math.max(longest, held / (cpus || 1));
}

function longestOf(steps: readonly StepResult[]): number {
  return maxOf(steps, (step) => secondsOf(step) ?? 0);
}

function describeSize({ nodes, cpus, gpus, seconds }: Partial<JobSize>): string {
  const parts = [
    nodes && count(nodes, 'node'),
    count(cpus ?? 0, 'CPU'),
    gpus !== undefined && count(gpus, 'GPU'),
  ];
  return listed(present([...parts, seconds && duration(seconds)]));
}

/** As sbatch takes it. */
function clock(minutes: number): string {
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, '0')}:00`;
}

function isTimed(last: LastAttempt): last is Timed {
  return last.start !== undefined && last.end !== undefined;
}

function heldBy(steps: Timed[]): number {
  return sum(steps, ({ start, end, cpus }) => cpus * (end - start));
}

function spanOf(steps: Timed[]): number {
  return maxOf(steps, ({ end }) => end) - minOf(steps, ({ start }) => start);
}

function mostAtOnce(steps: Timed[], resource: 'cpus' | 'gpus'): number {
  const held = steps.map(({ start, end, [resource]: amount = 0 }) => ({
    start,
    end: Math.max(end, start + 0.001),
    amount,
  }));
  return maxOf(loadOf(held), ({ amount }) => amount);
}
