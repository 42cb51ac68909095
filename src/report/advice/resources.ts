import { maxOf, minOf, present, sum } from '../../base/lists.ts';
import { duration, percent, size } from '../../base/words.ts';
import type { LastAttempt } from '../../campaign/results.ts';
import { PROCESS_MIB } from '../../placement/gpu-slices.ts';

/** What some steps used of what they asked for. */
export interface Advice {
  /** The written step. It is absent where the advice is about a job. */
  step?: string;
  text: string;
  /** The options to give next time. There are none where the request fits. */
  try: string[];
}

/** The attempt of a step that succeeded. */
export interface Measured {
  last: LastAttempt;
  seconds: number;
  /** With the attempts whose saved work it continued. */
  totalSeconds: number;
  isRetry: boolean;
}

/** One resource of one written step, in words. */
export interface ResourceUse {
  asked?: string;
  used: string;
  /** What to ask for instead. It suits the hungriest of the steps. */
  option?: string;
}

/** The steps that have some figure, if there are enough of them to speak for all of their kind. */
export type Sample = (has: (step: Measured) => unknown) => Measured[] | undefined;

/** A shorter step says more about its start-up than about its work. */
export const LEAST_SECONDS = 3;
/** A smaller saving is not worth a change. */
const WORTHWHILE = 2 / 3;
/** A rank that keeps 1.1 CPUs busy has one thread that works, and some that help. */
const CPU_SLACK = 0.15;
const MEMORY_MARGIN = 1.2;
const NEARLY_FULL = 0.9;
const TIME_MARGIN = 2;
const LEAST_MIB = 100;
/** Slurm samples memory as a step starts, and by default every 30 s. The first sample sees only a few MiB. */
const FIRST_SAMPLE = { mebibytes: 32, untilSeconds: 60 };
/** Above this, a second step on the GPU would mostly slow the first. */
const BUSY_GPU = 0.7;
/** sacct does not tell a GPU's size. Few that a cluster has are smaller. */
const SMALL_GPU_MIB = 16 * 1024;

export function cpuUse(sample: Sample): (ResourceUse & { cpusPerRank?: number }) | undefined {
  const steps = sample(
    ({ last, seconds }) => seconds >= LEAST_SECONDS && last.cpuSeconds !== undefined && last.cpus > 0,
  );
  if (!steps) return undefined;
  const asked = spreadOf(steps, ({ last }) => last.cpus / last.ranks);
  const busiest = maxOf(steps, ({ last, seconds }) => (last.cpuSeconds ?? 0) / (seconds * last.ranks));
  const mean =
    sum(steps, ({ last }) => last.cpuSeconds ?? 0) / sum(steps, (one) => one.seconds * one.last.ranks);
  const needed = Math.max(1, Math.ceil(busiest - CPU_SLACK));
  // A step that is not bound to its CPUs can use more than it has, at its neighbours' cost.
  const isBetter = needed <= asked.least * WORTHWHILE || busiest > asked.most + 0.5;
  const peak = busiest - mean >= 0.5 ? ` (${busiest.toFixed(1)} in its busiest step)` : '';
  return {
    asked: `${describe(asked, String)} CPU${asked.most > 1 ? 's' : ''}${per('rank', steps)}`,
    used: mean.toFixed(1) + peak,
    ...(isBetter && { option: `-c${needed}`, cpusPerRank: needed }),
  };
}

/** `cpusPerRank` is what is advised for the CPUs, which changes what `--mem-per-cpu` comes to. */
export function memoryUse(sample: Sample, cpusPerRank?: number): ResourceUse | undefined {
  const steps = sample(
    ({ last: { maxRssMiB }, seconds }) =>
      maxRssMiB !== undefined &&
      (maxRssMiB >= FIRST_SAMPLE.mebibytes || seconds >= FIRST_SAMPLE.untilSeconds),
  );
  if (!steps) return undefined;
  const ofRank = ({ last }: Measured) => last.maxRssMiB ?? 0;
  if (steps.every(({ last }) => last.asked?.memoryPerNode)) {
    const asked = spreadOf(steps, ({ last }) => last.asked?.memoryPerNode ?? 0);
    const peak = maxOf(steps, (step) => ofRank(step) * step.last.mostRanksOnNode);
    return {
      asked: describe(asked, roughSize) + per('node', steps),
      used: `at most ${roughSize(peak)}`,
      option: memoryOption('--mem', peak, asked),
    };
  }
  if (steps.every(({ last }) => last.asked?.memoryPerCpu)) {
    const asked = spreadOf(steps, ({ last }) => last.asked?.memoryPerCpu ?? 0);
    const peakWith = (cpus?: number) =>
      maxOf(steps, (step) => ofRank(step) / (cpus ?? step.last.cpus / step.last.ranks));
    return {
      asked: `${describe(asked, roughSize)} a CPU`,
      used: `at most ${roughSize(peakWith())}`,
      option: memoryOption('--mem-per-cpu', peakWith(cpusPerRank), asked),
    };
  }
  return { used: `at most ${roughSize(maxOf(steps, ofRank))} of memory${per('rank', steps)}` };
}

