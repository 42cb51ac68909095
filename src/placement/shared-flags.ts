import { type Allocation, gpusOfJob } from '../allocation/allocation.ts';
import { headerOn } from '../allocation/components.ts';
import { minOf } from '../base/lists.ts';
import type { NodeSet } from './node-set.ts';

/** Slurm does not count such a step. It gets all the job's CPUs on its nodes, so there is no -c, which implies --exact. */
export function sharedFlags({ release }: Allocation): string[] {
  return [...(release.hasOverlap ? ['--overlap'] : []), '--overcommit', '--mem=0'];
}

/** Lets a rank pick its cores from all the job's. A site that binds nothing complains of the flag. */
export function unboundFlags({ job }: Allocation): string[] {
  return job?.bindsCpus === false ? [] : ['--cpu-bind=none'];
}

/** Asks for as many of the job's GPUs on `hosts` as one shared step can see. */
export function allGpusFlag(hosts: readonly string[], nodeSet: NodeSet, allocation: Allocation): string {
  const header = headerOn(allocation, hosts[0]);
  const own = minOf(hosts, (host) => gpusOfJob(nodeSet.node(host)));
  const seen = allocation.release.capsGpuRequests ? Math.min(own, poorestNode(nodeSet)) : own;
  return seen === 0 ? '--gres=none' : `--gres=gpu:${header?.gpuType ? `${header.gpuType}:` : ''}${seen}`;
}

export function poorestNode(nodeSet: NodeSet): number {
  return minOf(nodeSet.nodes, (node) => gpusOfJob(node) || Infinity);
}
