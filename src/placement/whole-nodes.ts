import type { NodeSet } from './node-set.ts';

/** Whether `ranks` are all of the job's tasks that belong on nodes with `cpus` CPUs in all. */
export function isAllTasksThere(ranks: number, cpus: number, jobTasks: number, job: NodeSet): boolean {
  return ranks * job.cpus >= jobTasks * cpus;
}
