import type { Shape } from '../placement/shape.ts';
import type { GpuShortage } from './causes.ts';

/** The shape with `factor` times the room on its GPU, or nothing where it has all that there is. */
export function withMoreGpu(shape: Shape, { part, sharers }: GpuShortage, factor: number): Shape | undefined {
  if (part !== undefined)
    return part < 1 ? { ...shape, gpuMiB: 0, gpuPart: Math.min(1, part * factor) } : undefined;
  if (!shape.isDealt || shape.mostSharers === 1 || sharers === 1) return undefined;
  const crowd = Math.min(sharers, shape.mostSharers ?? sharers);
  return { ...shape, mostSharers: Math.max(1, Math.floor(crowd / factor)) };
}
