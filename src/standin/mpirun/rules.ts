import { GPU_VARIABLES, gpuEntries } from '../../allocation/allocation.ts';
import { JobRefusal, Refusal, unlessRefused } from '../../base/errors.ts';
import { LIMITS } from '../../base/limits.ts';
import { maxOf, minOf, sum, unique } from '../../base/lists.ts';
import type { Environment } from '../../base/tool.ts';
import type { Welcome } from '../../drivers/protocol.ts';
import type { MpirunCall } from '../../launchers/mpirun/call.ts';
import { type MpirunRequest, setsGpus } from '../../launchers/mpirun/request.ts';
import { holdOf } from '../../placement/holding.ts';
import type { NodeSet } from '../../placement/node-set.ts';
import { place } from '../../placement/place.ts';
import { Pool } from '../../placement/pool.ts';
import { NOTHING, type Shape, sharesGpu } from '../../placement/shape.ts';
import { hostsIn, parseCpusPerNode } from '../../slurm/job.ts';
import type { LineJob } from '../line/job.ts';
import type { HostEntry } from './hosts.ts';
import { type MpirunJob, type MpirunLayout, mpirunLayoutOf, type NodeRanks } from './layout.ts';

/** What a line of mpirun gets. */
export interface MpirunResources extends Pick<MpirunCall, 'request' | 'hosts' | 'binding'> {
  shape: Shape;
  /** Its ranks on each node when it runs alone, as far as those are known. */
  alone: NodeRanks[];
  /** The job's tasks, as mpirun counts them. */
  slots: number;
  /** Its shape has the very ranks that mpirun will start. */
  isExact: boolean;
  /** The line chooses its GPUs by itself. */
  keepsGpus: boolean;
  /** The release of Slurm that keeps it from sharing a node. */
  cannotShareOn?: string;
}

type Unshaped = Omit<MpirunResources, 'shape'>;
type MpirunContext = Pick<LineJob, 'allocation' | 'nodeSet' | 'env'>;

/** The rule table of docs/srun-and-mpirun.md. It refuses a line that it cannot place, which then goes to the real mpirun. */
export function resourcesOfMpirunLine(
  request: MpirunRequest,
  named: HostEntry[] | undefined,
  context: MpirunContext,
): MpirunResources {
  const { nodeSet, env } = context;
  const job = mpirunJobOf(context);
  const layout = mpirunLayoutOf(request, job, named);
  const { alone = [] } = layout;
  const slots = sum(job.slots, ({ ranks }) => ranks);
  const ranks = sum(alone, (one) => one.ranks);
  // With one GPU a node there is nothing to choose, and no way to tell that the line has chosen.
  const sharesOnlyGpu = nodeSet.gpus < slots && nodeSet.nodes.every(({ gpus }) => gpus.length === 1);
  const gpusHere = nodeSet.node(job.here ?? '')?.gpus.length ?? 0;
  const keepsGpus = setsGpus(request) || sharesOnlyGpu || hasOwnGpus(env, gpusHere);
  const hosts = named ? 'own' : 'by-count';
  const common = { request, alone, slots, keepsGpus, hosts, isExact: true } as const;
  const isPart = ranks > 0 && ranks < slots && ranks <= LIMITS.boundRanks && Boolean(named ?? request.ranks);
  const all = allNodes(layout, Boolean(named) || ranks >= slots);
  const shape = wholeNodes(fixedTo(all), nodeSet);
  const fitting = [
    ...(isPart ? partsOfJob(common, context) : []),
    { ...common, shape, hosts: 'own' as const, isExact: all === alone && ranks === request.ranks },
  ].find((one) => place(new Pool(nodeSet), one.shape));
  if (!fitting) throw new Refusal('it does not fit the job');
  return fitting;
}

/**
 * For a line in a step that holds room for it. The step has its nodes and its counts on each already, so the line only
 * says how many of those ranks start. One that has more, or names hosts, is placed in the job as any other.
 */
export function resourcesInRoom(
  request: MpirunRequest,
  { shape, hosts }: NonNullable<Welcome['room']>,
): MpirunResources | undefined {
  const { ranks = hosts.length } = request;
  if (request.hosts || ranks > hosts.length) return undefined;
  const options = request.options.filter(({ topic }) => topic !== 'per-node');
  // Where the line fills the room, it keeps the room's counts. Several smaller ones take what is free.
  const layout =
    ranks === hosts.length
      ? { fixed: hosts }
      : { fixed: undefined, nodeCount: undefined, required: undefined };
  return {
    request: { ...request, options, perNode: undefined, mapping: 'slot', mapBy: undefined },
    shape: {
      ...shape,
      ...layout,
      ...(sharesGpu(shape) && { gpuMiB: 0, gpuPart: undefined, isDealt: true }),
      ranks,
      only: unique(hosts),
      plane: 0,
      memoryPerNode: 0,
      memoryPerRank: 0,
    },
    ...{ alone: [], slots: hosts.length, hosts: 'by-count', binding: request.binding, isExact: true },
    keepsGpus: setsGpus(request),
  };
}