function memoryOption(flag: string, peak: number, asked: Spread): string | undefined {
  if (asked.hasGrown) return `${flag}=${size(asked.most)}`;
  const ample = Math.max(LEAST_MIB, peak * MEMORY_MARGIN);
  const needed = ample > 10_000 ? roundedUp(ample / 1024) * 1024 : roundedUp(ample);
  const isBetter = needed <= asked.least * WORTHWHILE || peak > asked.most * NEARLY_FULL;
  return isBetter ? `${flag}=${size(needed)}` : undefined;
}

/** "kept its GPU 30% busy and used 1.4G", with "--gpu-mem 2G" and "--mps". */
export function gpuUse(sample: Sample): { facts: string; options: string[] } | undefined {
  const steps = sample(({ last }) => last.maxGpuMiB !== undefined && last.gpuUtilization !== undefined);
  if (!steps) return undefined;
  const busySeconds = sum(steps, ({ last, seconds }) => (last.gpuUtilization ?? 0) * seconds);
  const busy = busySeconds / sum(steps, ({ seconds }) => seconds);
  const peakMiB = maxOf(steps, ({ last }) => last.maxGpuMiB ?? 0);
  const facts = `kept its GPU ${percent(busy)} busy and used ${roughSize(peakMiB)}`;
  return { facts, options: gpuOptions(steps, busy, peakMiB) };
}

function gpuOptions(steps: Measured[], busy: number, peakMiB: number): string[] {
  const neededMiB = Math.ceil((peakMiB * MEMORY_MARGIN) / 1024) * 1024;
  const claimedMiB = minOf(steps, ({ last }) => last.asked?.gpuMiB ?? Infinity);
  const sizeMiB = minOf(steps, ({ last }) => last.gpuSizeMiB ?? SMALL_GPU_MIB);
  const memory = `--gpu-mem ${size(neededMiB)}`;
  if (peakMiB > claimedMiB) return [memory];
  const fitsTwice = 2 * (neededMiB + PROCESS_MIB) <= sizeMiB;
  // The ranks of one step wait for each other, so they gain little from GPUs that others use.
  if (steps.length < 2 || !fitsTwice || busy >= BUSY_GPU || steps.some(({ last }) => last.gpus > 1))
    return [];
  const hasMps = steps.every(({ last }) => last.asked?.mps);
  return present([2 * neededMiB <= claimedMiB && memory, !hasMps && '--mps']);
}

export function timeUse(sample: Sample): ResourceUse | undefined {
  const steps = sample(({ last }) => last.asked?.timeLimit);
  if (!steps) return undefined;
  const asked = spreadOf(steps, ({ last }) => last.asked?.timeLimit ?? 0);
  const longest = maxOf(steps, ({ totalSeconds }) => totalSeconds);
  const needed = 60 * ampleMinutes(longest);
  const isBetter = asked.hasGrown || needed <= asked.least * WORTHWHILE || longest > asked.most * NEARLY_FULL;
  return {
    asked: describe(asked, duration),
    used: `at most ${duration(longest)}`,
    option: isBetter ? `-t ${duration(needed)}` : undefined,
  };
}

/** A time limit for work that has taken this long. */
export function ampleMinutes(seconds: number): number {
  return roundedUp((seconds * TIME_MARGIN) / 60);
}

interface Spread {
  least: number;
  most: number;
  /** Only retries had more than the least, which `--retry-growth` gave them. */
  hasGrown: boolean;
}

function spreadOf(steps: Measured[], value: (step: Measured) => number): Spread {
  const [least, most] = [minOf(steps, value), maxOf(steps, value)];
  const hasGrown = most > least && steps.every((step) => step.isRetry || value(step) === least);
  return { least, most, hasGrown };
}

/** " a rank", where the steps have several. */
function per(unit: 'rank' | 'node', steps: Measured[]): string {
  return steps.some(({ last }) => last.ranks > 1) ? ` a ${unit}` : '';
}

function describe({ least, most }: Spread, show: (value: number) => string): string {
  return least === most ? show(most) : `${show(least)} to ${show(most)}`;
}

/** To a whole number with two significant digits. */
function roundedUp(value: number): number {
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(value)) - 1);
  return Math.ceil(value / unit) * unit;
}

function roughSize(mebibytes: number): string {
  return mebibytes < 1024 ? size(mebibytes) : `${Number((mebibytes / 1024).toFixed(1))}G`;
}
