import type { Allocation } from '../../allocation/allocation.ts';
import { holdOf } from '../../placement/holding.ts';
import type { Shape } from '../../placement/shape.ts';
import type { SharedReason } from '../../placement/step.ts';
import { settle } from '../../request/options/raw.ts';
import { STEP_OPTIONS } from '../../request/options/table.ts';

/** The shape of a line whose cores and GPUs costep picks. */
export function sharedShape(shape: Shape, allocation: Allocation, sharedBecause: SharedReason): Shape {
  const defaulted = { gpus: false, cpus: false };
  const form = { shape, sharedBecause, defaulted, options: settle(STEP_OPTIONS, []), launcher: '' };
  return { ...shape, ...holdOf(form, allocation) };
}
