import type { Allocation } from '../../allocation/allocation.ts';
import type { NodeSet } from '../../placement/node-set.ts';
import type { Layout } from '../../placement/plain-srun/layout.ts';
import type { SrunOptions } from '../../placement/plain-srun/options.ts';
import type { Shape } from '../../placement/shape.ts';

/** What the rules for CPUs and for GPUs both judge by. */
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

/** The CPUs, the GPUs or the memory that a line gets. */
export interface ResourceGrant {
  shape: Partial<Shape>;
  /** For srun, after the user's own. */
  flags: string[];
  /** Options whose input variables srun must not see. The ranks get them back. */
  hides?: string[];
  /** Present when this is less than srun gives the line alone. */
  less?: { gets: string; instead: string; flag: string };
}
