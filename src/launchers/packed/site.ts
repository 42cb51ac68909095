import type { Environment } from '../../base/tool.ts';
import type { LaunchSpec } from '../launcher.ts';
import type { GpuChoice, NodeView } from './node-view.ts';

/** What differs between a worker in a Slurm step and one that costep starts itself. */
export interface WorkerSite {
  /**
   * As in a Slurm step, a task's processes are all that carry its claim, it is pinned to its cores, and what it
   * leaves running is killed. Otherwise a task is its process group, as a local step is.
   */
  isSlurm: boolean;
  /** Steps that give the same text can share a worker. */
  workerKey(spec: LaunchSpec): string;
  /** The words in front of the worker's own. */
  launcherWords(spec: LaunchSpec, runId: string): string[];
  workerEnvironment(spec: LaunchSpec): Environment;
  /** The changes to the worker's variables that make them those of the same step unpacked. */
  taskVariables(spec: LaunchSpec): Environment;
  /** For a step that uses GPUs. */
  taskGpus(spec: LaunchSpec, view: NodeView): GpuChoice;
}
