import { coresOf, type Node } from '../allocation/allocation.ts';
import { range } from '../base/lists.ts';
import { nearCores } from './cores.ts';
import { chooseSlices, type SliceOffer, sliceRoom, WHOLE_GPU_MIB } from './gpu-slices.ts';
import { gresOfRanks, gresRoom, plusGres } from './gres.ts';
import type { NodeSet } from './node-set.ts';
import { OpenNodes } from './open-nodes.ts';
import { type GresCounts, type Held, type Shape, type Share, sharesGpu } from './shape.ts';

/** The memory that costep's slices may add up to on a GPU. */
export type GpuBudget = (host: string, gpu: string) => number;

/** How many ranks of a shape a node has room for, by each resource. */
export interface Room {
  cpus: number;
  gpus: number;
  memory: number;
  gres: number;
  /** 0 while the node carries the other kind of step. */
  kind: number;
  /** 0 while the node has all the steps that it may. */
  steps: number;
}

/** Plain lists: with sets and maps, a plan for thousands of nodes spends its time on growing them. */
interface Usage {
  /** How many hold each core, by its number. */
  cores: number[];
  coreCount: number;
  memoryMiB: number;
  /** MiB claimed on each GPU, in the node's order. */
  gpus: number[];
  /** How many ranks have a slice of each. */
  sharers: number[];
  gpuCount: number;
  gres?: GresCounts;
  exclusive: number;
  shared: number;
}

const unused = (cores = 0, gpus = 0): Usage => ({
  cores: Array<number>(cores).fill(0),
  coreCount: 0,
  memoryMiB: 0,
  gpus: Array<number>(gpus).fill(0),
  sharers: Array<number>(gpus).fill(0),
  gpuCount: 0,
  exclusive: 0,
  shared: 0,
});
const UNUSED = unused();

/** What is free on each node. */
export class Pool {
  readonly openNodes: OpenNodes;
  private readonly usage = new Map<string, Usage>();
  private cpusHeld = 0;
  private gpusHeld = 0;
  private idleThreads = 0;

  constructor(
    readonly nodeSet: NodeSet,
    held: Iterable<Held> = [],
    private budget?: GpuBudget,
  ) {
    this.openNodes = new OpenNodes(nodeSet.nodes.length);
    for (const one of held) this.add(one);
  }

  add({ hold, shares }: Held): void {
    if (hold !== 'none') for (const share of shares) this.change(share, hold, 1);
  }

  remove({ hold, shares }: Held): void {
    if (hold !== 'none') for (const share of shares) this.change(share, hold, -1);
  }

  setBudget(budget: GpuBudget): void {
    this.budget = budget;
    this.openNodes.forget();
  }

  /** No step holds anything. */
  get isIdle(): boolean {
    return this.cpusHeld === 0 && this.gpusHeld === 0;
  }

  /** Some step holds a core whose threads it does not all use. */
  get hasIdleThreads(): boolean {
    return this.idleThreads > 0;
  }

  stepsOn(host: string): number {
    const { exclusive, shared } = this.usage.get(host) ?? UNUSED;
    return exclusive + shared;
  }

  /** A quick no, from the totals alone. */
  isPlainlyTooFull(shape: Shape): boolean {
    const lacksCpus =
      !shape.overcommit && shape.ranks * shape.cpusPerRank > this.nodeSet.cpus - this.cpusHeld;
    return lacksCpus || shape.ranks * shape.gpusPerRank > this.nodeSet.gpus - this.gpusHeld;
  }

