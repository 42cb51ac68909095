import type { StepRequest } from '../request/template.ts';
import type { Shape } from './shape.ts';

export type MpiFlavour = 'openmpi4' | 'openmpi5' | 'mpich' | 'intel';

/** Why costep, and not Slurm, picks a step's GPUs and cores. */
export type SharedReason = 'mpirun' | 'gpu-mem' | 'overcommit' | 'inside' | 'visibility' | 'sibling';

/** A request, measured against an allocation. */
export interface Step extends StepRequest {
  shape: Shape;
  launcher: 'srun' | 'local' | MpiFlavour;
  sharedBecause?: SharedReason;
  /** The GPUs and CPUs of a rank that the user left to the job's header. */
  defaulted: { gpus: boolean; cpus: boolean };
}

/** What steps with the same options have in common. */
export type Form = Pick<Step, 'options' | 'shape' | 'launcher' | 'sharedBecause' | 'defaulted'>;

export function isMpirun({ launcher }: Pick<Step, 'launcher'>): boolean {
  return launcher !== 'srun' && launcher !== 'local';
}
