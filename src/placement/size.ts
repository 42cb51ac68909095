import { at, Refusal } from '../base/errors.ts';
import { expandHosts, foldHosts } from '../base/hostlist.ts';
import { LIMITS } from '../base/limits.ts';
import { unique } from '../base/lists.ts';
import { clipped, count, number } from '../base/words.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { NodeSet } from './node-set.ts';
import { Misfit, type Shape } from './shape.ts';

export type Size = Pick<
  Shape,
  'ranks' | 'nodeCount' | 'maxPerNode' | 'required' | 'only' | 'excluded' | 'fixed'
>;

/** How many ranks a step has, and on which nodes they may go. `ownHosts` is the user's own hostfile. */
export function stepSizeOf(
  options: StepOptions,
  nodeSet: NodeSet,
  defaultRanks: number,
  ownHosts?: string[],
): Size {
  const hostsOf = (flag: string, list?: string) =>
    list === undefined ? undefined : at(flag, () => expandHosts(list));
  const named = hostsOf('-w', options.nodelist);
  const excluded = hostsOf('-x', options.exclude)?.filter((host) => nodeSet.index.has(host));
  if (options.distribution.arbitrary) return listedSize(options, nodeSet, named, ownHosts);

  const listed = named && inAllocation(unique(named), '-w', nodeSet);
  const available = nodesLeft(options, nodeSet, listed, excluded);
  const { ntasks, 'ntasks-per-node': maxPerNode } = options;
  const nodeCount = nodeCountOf(options, available);
  const nodes = nodeCount ?? listed?.length;
  const ranks = ntasks ?? (maxPerNode ? maxPerNode * (nodes ?? available) : (nodes ?? defaultRanks));
  checkRanks(ranks, nodes ?? available, options);
  return {
    ranks,
    nodeCount,
    maxPerNode,
    excluded,
    // As with srun, every node of -w is used, unless the step is too small for that.
    required: listed && listed.length <= (nodeCount ?? ranks) ? listed : undefined,
    only: listed && listed.length >= (nodeCount ?? 0) ? listed : undefined,
  };
}

function listedSize(options: StepOptions, nodeSet: NodeSet, named?: string[], ownHosts?: string[]): Size {
  const { ntasks, overcommit, overlap } = options;
  const hosts = named ?? ownHosts;
  if (!hosts)
    throw new Refusal(
      '-m arbitrary takes its placement from SLURM_HOSTFILE or -w, and neither is set. Set one, or use -m block.',
    );
  if ((ntasks ?? 0) > hosts.length)
    throw new Refusal(
      `-n ${ntasks} needs a host for each rank, but only ${hosts.length} are listed. Add the rest.`,
    );
  const fixed = hosts.slice(0, ntasks);
  const only = inAllocation(unique(fixed), named ? '-w' : 'SLURM_HOSTFILE', nodeSet);
  checkRanks(fixed.length, only.length, { overcommit, overlap });
  return { ranks: fixed.length, fixed, only };
}

function nodesLeft(options: StepOptions, nodeSet: NodeSet, listed?: string[], excluded?: string[]): number {
  const barred = new Set(excluded);
  const both = listed?.find((host) => barred.has(host));
  if (both) throw new Refusal(`${both} is in both -w and -x. Take it out of one.`);
  if (barred.size === nodeSet.nodes.length)
    throw new Misfit(`-x ${options.exclude} leaves no node. Exclude fewer.`);
  return nodeSet.nodes.length - barred.size;
}

function nodeCountOf({ nodes, ntasks = Infinity }: StepOptions, available: number): number | undefined {
  if (!nodes) return undefined;
  const { min, max } = nodes;
  if (min > available)
    throw new Misfit(
      `-N ${min} asks for more than the ${count(available, 'node')} that the step can use. Lower it, or ask for a larger allocation.`,
    );
  if (min > ntasks)
    throw new Refusal(`-N ${min} needs a rank for each node, but -n is ${ntasks}. Lower -N or raise -n.`);
  return Math.min(max, available, ntasks);
}

function checkRanks(ranks: number, nodes: number, options: Partial<StepOptions>): void {
  const { 'ntasks-per-node': maxPerNode = Infinity, overcommit, overlap } = options;
  if (ranks > LIMITS.ranks)
    throw new Refusal(`${number(ranks)} ranks are more than the limit of ${number(LIMITS.ranks)}.`);
  if (ranks > maxPerNode * nodes)
    throw new Misfit(
      `${ranks} ranks do not go on ${count(nodes, 'node')} at --ntasks-per-node=${maxPerNode}. Raise that, or lower -n.`,
    );
  // Ranks that do not share CPUs run out of those first.
  if ((overcommit || overlap) && ranks > LIMITS.perNode * nodes)
    throw new Refusal(
      `${number(ranks)} ranks on ${count(nodes, 'node')} are more than the limit of ${number(LIMITS.perNode)} a node. Lower -n.`,
    );
}

function inAllocation(hosts: string[], source: string, nodeSet: NodeSet): string[] {
  const strangers = hosts.filter((host) => !nodeSet.index.has(host));
  if (strangers.length === 0) return hosts;
  const all = clipped(foldHosts(nodeSet.index.keys()), 200);
  throw new Misfit(
    `${source} names ${clipped(foldHosts(strangers), 200)}, outside this allocation. Choose from ${all}.`,
  );
}