  /** `reach` keeps a shared step to the first so many GPUs of a node that has at least that many. */
  room(node: Node, shape: Shape, reach = Infinity): Room {
    const used = this.usage.get(node.name) ?? UNUSED;
    const freeCores = coresOf(node) - used.coreCount;
    const freeCpus = Math.min(freeCores * threadsFor(node, shape), node.cpus - used.coreCount * node.threads);
    const freeMemory = (node.memoryMiB ?? Infinity) - used.memoryMiB - shape.memoryPerNode;
    return {
      cpus: shape.allCpus && used.coreCount > 0 ? 0 : Math.max(0, Math.floor(freeCpus / shape.cpusPerRank)),
      gpus: this.gpuRoom(node, shape, reach),
      memory: memoryRoom(freeMemory, shape),
      gres: gresRoom(node, used.gres, shape),
      kind: (shape.hold === 'shared' ? used.exclusive : used.shared) > 0 ? 0 : Infinity,
      steps: shape.inWorker || used.exclusive + used.shared < this.nodeSet.stepsPerNode ? Infinity : 0,
    };
  }

  /** Chooses the cores and GPUs for `ranks` ranks on a node with room for them. It does not claim them. */
  choose(node: Node, shape: Shape, ranks: number, reach = Infinity): Share {
    const gpus = sharesGpu(shape)
      ? chooseSlices(this.sliceOffers(node, shape, reach), shape, ranks)
      : { gpus: this.chooseWholeGpus(node, shape, ranks, reach) };
    const cores = this.chooseCores(node, shape, ranks, gpus.gpus);
    const memoryMiB = shape.memoryPerNode + ranks * shape.memoryPerRank;
    const spare = cores.length * threadsFor(node, shape) - ranks * shape.cpusPerRank;
    const idleThreads = spare > 0 && !shape.allCpus ? spare : undefined;
    const gres = gresOfRanks(shape, ranks);
    return { host: node.name, ranks, cores, idleThreads, memoryMiB, ...gpus, gres };
  }

  /** Where memory has not been measured, as on paper, any size fits, and slices are spread evenly. */
  sliceOffers(node: Node, shape: Shape, reach = Infinity): SliceOffer[] {
    const { gpus, sharers } = this.usage.get(node.name) ?? UNUSED;
    return node.gpus.flatMap((gpu, position) => {
      if (!suits(node, position, shape, reach)) return [];
      const [claimedMiB = 0, users = 0] = [gpus[position], sharers[position]];
      const budget = this.budget?.(node.name, gpu.id) ?? gpu.memory?.totalMiB ?? WHOLE_GPU_MIB;
      const isHeld = claimedMiB >= WHOLE_GPU_MIB;
      return [{ gpu, freeMiB: Math.max(0, budget - claimedMiB), sharers: users, isHeld }];
    });
  }

  private chooseCores(node: Node, shape: Shape, ranks: number, gpus: string[]): number[] {
    const used = this.usage.get(node.name) ?? UNUSED;
    const coresUpTo = (rank: number) => Math.ceil((rank * shape.cpusPerRank) / threadsFor(node, shape));
    const takesAny = !node.numaOfCore && !shape.allCpus;
    const free: number[] = [];
    for (let i = 0; i < coresOf(node) && !(takesAny && free.length >= coresUpTo(ranks)); i++) {
      const core = node.cpuIds?.[i] ?? i;
      if (!used.cores[core]) free.push(core);
    }
    if (takesAny || shape.allCpus) return free;
    const needs = range(ranks).map((rank) => ({
      count: coresUpTo(rank + 1) - coresUpTo(rank),
      gpu: gpus[ownGpuPosition(rank, ranks, gpus.length)],
    }));
    return nearCores(node, free, needs);
  }

  private chooseWholeGpus(node: Node, shape: Shape, ranks: number, reach: number): string[] {
    const count = shape.allGpus ? Infinity : shape.gpusPerNode || ranks * shape.gpusPerRank;
    if (count === 0) return [];
    const { sharers } = this.usage.get(node.name) ?? UNUSED;
    const free = this.freeGpus(node, shape, reach);
    // Ranks that were dealt a GPU do not hold it, and are only kept clear of where that is possible.
    if (free.length > count) free.sort((a, b) => (sharers[a] ?? 0) - (sharers[b] ?? 0));
    return free.slice(0, count).flatMap((position) => node.gpus[position]?.id ?? []);
  }

