import type { Allocation } from '../../allocation/allocation.ts';
import type { Environment } from '../../base/tool.ts';
import type { NodeSet } from '../../placement/node-set.ts';
import type { Layout, LessThanSrun } from '../../placement/plain-srun/layout.ts';
import type { SrunOptions } from '../../placement/plain-srun/options.ts';
import type { Shape } from '../../placement/shape.ts';

/** What the rules for each resource judge by. */
export interface Question {
  srunOptions: SrunOptions;
  layout: Layout;
  allocation: Allocation;
  nodeSet: NodeSet;
  /** The header's task count. */
  jobTasks: number;
  /** The line is of a kind that means to have its nodes to itself. */
  asksWholeNodes: boolean;
}

/** A change to the user's own options and variables. */
export interface LineChange {
  /** For srun, after the user's own. */
  flags?: string[];
  /** The user's options that srun does not get. */
  drops?: string[];
  /** Changes to srun's environment. */
  env?: Environment;
  /** What the ranks must then be given, to see what they would under plain srun. */
  restored?: Environment;
  /** The lines of SLURM_HOSTFILE, where costep sets one. */
  hostfile?: string[];
}

/** What a line gets of one resource, with the change that makes srun give it that. */
export interface Grant extends LineChange {
  shape: Partial<Shape>;
  /** Present when this is less than srun gives the line alone. */
  less?: LessThanSrun;
  /** It is a part of the job's GPUs or other generic resources, whose flag depends on the placement. */
  isPart?: boolean;
  /** Each rank has GPUs of its own, and sees no others. */
  confinesRanks?: boolean;
}

/** srun reads or copies the program's own file under the first two, and a container need not have bash. */
export function allowsWrapper(srunOptions: SrunOptions): boolean {
  return !srunOptions.has('multi-prog', 'bcast', 'container');
}

/** srun writes the line's own `-c` and `--gpus-per-task` into this variable. */
export function perTaskVariable(srunOptions: SrunOptions): string[] {
  return srunOptions.isOnLine('cpus-per-task', 'gpus-per-task', 'tres-per-task')
    ? []
    : ['SLURM_TRES_PER_TASK'];
}
