import { Refusal } from '../base/errors.ts';

/** A refusal of a step that is sound, and that another allocation could hold. */
export class Misfit extends Refusal {}

/**
 * How a step holds what it was given. Slurm counts `exclusive` steps and picks their GPUs. It does not
 * count `shared` ones, for which costep picks, so a node carries one kind at a time. `none` claims nothing.
 */
export type Hold = 'exclusive' | 'shared' | 'none';

/** Generic resources other than GPUs, by name: `{ nvme: 60 }`. */
export type GresCounts = Record<string, number>;

/** All that placement needs to know of a step. It is plain data, and goes through the ledger. */
export interface Shape {
  ranks: number;
  cpusPerRank: number;
  gpusPerRank: number;
  /** GPUs on each node that the ranks there share, instead of `gpusPerRank`. */
  gpusPerNode: number;
  /** Each rank needs this much memory on one GPU, instead of the whole GPU. */
  gpuMiB: number;
  /** Or that part of one GPU's memory, from 0 to 1. */
  gpuPart?: number;
  /** Or a GPU to share, with no claim on its memory. */
  isDealt?: true;
  /** The most ranks, its own included, with which it shares a GPU. */
  mostSharers?: number;
  /** No two of its ranks may share one. */
  needsDistinctGpus?: true;
  /** Its ranks are clients of MPS. */
  mps?: true;
  gpuType?: string;
  gresPerRank?: GresCounts;
  gresPerNode?: GresCounts;
  memoryPerRank: number;
  memoryPerNode: number;
  threadsPerCore?: number;
  /** Exactly this many nodes, with the ranks spread over them. */
  nodeCount?: number;
  maxPerNode?: number;
  /** Nodes that must each get a rank. */
  required?: string[];
  /** The only nodes that may be used. */
  only?: string[];
  excluded?: string[];
  /** The user's own hostfile. */
  fixed?: string[];
  /** Ranks dealt to a node at each turn; 0 fills the node. */
  plane: number;
  /** The launcher can only go round its list of nodes, and cannot skip one that is full. */
  wraps?: boolean;
  overcommit?: boolean;
  /** The step takes all the job's CPUs, or GPUs, on each of its nodes, as plain srun does. */
  allCpus?: boolean;
  allGpus?: boolean;
  /** Its ranks are counted out one a turn over the nodes with room, as in srun's block. Their order still follows `plane`. */
  spreads?: boolean;
  /** No layout was asked for, so beside other steps it goes to one node where one has room for it all. */
  prefersOneNode?: boolean;
  /** The step is packed, and no Slurm step, so a limit on a node's steps does not hold it back. */
  inWorker?: boolean;
  hold: Hold;
  /**
   * A shared step asks for one count of GPUs on all its nodes, and sees only that many on each. Across
   * nodes the count may be that of the poorest node of the `step`, or on some releases of the `job`.
   */
  gpuReach?: 'step' | 'job';
}

/** One rank that needs nothing, to build other shapes from. */
export const NOTHING: Shape = {
  ranks: 1,
  cpusPerRank: 0,
  gpusPerRank: 0,
  gpusPerNode: 0,
  gpuMiB: 0,
  memoryPerRank: 0,
  memoryPerNode: 0,
  plane: 0,
  hold: 'none',
};

/** What a step holds on one node. */
export interface Share {
  host: string;
  ranks: number;
  /** Positions among the job's cores on the node, or the kernel's numbers where the node has those. */
  cores: number[];
  memoryMiB: number;
  /** The hardware threads of those cores that its ranks did not ask for. */
  idleThreads?: number;
  /** In rank order. Slices of one GPU repeat it. */
  gpus: string[];
  /** What each entry of `gpus` stands for, when that is a slice: 0 for a GPU that was dealt. */
  gpuMiB?: number;
  gres?: GresCounts;
}

export interface Held {
  hold: Hold;
  shares: Share[];
}

/** Something that holds resources now. */
/** A service's `since`. It counts as older than any waiting step, whose reservation would keep out the clients that let it end. */
export const SERVICE_SINCE = 0;

export interface Holder extends Held {
  since: number;
  /** From its estimate. */
  endsAt?: number;
}

export interface Placement extends Held {
  /** One a rank. */
  hosts: string[];
}

export function usesGpus(shape: Shape): boolean {
  return shape.gpusPerRank + shape.gpusPerNode > 0 || sharesGpu(shape) || shape.allGpus === true;
}

/** Each rank has a slice of one GPU, and others may have the rest. */
export function sharesGpu(shape: Shape): boolean {
  return claimsGpuMemory(shape) || shape.isDealt === true;
}

export function claimsGpuMemory({ gpuMiB, gpuPart }: Shape): boolean {
  return gpuMiB > 0 || gpuPart !== undefined;
}

/** How many GPUs a rank may call its own, or 0 where they belong to its node. */
export function gpusOfRank(shape: Shape): number {
  return sharesGpu(shape) ? 1 : shape.gpusPerRank;
}

const keys = new WeakMap<Shape, string>();

/** Equal for shapes that fit in the same places. */
export function keyOf(shape: Shape): string {
  const key = keys.get(shape) ?? JSON.stringify(shape);
  keys.set(shape, key);
  return key;
}