  /** The positions of the node's GPUs that no step holds, and that suit the shape. */
  private freeGpus(node: Node, shape: Shape, reach: number): number[] {
    const { gpus, gpuCount } = this.usage.get(node.name) ?? UNUSED;
    if (gpuCount === node.gpus.length) return [];
    return range(node.gpus.length).filter(
      (position) => !gpus[position] && suits(node, position, shape, reach),
    );
  }

  private gpuRoom(node: Node, shape: Shape, reach: number): number {
    if (shape.allGpus) return this.usage.get(node.name)?.gpuCount ? 0 : Infinity;
    if (sharesGpu(shape)) return sliceRoom(this.sliceOffers(node, shape, reach), shape);
    if (shape.gpusPerRank) return Math.floor(this.freeGpus(node, shape, reach).length / shape.gpusPerRank);
    return !shape.gpusPerNode || this.freeGpus(node, shape, reach).length >= shape.gpusPerNode ? Infinity : 0;
  }

  /** Another process may hold cores or GPUs that this one cannot even see. Those do not count here. */
  private change(share: Share, hold: 'exclusive' | 'shared', sign: 1 | -1): void {
    const index = this.nodeSet.index.get(share.host) ?? -1;
    const node = this.nodeSet.nodes[index];
    if (!node) return;
    const used = this.usage.get(share.host) ?? unused(coresOf(node), node.gpus.length);
    this.usage.set(share.host, used);
    this.cpusHeld -= cpusHeldOn(node, used);
    this.gpusHeld -= used.gpuCount;
    this.idleThreads += sign * (share.idleThreads ?? 0);
    used[hold] += sign;
    used.memoryMiB += sign * share.memoryMiB;
    if (share.gres) used.gres = plusGres(used.gres, share.gres, sign);
    for (const core of share.cores) {
      if (node.cpuIds?.includes(core) ?? core < coresOf(node))
        used.coreCount += tally(used.cores, core, sign);
    }
    tallyGpus(node, used, share, sign);
    this.cpusHeld += cpusHeldOn(node, used);
    this.gpusHeld += used.gpuCount;
    if (sign < 0) this.openNodes.free(index);
  }
}

function tallyGpus(node: Node, used: Usage, { gpus, gpuMiB }: Share, sign: 1 | -1): void {
  for (const id of gpus) {
    const position = node.gpus.findIndex((gpu) => gpu.id === id);
    if (position < 0) continue;
    used.gpuCount += tally(used.gpus, position, sign * (gpuMiB ?? WHOLE_GPU_MIB));
    if (gpuMiB !== undefined) tally(used.sharers, position, sign);
  }
}

/** Adds to one entry. Returns 1 if it was free and is now held, and -1 for the reverse. */
function tally(held: number[], index: number, amount: number): number {
  const before = held[index] ?? 0;
  held[index] = before + amount;
  return Math.sign(before + amount) - Math.sign(before);
}

function memoryRoom(freeMiB: number, { memoryPerRank }: Shape): number {
  if (freeMiB < 0) return 0;
  return memoryPerRank ? Math.floor(freeMiB / memoryPerRank) : Infinity;
}

/** Where a rank's own GPUs start among its step's on the node. More ranks than GPUs go round them. */
export function ownGpuPosition(localRank: number, ranks: number, gpus: number): number {
  return (localRank * Math.max(1, Math.floor(gpus / ranks))) % (gpus || 1);
}

export function threadsFor(node: Node, shape: Shape): number {
  return Math.min(node.threads, shape.threadsPerCore ?? Infinity);
}

function cpusHeldOn({ cpus, threads }: Node, { coreCount }: Usage): number {
  return Math.min(cpus, coreCount * threads);
}

function suits({ gpus }: Node, position: number, { gpuType }: Shape, reach: number): boolean {
  const isSeen = reach === Infinity || (gpus.length >= reach && position < reach);
  return isSeen && (!gpuType || (gpus[position]?.type ?? gpuType) === gpuType);
}
