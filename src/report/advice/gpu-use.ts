import { maxOf, minOf, sum } from '../../base/lists.ts';
import { percent, size } from '../../base/words.ts';
import { PROCESS_MIB } from '../../placement/gpu-slices.ts';
import type { Advice, Measured } from './resources.ts';

/** Above this, a second step on the GPU would mostly slow the first. */
const BUSY = 0.7;
const MEMORY_MARGIN = 1.2;
/** sacct does not tell a GPU's size. Few that a cluster has are smaller. */
const SMALL_GPU_MIB = 16 * 1024;

/** "train kept its GPU 30% busy and used 1.4G: try --gpu-mem 2G --mps" */
export function gpuUse(name: string, all: Measured[], isEnough: (steps: Measured[]) => boolean): Advice[] {
  const steps = all.filter(({ last }) => last.maxGpuMiB !== undefined && last.gpuUtilization !== undefined);
  if (!isEnough(steps)) return [];
  const busy =
    sum(steps, ({ last, seconds }) => (last.gpuUtilization ?? 0) * seconds) /
    sum(steps, (one) => one.seconds);
  const peakMiB = maxOf(steps, ({ last }) => last.maxGpuMiB ?? 0);
  const options = optionsFor(steps, busy, peakMiB);
  const used = peakMiB < 1024 ? size(peakMiB) : `${Number((peakMiB / 1024).toFixed(1))}G`;
  const facts = `${name} kept its GPU ${percent(busy)} busy and used ${used}`;
  return [{ text: `${facts}${options.length > 0 ? `: try ${options.join(' ')}` : ''}`, try: options }];
}

function optionsFor(steps: Measured[], busy: number, peakMiB: number): string[] {
  const neededMiB = Math.ceil((peakMiB * MEMORY_MARGIN) / 1024) * 1024;
  const claimedMiB = minOf(steps, ({ last }) => last.asked?.gpuMiB ?? Infinity);
  const sizeMiB = minOf(steps, ({ last }) => last.gpuSizeMiB ?? SMALL_GPU_MIB);
  const memory = `--gpu-mem ${size(neededMiB)}`;
  if (peakMiB > claimedMiB) return [memory];
  const fitsTwice = 2 * (neededMiB + PROCESS_MIB) <= sizeMiB;
  // The ranks of one step wait for each other, so they gain little from GPUs that others use.
  if (steps.length < 2 || !fitsTwice || busy >= BUSY || steps.some(({ last }) => last.gpus > 1)) return [];
  const hasMps = steps.every(({ last }) => last.asked?.mps);
  return [...(2 * neededMiB <= claimedMiB ? [memory] : []), ...(hasMps ? [] : ['--mps'])];
}
