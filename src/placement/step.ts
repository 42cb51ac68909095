import type { Allocation } from '../allocation/allocation.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { StepRequest } from '../request/step-request.ts';
import type { Shape } from './shape.ts';

/** Why costep, and not Slurm, picks a step's GPUs and cores. */
export type SharedReason =
  'mpirun' | 'packed' | 'shared-gpus' | 'overcommit' | 'inside' | 'visibility' | 'sibling';

/** A request, measured against an allocation. */
export interface Step extends StepRequest {
  /** The engine replaces it for a retry that goes to other nodes, or gets more memory. */
  shape: Shape;
  /** A setup step runs once with each of these in turn. */
  rounds?: Shape[];
  /** A name in the registry of launchers. */
  launcher: string;
  sharedBecause?: SharedReason;
  /** The GPUs and CPUs of a rank that the user left to the job's header. */
  defaulted: { gpus: boolean; cpus: boolean };
  /** What the header would have given each rank, where that did not fit and `shape` has less. */
  unfitDefaults?: Pick<Shape, 'cpusPerRank' | 'gpusPerRank'> & { oneGpuEachFits?: boolean };
  /** How many threads each rank should start. Absent where its program is left to choose. */
  threads?: number;
  /** This allocation cannot hold it, and it need not: it is done, or left to other jobs. */
  tooLarge?: true;
}

/** What steps with the same options have in common. */
export type Form = Pick<
  Step,
  'options' | 'shape' | 'launcher' | 'sharedBecause' | 'defaulted' | 'unfitDefaults'
>;

/** What a launcher decides by, when asked whether it takes a step. */
export interface LauncherQuestion {
  options: StepOptions;
  ranks: number;
  lone: boolean;
  /** The run's steps were written one by one on a command line, with no sweep. */
  ordered?: boolean;
  allocation: Allocation;
  /** What each mpirun that a step names turned out to be. */
  flavours: ReadonlyMap<string, string>;
}

/** What placement must know of the launcher that takes a step. */
export interface LauncherChoice {
  launcher: string;
  /** The launcher can only go round its list of nodes. */
  wraps?: true;
  /** Its steps are shared ones. */
  sharedBecause?: SharedReason;
  /** Its steps are no Slurm steps of their own, so Slurm's limits on steps do not count them. */
  inWorker?: true;
}
