import type { GpuShortage } from '../engine/causes.ts';
import type { Ending } from '../engine/ports.ts';
import type { RunSpec } from '../launchers/launcher.ts';
import { PROCESS_MIB } from '../placement/gpu-slices.ts';
import { sharesGpu } from '../placement/shape.ts';
import type { GpuTally } from './tally.ts';

/** JAX's and TensorFlow's words. JAX says them at the share that costep has told it, however much is free. */
const OF_XLA =
  /RESOURCE_EXHAUSTED.*(while trying|Failed) to allocate|OOM when allocating.*GPU|\(GPU_\d+_bfc\) ran out of memory/;
/** As CUDA, HIP, their libraries, PyTorch and CuPy say it. Running out of the node's own memory reads differently. */
const OF_CUDA =
  /\b(cuda|hip|gpu).{0,80}out.?of.?memory|out.?of.?memory.{0,80}\b(cuda|hip|gpu)|ErrorMemoryAllocation|_STATUS_ALLOC_FAILED/i;

export function ranOutOfGpuMemory({ step }: RunSpec, { cause, lastLines }: Ending): boolean {
  const saysSo = (line: string) => OF_XLA.test(line) || OF_CUDA.test(line);
  return cause.kind === 'exited' && sharesGpu(step.shape) && lastLines.some(saysSo);
}

/** Whose doing it was. Under MPS a step has a limit, so it is the step's own unless a neighbour had none. */
export function gpuShortageOf(tally: GpuTally, { lastLines }: Ending): GpuShortage {
  const { spec, neighbours, mostNeighbours, hasMetStrangers } = tally;
  const [share] = spec.placement.shares;
  const usableMiB = spec.nodeSet.node(share?.host ?? '')?.gpus.find(({ id }) => id === share?.gpus[0])
    ?.memory?.usableMiB;
  const [greedy] = [...neighbours].flatMap(excessOf).sort((a, b) => b.usedMiB - a.usedMiB);
  const isLimited = Boolean(spec.watched.mps && share?.gpuMiB);
  const hadCompany = mostNeighbours > 0 || hasMetStrangers;
  const wasToldShare = Boolean(share?.gpuMiB) && lastLines.some((line) => OF_XLA.test(line));
  return {
    isExcused: isLimited ? greedy !== undefined : hadCompany || wasToldShare,
    greedy,
    sharers: mostNeighbours + 1,
    part: share?.gpuMiB && usableMiB ? share.gpuMiB / usableMiB : undefined,
  };
}

function excessOf({ spec: { step, placement }, peakMiB }: GpuTally): NonNullable<GpuShortage['greedy']>[] {
  const heldMiB = placement.shares[0]?.gpuMiB;
  return heldMiB && peakMiB > heldMiB + PROCESS_MIB
    ? [{ name: step.name, claimedMiB: step.shape.gpuMiB || heldMiB, usedMiB: peakMiB }]
    : [];
}
