import { coresOf, type Node } from '../allocation/allocation.ts';
import { sum, unique } from '../base/lists.ts';
import type { Held, Shape, Share } from './shape.ts';

/** The memory that costep's slices may add up to on a GPU. */
export type GpuBudget = (host: string, gpu: string) => number;

/** How many ranks of a shape a node has room for, by each resource. */
export interface Room {
  cpus: number;
  gpus: number;
  memory: number;
  /** 0 while the node carries the other kind of step. */
  kind: number;
}

/** The facts about a set of nodes that never change, worked out once for all its pools. */
export class NodeSet {
  readonly index: Map<string, number>;
  readonly gpuCounts: number[];
  readonly cpus: number;
  readonly gpus: number;

  constructor(readonly nodes: readonly Node[]) {
    this.index = new Map(nodes.map(({ name }, index) => [name, index]));
    this.gpuCounts = unique(nodes.map(({ gpus }) => gpus.length))
      .filter(Boolean)
      .sort((a, b) => a - b);
    this.cpus = sum(nodes, ({ cpus }) => cpus);
    this.gpus = sum(nodes, ({ gpus }) => gpus.length);
  }

  node(host: string): Node | undefined {
    return this.nodes[this.index.get(host) ?? -1];
  }
}

/** Plain lists: with sets and maps, a plan for thousands of nodes spends its time on growing them. */
interface Usage {
  /** Whether each core is held, by its number. */
  cores: boolean[];
  coreCount: number;
  memoryMiB: number;
  /** MiB claimed on each GPU, in the node's order; Infinity when it is held whole. */
  gpus: number[];
  gpuCount: number;
  exclusive: number;
  shared: number;
}

const unused = (cores = 0, gpus = 0): Usage => ({
  cores: Array<boolean>(cores).fill(false),
  coreCount: 0,
  memoryMiB: 0,
  gpus: Array<number>(gpus).fill(0),
  gpuCount: 0,
  exclusive: 0,
  shared: 0,
});
const UNUSED = unused();

/** Where GPU memory has not been measured, as on paper, slices always fit and are spread evenly. */
const UNMEASURED: GpuBudget = () => 2 ** 40;

/** What is free on each node. */
export class Pool {
  /** For each shape, a node before which none has room. It spares each search the nodes that are full. */
  readonly searchFrom = new Map<string, number>();
  private readonly usage = new Map<string, Usage>();
  private cpusHeld = 0;
  private gpusHeld = 0;

  constructor(
    readonly nodeSet: NodeSet,
    held: Iterable<Held> = [],
    readonly budget: GpuBudget = UNMEASURED,
  ) {
    for (const one of held) this.add(one);
  }

  add({ hold, shares }: Held): void {
    if (hold !== 'none') for (const share of shares) this.change(share, hold, 1);
  }

  remove({ hold, shares }: Held): void {
    if (hold !== 'none') for (const share of shares) this.change(share, hold, -1);
    this.searchFrom.clear();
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
      cpus: Math.max(0, Math.floor(freeCpus / shape.cpusPerRank)),
      gpus: this.gpuRoom(node, shape, reach),
      memory:
        freeMemory < 0 ? 0 : shape.memoryPerRank ? Math.floor(freeMemory / shape.memoryPerRank) : Infinity,
      kind: (shape.hold === 'shared' ? used.exclusive : used.shared) > 0 ? 0 : Infinity,
    };
  }

  /** Chooses the cores and GPUs for `ranks` ranks on a node with room for them. It does not claim them. */
  choose(node: Node, shape: Shape, ranks: number, reach = Infinity): Share {
    const used = this.usage.get(node.name) ?? UNUSED;
    const wanted = Math.ceil((ranks * shape.cpusPerRank) / threadsFor(node, shape));
    const cores: number[] = [];
    for (let i = 0; i < coresOf(node) && cores.length < wanted; i++) {
      const core = node.cpuIds?.[i] ?? i;
      if (!used.cores[core]) cores.push(core);
    }
    const host = node.name;
    const memoryMiB = shape.memoryPerNode + ranks * shape.memoryPerRank;
    if (!shape.gpuMiB) {
      const gpus = this.freeGpus(node, shape, reach).slice(0, shape.gpusPerNode || ranks * shape.gpusPerRank);
      return { host, ranks, cores, memoryMiB, gpus };
    }
    const offers = this.sliceOffers(node, shape, reach);
    const gpus = Array.from({ length: ranks }, () => {
      const best = offers.reduce((a, b) => (b.freeMiB > a.freeMiB ? b : a));
      best.freeMiB -= shape.gpuMiB;
      return best.id;
    });
    return { host, ranks, cores, memoryMiB, gpus, gpuMiB: shape.gpuMiB };
  }

  /** The memory that slices may still claim on each GPU of a node. */
  sliceOffers(node: Node, shape: Shape, reach = Infinity): { id: string; freeMiB: number }[] {
    const { gpus } = this.usage.get(node.name) ?? UNUSED;
    return node.gpus.flatMap(({ id }, position) =>
      suits(node, position, shape, reach)
        ? [{ id, freeMiB: Math.max(0, this.budget(node.name, id) - (gpus[position] ?? 0)) }]
        : [],
    );
  }

  private freeGpus(node: Node, shape: Shape, reach: number): string[] {
    const { gpus, gpuCount } = this.usage.get(node.name) ?? UNUSED;
    const free: string[] = [];
    if (gpuCount === node.gpus.length) return free;
    node.gpus.forEach(({ id }, position) => {
      if (!gpus[position] && suits(node, position, shape, reach)) free.push(id);
    });
    return free;
  }

  private gpuRoom(node: Node, shape: Shape, reach: number): number {
    if (shape.gpuMiB)
      return sum(this.sliceOffers(node, shape, reach), ({ freeMiB }) => Math.floor(freeMiB / shape.gpuMiB));
    if (shape.gpusPerRank) return Math.floor(this.freeGpus(node, shape, reach).length / shape.gpusPerRank);
    return !shape.gpusPerNode || this.freeGpus(node, shape, reach).length >= shape.gpusPerNode ? Infinity : 0;
  }

  /** Another process may hold cores or GPUs that this one cannot even see. Those do not count here. */
  private change(share: Share, hold: 'exclusive' | 'shared', sign: 1 | -1): void {
    const node = this.nodeSet.node(share.host);
    if (!node) return;
    const used = this.usage.get(share.host) ?? unused(coresOf(node), node.gpus.length);
    this.usage.set(share.host, used);
    this.cpusHeld -= cpusHeldOn(node, used);
    this.gpusHeld -= used.gpuCount;
    used[hold] += sign;
    used.memoryMiB += sign * share.memoryMiB;
    for (const core of share.cores) {
      const isSeen = node.cpuIds?.includes(core) ?? core < coresOf(node);
      if (!isSeen || Boolean(used.cores[core]) === sign > 0) continue;
      used.cores[core] = sign > 0;
      used.coreCount += sign;
    }
    for (const id of share.gpus) {
      const position = node.gpus.findIndex((gpu) => gpu.id === id);
      if (position < 0) continue;
      const before = used.gpus[position] ?? 0;
      const claimed = Math.max(0, share.gpuMiB ? before + sign * share.gpuMiB : sign * Infinity);
      used.gpus[position] = claimed;
      used.gpuCount += Math.sign(claimed) - Math.sign(before);
    }
    this.cpusHeld += cpusHeldOn(node, used);
    this.gpusHeld += used.gpuCount;
  }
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
