import { expandNumbers, groupBy } from '../base/lists.ts';
import type { Release } from './slurm-release.ts';

export interface Gpu {
  /** Unique on its node. In a job it is the position among the job's GPUs, never scontrol's index. */
  id: string;
  type?: string;
  /** The N of /dev/nvidiaN or /dev/dri/renderDN, where the GPU is known by its device and not by its position. */
  device?: number;
  /** Without Slurm, how `Allocation.gpuVariable` spells it. */
  entry?: string;
  /** Without Slurm, the process that was using it when costep looked, in words for the user. */
  heldBy?: string;
  /** Once measured. `usableMiB` is what parts of it are parts of: the total, less what the driver or a screen keeps. */
  memory?: { totalMiB: number; usableMiB: number };
  /** Its compute mode is EXCLUSIVE_PROCESS, which lets in one process, or the clients of one MPS server. */
  isExclusive?: boolean;
  /** The run has found that MPS can serve it. */
  hasMps?: boolean;
  /** The NUMA nodes that it is wired to, where the node has `numaOfCore`. */
  nearNuma?: number[];
}

/** Parts of GPUs that Slurm hands out: `--gres=shard:2` or `--gres=mps:50`. */
export interface GpuParts {
  name: 'shard' | 'mps';
  type?: string;
  count: number;
}

export interface Node {
  name: string;
  /** The CPUs that steps can use. */
  cpus: number;
  /** How many of them are on one core. A core belongs to one step. */
  threads: number;
  /** The cores have further hardware threads, whether or not the job uses them. */
  smt?: boolean;
  /** Absent when memory is not tracked. */
  memoryMiB?: number;
  gpus: Gpu[];
  gpuParts?: GpuParts;
  /** The job's consumable generic resources here that are not GPUs or parts of one, by name without type: `{ nvme: 100 }`. */
  gres?: Record<string, number>;
  /** How many GPUs the job has here, where `gpus` is only a step's part of them. */
  jobGpus?: number;
  /** All the node's GPUs, other jobs' included. */
  installedGpus?: number;
  /** The kernel's numbers for the CPUs, where they are known and not mere positions. */
  cpuIds?: number[];
  /** Each core's NUMA node, where there are several and costep has looked. */
  numaOfCore?: ReadonlyMap<number, number>;
  /** Its component, in a heterogeneous job. */
  hetGroup?: number;
}

/** What the job's header gave each of its tasks. */
export interface Header {
  tasks: number;
  cpusPerTask: number;
  cpusPerGpu?: number;
  gpusPerTask?: number;
  gpusPerNode?: number;
  gpuType?: string;
  /** The generic resources on each node that are not GPUs, such as "nic:1". */
  otherGres?: string[];
  /** In a heterogeneous job, the GPUs of this header's component. */
  gpus?: number;
}

/** One component of a heterogeneous job. To Slurm it is a job of its own, with its own steps. */
export interface Component {
  jobId: string;
  header?: Header;
}

export interface ArrayTask {
  id: string;
  index: string;
}

export interface Job {
  id: string;
  cluster: string;
  restarts: number;
  startedAt?: number;
  /** When Slurm will end it, as of the time that it was read. */
  endsAt?: number;
  /** Its place in a job array. SLURM_ARRAY_* may instead be those of the job that submitted it. */
  array?: ArrayTask;
  /** By its record, where Slurm gave one. `tasksAtOnce` is the N of `--array=...%N`. */
  batch?: { isBatch: boolean; mayRequeue: boolean; tasksAtOnce?: number };
  /** The controller answers only a few of a user's requests a second (rl_enable). */
  isRateLimited?: boolean;
  /** Its network allows only a few steps on a node, besides those with `--network=no_vni`. */
  hasSlingshot?: boolean;
  maxStepCount?: number;
  /** Whether sacct has anything to say, where that is known. */
  accounting?: boolean;
  /** Whether Slurm reports the GPUs that a step holds. Many sites do not track them. */
  tracksGpus?: boolean;
  /** Whether the site has a plugin that binds ranks to CPUs, where that is known. */
  bindsCpus?: boolean;
  /** The site has proctrack/cgroup, under which a signal reaches a rank but not the rank's children. */
  tracksByCgroup?: boolean;
  /** srun fills one node before the next (CR_Pack_Nodes). */
  packsNodes?: boolean;
}

