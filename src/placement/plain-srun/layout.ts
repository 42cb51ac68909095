import type { Allocation, Node } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import { expandHosts } from '../../base/hostlist.ts';
import { LIMITS } from '../../base/limits.ts';
import { groupBy, maxOf, minOf, sum, unique } from '../../base/lists.ts';
import { atLeastOneEach } from '../deal.ts';
import type { Shape } from '../shape.ts';
import { countIn, type SrunOptions } from './options.ts';

/** What srun gives a line when it runs alone. */
export interface Layout extends Spread {
  /** Its ranks on one node, with room for one on each of the job's CPUs. */
  fewestOnANode: number;
  mostOnANode: number;
  /** The `-c` that srun itself goes by. */
  cpusPerTask?: number;
  threadsPerCore?: number;
  /** It gets just the CPUs of its ranks, and not all that the job has on its nodes. */
  isExact: boolean;
}

interface Spread {
  ranks: number;
  /** Those of a job's first step. */
  nodes: Node[];
  /** What the line states of its nodes, whichever it gets. */
  shape: Pick<Shape, 'ranks' | 'plane' | 'maxPerNode' | 'required' | 'excluded' | 'only' | 'fixed'>;
  /** Nothing ties it to that many nodes, and a hostfile can say all that it asks. */
  isFlexible?: boolean;
  /** The ranks fill one node after another, in place of being dealt round. */
  isPacked?: boolean;
}

/** In words: what a step gets, what srun would give it instead, and the flag that asks for that. */
export interface LessThanSrun {
  gets: string;
  instead: string;
  flag: string;
}

/** It refuses what srun would, and what it cannot foretell. `hostfile` holds the lines of SLURM_HOSTFILE. */
export function layoutOf(srunOptions: SrunOptions, allocation: Allocation, hostfile?: string[]): Layout {
  const cpusPerTask = cpusPerTaskSeen(srunOptions, allocation);
  const spread = spreadOf(srunOptions, allocation, hostfile);
  const { ranks, nodes, shape, isPacked } = spread;
  const room = nodes.map(({ cpus }) => cpus);
  const counts = shape.fixed
    ? [...groupBy(shape.fixed, (host) => host).values()].map(({ length }) => length)
    : (atLeastOneEach(room, ranks, isPacked ? 0 : shape.plane || 1) ?? [ranks]);
  const usesOneThread = /nomultithread|_bound/.test(srunOptions.get('hint') ?? '');
  return {
    ...spread,
    fewestOnANode: minOf(counts, (n) => n),
    mostOnANode: maxOf(counts, (n) => n),
    cpusPerTask,
    threadsPerCore: countIn(srunOptions.get('threads-per-core')) ?? (usesOneThread ? 1 : undefined),
    isExact:
      Boolean(cpusPerTask && allocation.release.cpusImplyExact) || srunOptions.has('exact', 'exclusive'),
  };
}

/** Whether the line has all of the job's tasks that belong on its nodes. */
export function hasAllTasksThere({ ranks, nodes }: Layout, { header, nodes: all }: Allocation): boolean {
  const cpusOf = (some: readonly Node[]) => sum(some, ({ cpus }) => cpus);
  return ranks * cpusOf(all) >= (header?.tasks ?? all.length) * cpusOf(nodes);
}

function spreadOf(srunOptions: SrunOptions, allocation: Allocation, hostfile?: string[]): Spread {
  const { plane, isPlain, isPacked, isArbitrary } = distributionOf(srunOptions, allocation);
  const named = hostsIn(srunOptions.onLine('nodelist'));
  if (isArbitrary || hostfile) return fixedSpread(srunOptions, hostfile ?? named, allocation);

  const [required, excluded] = [named && unique(named), hostsIn(srunOptions.onLine('exclude'))];
  const barred = new Set(excluded);
  const available = allocation.nodes.filter(({ name }) => !barred.has(name));
  const { ranks, nodeCount, maxPerNode } = sizeOf(srunOptions, allocation, isPacked);
  const first = nodesNamed(required ?? [], available);
  if (nodeCount > available.length || first.length > nodeCount || ranks > LIMITS.ranks)
    throw new Refusal('its nodes do not add up');
  const statesNodes = srunOptions.isOnLine('nodes', 'nodelist', 'ntasks-per-node');
  return {
    ranks,
    nodes: unique([...first, ...available]).slice(0, nodeCount),
    shape: { ranks, plane, maxPerNode, required, excluded },
    isFlexible: isPlain && srunOptions.isOnLine('ntasks') && !statesNodes,
    isPacked,
  };
}

function cpusPerTaskSeen(srunOptions: SrunOptions, { release }: Allocation): number | undefined {
  const inTres = (text?: string) => /(?:^|,)cpu[:=](\w+)/.exec(text ?? '')?.[1];
  const inherited = release.inheritsCpusPerTask
    ? (srunOptions.inherited('cpus-per-task') ?? inTres(srunOptions.inherited('tres-per-task')))
    : srunOptions.env.SRUN_CPUS_PER_TASK;
  return countIn(
    srunOptions.onLine('cpus-per-task') ?? inTres(srunOptions.onLine('tres-per-task')) ?? inherited,
  );
}

