import { Refusal } from '../base/errors.ts';
import { oncePerObject } from '../base/lists.ts';
import type { Allocation, Header, Node } from './allocation.ts';

const groupByHost = oncePerObject(
  (nodes: Node[]) => new Map(nodes.map((node) => [node.name, node.hetGroup])),
);

/** The component of a heterogeneous job that a node belongs to. Nothing in any other job. */
export function hetGroupOf(allocation: Allocation, host = ''): number | undefined {
  return allocation.components && groupByHost(allocation.nodes).get(host);
}

/** The nodes that `--het-group` names, or without it all. An ordinary job is its own component 0. */
export function nodesOfComponent({ nodes, components }: Allocation, group: number | undefined): Node[] {
  if (group === undefined) return nodes;
  const last = (components?.length ?? 1) - 1;
  if (group <= last) return nodes.filter(({ hetGroup = 0 }) => hetGroup === group);
  const repair = last > 0 ? `Choose from 0 to ${last}.` : 'The job is not heterogeneous, so drop it.';
  throw new Refusal(`--het-group=${group} names no component of this job. ${repair}`);
}

/** Without this flag, an srun in a heterogeneous job goes to the first component. */
export function hetGroupFlags(allocation: Allocation, host: string | undefined): string[] {
  const group = hetGroupOf(allocation, host);
  return group === undefined ? [] : [`--het-group=${group}`];
}

/** The job that scancel and scontrol know a step on `host` by. The ranks' own SLURM_JOB_ID is the first component's. */
export function jobIdOn(allocation: Allocation, host: string | undefined): string | undefined {
  return allocation.components?.[hetGroupOf(allocation, host) ?? 0]?.jobId ?? allocation.job?.id;
}

/** The header that asked for `host`. */
export function headerOn(allocation: Allocation, host: string | undefined): Header | undefined {
  return allocation.components?.[hetGroupOf(allocation, host) ?? 0]?.header ?? allocation.header;
}
