import { at, Refusal } from '../base/errors.ts';
import { expandHosts, foldHosts } from '../base/hostlist.ts';
import { LIMITS } from '../base/limits.ts';
import { unique } from '../base/lists.ts';
import { clipped, count, number } from '../base/words.ts';
import type { StepOptions } from '../request/options.ts';
import type { NodeSet } from './pool.ts';
import type { Shape } from './shape.ts';

export type Size = Pick<
  Shape,
  'ranks' | 'nodeCount' | 'maxPerNode' | 'required' | 'only' | 'excluded' | 'fixed'
>;

/** How many ranks a step has, and on which nodes they may go. `ownHosts` is the user's own hostfile. */
export function sizeOf(
  options: StepOptions,
  nodeSet: NodeSet,
  defaultRanks: number,
  ownHosts?: string[],
): Size {
  const { ntasks, 'ntasks-per-node': maxPerNode } = options;
  const hostsOf = (flag: string, list?: string) =>
    list === undefined ? undefined : at(flag, () => expandHosts(list));
  const named = hostsOf('-w', options.nodelist);
  const excluded = hostsOf('-x', options.exclude)?.filter((host) => nodeSet.index.has(host));

  if (options.distribution.arbitrary) {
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
    return {
      ranks: fixed.length,
      fixed,
      only: inAllocation(unique(fixed), named ? '-w' : 'SLURM_HOSTFILE', nodeSet),
    };
  }

  const listed = named && inAllocation(unique(named), '-w', nodeSet);
  const barred = new Set(excluded);
  const both = listed?.find((host) => barred.has(host));
  if (both) throw new Refusal(`${both} is in both -w and -x. Take it out of one.`);
  const available = nodeSet.nodes.length - barred.size;
  if (available === 0) throw new Refusal(`-x ${options.exclude} leaves no node. Exclude fewer.`);

  const { min, max } = options.nodes ?? {};
  if (min && min > available)
    throw new Refusal(
      `-N ${min} asks for more than the ${count(available, 'node')} that the step can use. Lower it, or ask for a larger allocation.`,
    );
  if (min && ntasks && min > ntasks)
    throw new Refusal(`-N ${min} needs a rank for each node, but -n is ${ntasks}. Lower -N or raise -n.`);
  const nodeCount = max && Math.min(max, available, ntasks ?? Infinity);
  const nodes = nodeCount ?? listed?.length;
  const ranks = ntasks ?? (maxPerNode ? maxPerNode * (nodes ?? available) : (nodes ?? defaultRanks));
  if (ranks > LIMITS.ranks)
    throw new Refusal(`${number(ranks)} ranks are more than the limit of ${number(LIMITS.ranks)}.`);
  if (maxPerNode && ranks > maxPerNode * (nodes ?? available)) {
    throw new Refusal(
      `${ranks} ranks do not go on ${count(nodes ?? available, 'node')} at --ntasks-per-node=${maxPerNode}. Raise that, or lower -n.`,
    );
  }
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

function inAllocation(hosts: string[], source: string, nodeSet: NodeSet): string[] {
  const strangers = hosts.filter((host) => !nodeSet.index.has(host));
  if (strangers.length === 0) return hosts;
  const all = clipped(foldHosts(nodeSet.index.keys()), 200);
  throw new Refusal(
    `${source} names ${clipped(foldHosts(strangers), 200)}, outside this allocation. Choose from ${all}.`,
  );
}