/** srun takes `-N` from the job when the line has none, so it spreads over as many nodes as it has ranks for. */
function sizeOf(srunOptions: SrunOptions, allocation: Allocation, isPacked: boolean) {
  const { nodes, release } = allocation;
  const cpusPerTask = cpusPerTaskSeen(srunOptions, allocation);
  const most = mostNodes(srunOptions, nodes.length);
  const perNode = countIn(srunOptions.get('ntasks-per-node'));
  const dropsJobTasks =
    release.perNodeBeatsJobTasks &&
    perNode &&
    srunOptions.isOnLine('nodes') &&
    !srunOptions.isOnLine('ntasks');
  const stated = dropsJobTasks ? undefined : countIn(srunOptions.get('ntasks'));
  const ranks = stated ?? (perNode ? perNode * most : ranksThatFit(most, nodes, cpusPerTask));
  const fewest = Math.ceil((ranks * (cpusPerTask ?? 1)) / (nodes[0]?.cpus ?? 1));
  const nodeCount = Math.min(most, isPacked && !srunOptions.isOnLine('nodes') ? fewest : ranks);
  if (isPacked && (nodeCount !== fewest || nodes.some(({ cpus }) => cpus !== nodes[0]?.cpus)))
    throw new Refusal('it packs its ranks unevenly');
  const isHeeded =
    perNode && ranks <= perNode * nodeCount && (release.perNodeIsCap || ranks === perNode * nodeCount);
  return { ranks, nodeCount, maxPerNode: isHeeded ? perNode : undefined };
}

function mostNodes(srunOptions: SrunOptions, inJob: number): number {
  const [least, most, ...more] = (srunOptions.get('nodes') ?? '').split('-').map(countIn);
  const isOpen = most !== undefined && !srunOptions.isOnLine('ntasks');
  if (!least || least > inJob || least > (most ?? least) || isOpen || more.length > 0)
    throw new Refusal('its node count is open');
  return Math.min(most ?? least, inJob);
}

/** With no count, srun starts one rank on each node, or as many of a `-c` as there is room for. */
function ranksThatFit(nodeCount: number, nodes: readonly Node[], cpusPerTask?: number): number {
  if (!cpusPerTask) return nodeCount;
  if (nodeCount < nodes.length) throw new Refusal('its rank count depends on the nodes that are free');
  const room = sum(nodes, ({ cpus }) => Math.floor(cpus / cpusPerTask));
  return Math.max(nodeCount, room);
}

function fixedSpread(srunOptions: SrunOptions, hosts: string[] | undefined, { nodes }: Allocation): Spread {
  const isFromFile = !srunOptions.isOnLine('nodelist');
  const ranks =
    countIn(isFromFile ? srunOptions.get('ntasks') : srunOptions.onLine('ntasks')) ?? hosts?.length;
  const fixed = isFromFile && srunOptions.isOnLine('ntasks') ? hosts?.slice(0, ranks) : hosts;
  if (!ranks || fixed?.length !== ranks || srunOptions.isOnLine('nodes', 'exclude', 'ntasks-per-node'))
    throw new Refusal('its list of hosts does not match its other options');
  const only = unique(fixed);
  return { ranks, nodes: nodesNamed(only, nodes), shape: { ranks, plane: 0, fixed, only } };
}

/** `isPlain`: it has no second level and no plane, which `arbitrary` would lose. */
function distributionOf(srunOptions: SrunOptions, { job }: Allocation) {
  const [levels = '', packing] = (srunOptions.get('distribution') ?? '*').toLowerCase().split(',');
  const [, first, size, inner] = /^(\*|block|cyclic|arbitrary|plane)(?:=(\d+))?(:.*)?$/.exec(levels) ?? [];
  if (!first) throw new Refusal('costep does not know its distribution');
  const isBlock = first === '*' || first === 'block';
  const turn =
    first === 'plane' ? countIn(size ?? srunOptions.env.SLURM_DIST_PLANESIZE ?? '') : Number(!isBlock);
  return {
    plane: turn ?? 0,
    isArbitrary: first === 'arbitrary',
    isPacked: isBlock && (packing ? packing === 'pack' : Boolean(job?.packsNodes)),
    isPlain: first !== 'plane' && !inner && !packing && !job?.packsNodes,
  };
}

function hostsIn(list: string | undefined): string[] | undefined {
  if (list?.includes('/')) throw new Refusal('it names its nodes in a file');
  return list === undefined ? undefined : expandHosts(list);
}

function nodesNamed(hosts: string[], nodes: readonly Node[]): Node[] {
  const wanted = new Set(hosts);
  const found = nodes.filter(({ name }) => wanted.has(name));
  if (found.length < wanted.size) throw new Refusal('it names a node that it cannot have');
  return found;
}