/** Best first: its ranks' part of some nodes, or else all of as many nodes as it would use alone. */
function partsOfJob(common: Unshaped, { allocation, nodeSet, env }: MpirunContext): MpirunResources[] {
  const { request, alone } = common;
  const whole = { ...common, shape: wholeNodes(nodesOf(request, alone, true), nodeSet) };
  if (!/^(|0|no|false)$/i.test(env.COSTEP_WHOLE ?? '')) return [whole];
  if (!allocation.release.sharesAll && nodeSet.gpus > 0)
    return [{ ...whole, cannotShareOn: allocation.release.version }];
  const gpus = gpusOf(common, nodeSet);
  const parts = cpuChoices(common, nodeSet).map((cpusPerRank) => {
    const shape = { ...NOTHING, ...nodesOf(request, alone, gpus.gpusPerNode > 0), ...gpus, cpusPerRank };
    const hold = holdOf({ shape, sharedBecause: 'mpirun' }, allocation);
    return { ...common, binding: request.binding, shape: { ...shape, ...hold } };
  });
  return [...parts, whole];
}

function wholeNodes(nodes: Partial<Shape>, { gpus }: NodeSet): Shape {
  const allGpus = gpus > 0 || undefined;
  return { ...NOTHING, ...nodes, cpusPerRank: 1, allCpus: true, allGpus, hold: 'shared' };
}

function mpirunJobOf({ nodeSet, env }: MpirunContext): MpirunJob {
  const hosts = hostsIn(env);
  const tasks = unlessRefused(() => parseCpusPerNode(env.SLURM_TASKS_PER_NODE ?? '', hosts.length));
  const nodes = hosts.flatMap(({ name }) => nodeSet.node(name) ?? []);
  if (!tasks || nodes.length < hosts.length)
    throw new JobRefusal("SLURM_TASKS_PER_NODE does not match the job's nodes");
  return { slots: nodes.map((node, i) => ({ node, ranks: tasks[i] ?? 0 })), here: env.SLURMD_NODENAME };
}

/** The script has changed a variable that lists GPUs, as in `CUDA_VISIBLE_DEVICES=1 mpirun`. */
function hasOwnGpus(env: Environment, gpusHere: number): boolean {
  // The script of an exclusive job may be shown only the header's GPUs.
  const inJob = Math.min(gpusHere, Number(env.SLURM_GPUS_ON_NODE) || Infinity);
  return GPU_VARIABLES.some((name) => env[name] !== undefined && gpuEntries(env[name]).length < inJob);
}

/** Best first: what the line states, or enough for its threads, or a task's part of the job. */
function cpuChoices({ request, slots }: Unshaped, { cpus }: NodeSet): number[] {
  const { cpusPerRank, threads = 0, binding } = request;
  if (cpusPerRank) return [cpusPerRank];
  const part = Math.max(1, Math.floor(cpus / slots));
  return threads > part && binding !== 'core' ? [threads, part, 1] : [part, 1];
}

/** With fewer GPUs than tasks, the ranks on a node share their part, which is at least one. */
function gpusOf({ request, alone, slots, keepsGpus }: Unshaped, { gpus }: NodeSet) {
  const gpusPerRank = keepsGpus ? 0 : Math.floor(gpus / slots);
  if (keepsGpus || gpus === 0 || gpusPerRank > 0) return { gpusPerRank, gpusPerNode: 0 };
  const most = request.hosts
    ? maxOf(alone, ({ ranks }) => ranks)
    : Math.ceil(sum(alone, ({ ranks }) => ranks) / alone.length);
  const fewestGpus = minOf(alone, ({ node }) => node.gpus.length);
  return { gpusPerRank, gpusPerNode: Math.max(1, Math.min(fewestGpus, Math.floor((most * gpus) / slots))) };
}

/** A line that states how many ranks go to a node keeps those counts, on any nodes where they are equal. */
function nodesOf(request: MpirunRequest, alone: NodeRanks[], keepsNodeCount: boolean): Partial<Shape> {
  const ranks = sum(alone, (one) => one.ranks);
  const most = maxOf(alone, (one) => one.ranks);
  const isMapped = request.perNode !== undefined || request.mapping === 'node';
  if (request.hosts || (isMapped && ranks !== most * alone.length)) return fixedTo(alone);
  if (isMapped) return { ranks, nodeCount: alone.length, maxPerNode: most };
  if (keepsNodeCount) return { ranks, nodeCount: alone.length };
  return { ranks, prefersOneNode: ranks > 1 || undefined };
}

/** For a line that is left to mpirun's own choice of nodes. Ranks beyond a node's CPUs are not counted. */
function allNodes({ nodes, alone }: MpirunLayout, isSure: boolean): NodeRanks[] {
  const fits = alone?.every(({ node, ranks }) => ranks <= node.cpus);
  if (alone && fits && (isSure || alone.length === nodes.length)) return alone;
  const known = new Map(alone?.map(({ node, ranks }) => [node, ranks]));
  return nodes.map((node) => ({
    node,
    ranks: Math.min(node.cpus, known.get(node) ?? node.cpus, LIMITS.perNode),
  }));
}

function fixedTo(counts: NodeRanks[]): Pick<Shape, 'ranks' | 'fixed' | 'only'> {
  const fixed = counts.flatMap(({ node, ranks }) => Array<string>(ranks).fill(node.name));
  return { ranks: fixed.length, fixed, only: counts.map(({ node }) => node.name) };
}
