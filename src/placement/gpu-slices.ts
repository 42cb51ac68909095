import type { Gpu } from '../allocation/allocation.ts';
import { minOf, sum } from '../base/lists.ts';
import type { Shape, Share } from './shape.ts';

/** What holding a whole GPU counts for, and the size of one that has not been measured: more than any has. */
export const WHOLE_GPU_MIB = 2 ** 40;

/** What a process takes of a GPU's memory beside what it allocates. On an H100 that is 518 MiB. */
export const PROCESS_MIB = 600;

/** A GPU that ranks may share, as it is now. */
export interface SliceOffer {
  gpu: Gpu;
  /** What may still be claimed of its memory. */
  freeMiB: number;
  /** The ranks that have a slice of it. */
  sharers: number;
  /** Some step holds it whole. */
  isHeld: boolean;
}

/** The memory that one rank claims on this GPU. A rank that was dealt it claims none. */
export function sliceMiB({ gpuMiB, gpuPart }: Pick<Shape, 'gpuMiB' | 'gpuPart'>, gpu: Gpu): number {
  const { usableMiB = WHOLE_GPU_MIB } = gpu.memory ?? {};
  if (gpuPart) return Math.floor(gpuPart * usableMiB);
  return gpuMiB && Math.max(gpuMiB, Math.min(gpuMiB + PROCESS_MIB, usableMiB));
}

/** How many ranks of a shape these GPUs have room for. */
export function sliceRoom(offers: readonly SliceOffer[], shape: Shape): number {
  return sum(offers, (offer) => roomOn(offer, shape));
}

/** Gives each rank in turn the GPU with the most free memory, or where it claims none, with the fewest users. */
export function chooseSlices(
  offers: readonly SliceOffer[],
  shape: Shape,
  ranks: number,
): Pick<Share, 'gpus' | 'gpuMiB'> {
  const left = offers.map((offer) => ({ ...offer, room: roomOn(offer, shape) }));
  const isTaken = ({ isHeld, gpu }: SliceOffer) => Number(isHeld || gpu.heldBy !== undefined);
  const better = (a: SliceOffer, b: SliceOffer) =>
    shape.isDealt ? isTaken(a) - isTaken(b) || a.sharers - b.sharers : b.freeMiB - a.freeMiB;
  const chosen = Array.from({ length: ranks }, () => {
    const best = left.filter(({ room }) => room > 0).reduce((a, b) => (better(a, b) > 0 ? b : a));
    best.room--;
    best.sharers++;
    best.freeMiB -= sliceMiB(shape, best.gpu);
    return best.gpu;
  });
  const isWhole = chosen.some((gpu) => takesOneProcess(gpu, shape));
  return {
    gpus: chosen.map(({ id }) => id),
    gpuMiB: isWhole ? undefined : minOf(chosen, (gpu) => sliceMiB(shape, gpu)),
  };
}

function roomOn({ gpu, freeMiB, sharers, isHeld }: SliceOffer, shape: Shape): number {
  const { mostSharers, needsDistinctGpus } = shape;
  const need = sliceMiB(shape, gpu);
  const byMemory = need ? Math.floor(freeMiB / need) : Infinity;
  const limit = takesOneProcess(gpu, shape) ? 1 : mostSharers;
  // A dealt rank may not need a GPU at all, so with no limit it never waits for one.
  const bySharers = limit === undefined ? Infinity : limit - (isHeld ? limit : sharers);
  return Math.max(0, Math.min(byMemory, bySharers, needsDistinctGpus ? 1 : Infinity));
}

function takesOneProcess({ isExclusive, hasMps }: Gpu, { mps }: Shape): boolean {
  return Boolean(isExclusive) && !(mps && hasMps);
}