export interface Allocation {
  /** `local` starts processes on this machine; `paper` starts nothing. */
  kind: 'slurm' | 'local' | 'paper';
  nodes: Node[];
  release: Release;
  /** In a heterogeneous job, that of the first component, as for srun. */
  header?: Header;
  job?: Job;
  /** Only a heterogeneous job has these. `Node.hetGroup` is an index into them. */
  components?: Component[];
  /** The step that costep itself runs in. With `claim`, it is a costep step, and the nodes are its share, or one `rank`'s. */
  inside?: { stepId?: string; claim?: string; rank?: string };
  /** Without Slurm, the variable that picks among this machine's GPUs. */
  gpuVariable?: string;
  /** The job's record does not tell what each node has, so the other nodes are taken to be like this one. */
  isGuessed?: true;
  /** What could not be read and was assumed, in words for the user. */
  assumptions: string[];
}

export function coresOf(node: Node): number {
  return Math.ceil(node.cpus / node.threads);
}

/**
 * The CPUs of each of the job's cores, from the kernel's lists of those that a shared step may use and of each core's.
 * None where the step may use more cores than the job has: Slurm then confines nothing, and the cores are not known to
 * be ours. Nor are they where the kernel's cores lack the threads that Slurm counts, as in some virtual machines.
 */
export function cpusOfCores(node: Node, allowedList: string, siblingLists: readonly string[]): number[][] {
  const firstThread = new Map<number, number | undefined>();
  for (const threads of node.smt ? siblingLists.map(expandNumbers) : [])
    for (const cpu of threads) firstThread.set(cpu, threads[0]);
  const allowed = expandNumbers(allowedList);
  if (node.smt && allowed.some((cpu) => !firstThread.has(cpu))) return [];
  const cores = [...groupBy(allowed, (cpu) => firstThread.get(cpu) ?? cpu).values()];
  return cores.length <= coresOf(node) ? cores : [];
}

export function gpusOfJob(node: Node | undefined): number {
  return node?.jobGpus ?? node?.gpus.length ?? 0;
}

export function numberedGpus(types: (string | undefined)[]): Gpu[] {
  return types.map((type, position) => ({ id: String(position), type }));
}

export function plainGpus(count: number): Gpu[] {
  return numberedGpus(Array(count).fill(undefined));
}

/** Each of these lists the GPUs that a process may use. Slurm sets the ones that suit the site's hardware. */
export const GPU_VARIABLES = [
  'CUDA_VISIBLE_DEVICES',
  'ROCR_VISIBLE_DEVICES',
  'ZE_AFFINITY_MASK',
  'GPU_DEVICE_ORDINAL',
];

/** Intel's runtime ignores an empty ZE_AFFINITY_MASK, and skips an index that no GPU has. */
export const NO_INTEL_GPU = '9999';

const NO_GPU = ['', '-1', 'NoDevFiles', 'none', 'void', NO_INTEL_GPU];

/** The entries of such a variable. */
export function gpuEntries(list: string | undefined): string[] {
  return (list ?? '').split(/[\s,]+/).filter((entry) => !NO_GPU.includes(entry));
}

/** The kernel numbers render nodes from here on. */
const FIRST_RENDER_NODE = 128;

export function isAmdDevice(device: string): boolean {
  return Number(device) >= FIRST_RENDER_NODE;
}

/** "nvidia0" or "renderD128". */
export function deviceName(device: string): string {
  return `${isAmdDevice(device) ? 'renderD' : 'nvidia'}${device}`;
}
