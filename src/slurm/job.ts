import {
  type Allocation,
  gpuEntries,
  type Header,
  type Node,
  numberedGpus,
  plainGpus,
} from '../allocation/allocation.ts';
import { at, Refusal } from '../base/errors.ts';
import { expandHosts } from '../base/hostlist.ts';
import { range, sum } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { readSize } from '../base/units.ts';
import { count, shown } from '../base/words.ts';
import { parseGpuParts, parseOtherGres } from './gres.ts';
import type { Hardware, JobDetail } from './scontrol.ts';

/** Slurm's own limit. */
const MOST_COMPONENTS = 128;
const MOST_GPUS = 1024;

export function jobIdIn(env: Environment): string | undefined {
  return env.SLURM_JOB_ID || env.SLURM_JOBID || undefined;
}

/**
 * The step that the variables name, of this job or of the one that submitted it: `readEnclosingStep` tells which.
 * The batch script (-5 from 26.05) and salloc's interactive step (a huge number) are no steps.
 */
export function stepIdIn(env: Environment): string | undefined {
  return /^\d{1,9}$/.test(env.SLURM_STEP_ID ?? '') ? env.SLURM_STEP_ID : undefined;
}

/** The job's nodes and their CPUs, in Slurm's order: the two variables line up, so neither is ever sorted. */
export function hostsIn(env: Environment): { name: string; cpus?: number }[] {
  const list = env.SLURM_JOB_NODELIST ?? env.SLURM_NODELIST;
  if (!list) return [];
  const names = at('SLURM_JOB_NODELIST', () => expandHosts(list));
  const cpus = env.SLURM_JOB_CPUS_PER_NODE ? parseCpusPerNode(env.SLURM_JOB_CPUS_PER_NODE, names.length) : [];
  return names.map((name, index) => ({ name, cpus: cpus[index] }));
}

/** "72(x2),36". */
export function parseCpusPerNode(text: string, nodes: number): number[] {
  const refuse = (reason: string) =>
    new Refusal(`SLURM_JOB_CPUS_PER_NODE: ${shown(text)} ${reason}. Leave it as Slurm set it.`);
  const runs = text.split(',').map((run) => {
    const [, cpus, times = 1] = /^([1-9]\d{0,4})(?:\(x(\d+)\))?$/.exec(run) ?? [];
    if (!cpus) throw refuse('is not a list such as 72(x2),36');
    return { cpus: Number(cpus), times: Number(times) };
  });
  const covered = sum(runs, ({ times }) => times);
  if (covered !== nodes)
    throw refuse(`covers ${count(covered, 'node')}, but SLURM_JOB_NODELIST names ${nodes}`);
  return runs.flatMap(({ cpus, times }) => Array<number>(times).fill(cpus));
}

/** The variables of each component of a heterogeneous job, as an ordinary job would have them. Nothing in any other job. */
export function componentsIn(env: Environment): Environment[] | undefined {
  const size = Math.min(MOST_COMPONENTS, Number(env.SLURM_HET_SIZE ?? env.SLURM_PACK_SIZE));
  if (!(size > 1)) return undefined;
  return range(size).map((group) =>
    Object.fromEntries(
      Object.entries(env).flatMap(([name, value]) => {
        const [, plain, number] = /^(.*)_(?:HET|PACK)_GROUP_(\d+)$/.exec(name) ?? [];
        return Number(number) === group ? [[plain, value]] : [];
      }),
    ),
  );
}

export type Resources = Pick<Allocation, 'nodes' | 'header' | 'components'>;

/** Joins what the variables and scontrol say. A node that the job has lost is not in `detail`. */
export function resourcesOf(env: Environment, detail: JobDetail, hardware: Map<string, Hardware>): Resources {
  if (!detail.components) return { nodes: nodesOf(env, detail, hardware), header: detail.header };
  const variables = componentsIn(env);
  return asOnePool(
    detail.components.map((component, group) => ({
      jobId: component.id ?? '',
      header: component.header,
      nodes: nodesOf(variables?.[group] ?? {}, component, hardware),
    })),
  );
}

/** Slurm starts the components of a heterogeneous job on different nodes. */
function asOnePool(parts: { jobId: string; header?: Header; nodes: Node[] }[]): Resources {
  const components = parts.map(({ jobId, header, nodes }) => ({
    jobId,
    header: header && { ...header, gpus: sum(nodes, ({ gpus }) => gpus.length) },
  }));
  return {
    nodes: parts.flatMap(({ nodes }, hetGroup) => nodes.map((node) => ({ ...node, hetGroup }))),
    header: components[0]?.header,
    components,
  };
}

function nodesOf(env: Environment, detail: JobDetail, hardware: Map<string, Hardware>): Node[] {
  const stated = new Map(hostsIn(env).map(({ name, cpus }) => [name, cpus]));
  const uncounted = detail.nodes.filter(({ cpus }) => cpus === undefined).length;
  const remainder = Math.floor(((detail.cpus ?? 0) - sum(detail.nodes, ({ cpus }) => cpus ?? 0)) / uncounted);
  const threadLimit =
    Number(env.SLURM_THREADS_PER_CORE) ||
    (env.SLURM_HINT === 'nomultithread' ? 1 : (detail.threadsPerCore ?? Infinity));
  return detail.nodes.map(({ name, cpus: counted, ...resources }) => {
    const cpusOfCores = stated.get(name);
    // Where scontrol may not read the nodes (PrivateData=nodes), its CPU_IDs number cores and not threads.
    if (!hardware.has(name) && counted && cpusOfCores && cpusOfCores % counted === 0) {
      const threads = cpusOfCores / counted;
      return { name, cpus: cpusOfCores, threads, smt: threads > 1, ...resources };
    }
    const { threads: installedThreads = 1, smt, installedGpus } = hardware.get(name) ?? {};
    const threads = Math.min(installedThreads, threadLimit);
    // CPU_IDs and NumCPUs count every thread of a core, also where the job may use only one.
    const usable = (listed: number) => Math.ceil((listed * threads) / installedThreads);
    const cpus = Math.min(
      stated.get(name) ?? usable(counted ?? Math.max(1, remainder)),
      usable(counted ?? Infinity),
    );
    return { name, cpus, threads, smt, ...resources, installedGpus };
  });
}

/**
 * The job from its record without `--details`, which crashes scontrol 22.05 under PrivateData=nodes.
 * Nothing where that leaves open how the GPUs are spread over the nodes.
 */
export function resourcesOfSummary(env: Environment, summary: JobDetail): Resources | undefined {
  const { header, gpus: total, hosts } = summary;
  if (!header || summary.components) return undefined;
  const own = assumeOneJob(env).nodes;
  const tasks = header.gpusPerTask ? parseCpusPerNode(env.SLURM_TASKS_PER_NODE ?? '', own.length) : undefined;
  const each =
    Number(env.SLURM_GPUS_ON_NODE) || (header.gpusPerNode ?? Math.floor((total ?? 0) / own.length));
  const others = header.otherGres?.join(',') ?? '';
  const nodes = own.map((node, index) => ({
    ...node,
    gpus: numberedGpus(
      Array(tasks ? (tasks[index] ?? 0) * (header.gpusPerTask ?? 0) : each).fill(header.gpuType),
    ),
    gpuParts: parseGpuParts(others),
    gres: parseOtherGres(others),
  }));
  const gpus = sum(nodes, (node) => node.gpus.length);
  const held = nodes.filter(({ name }) => hosts.includes(name));
  return gpus === (total ?? gpus) && held.length > 0 ? { nodes: held, header } : undefined;
}

/** The job as its variables alone describe it, and what had to be assumed for that. */
export function assumeFromVariables(env: Environment): Resources & { assumed: string } {
  const variables = componentsIn(env);
  if (!variables) return assumeOneJob(env);
  const parts = variables.map((own) => {
    const isHere = hostsIn(own).some(({ name }) => name === env.SLURMD_NODENAME);
    const local = isHere && { SLURM_GPUS_ON_NODE: env.SLURM_GPUS_ON_NODE };
    return { jobId: own.SLURM_JOB_ID ?? '', ...assumeOneJob({ ...local, ...own }) };
  });
  return {
    ...asOnePool(parts),
    assumed:
      'assuming that other components have only the GPUs of their --gpus-per-node, and one thread a core',
  };
}

/** In the batch script of a job with one node, no GPU and whole cores, the variables tell as much as scontrol. */
export function detailByVariables(env: Environment): JobDetail | undefined {
  const [host, another] = hostsIn(env);
  const isSpecial = (name: string) =>
    /^SLURM_(JOB_GPUS|GPUS|SHARDS|THREADS_PER_CORE|HINT|HET_SIZE)/.test(name);
  if (!host || another || stepIdIn(env) || env.COSTEP_CLAIM || Object.keys(env).some(isSpecial))
    return undefined;
  const { nodes, header } = assumeOneJob(env);
  return {
    hosts: [host.name],
    header,
    nodes: nodes.map(({ name, memoryMiB }) => ({ name, memoryMiB, gpus: [] })),
  };
}

/** The variables tell of this node's GPUs and memory only. */
function assumeOneJob(env: Environment): { nodes: Node[]; header: Header; assumed: string } {
  const hosts = hostsIn(env);
  const lastNumber = (text = '') => Number(/\d+$/.exec(text)?.[0]) || undefined;
  const stated = lastNumber(env.SLURM_GPUS_ON_NODE) ?? lastNumber(env.SLURM_GPUS_PER_NODE);
  const gpus = plainGpus(Math.min(MOST_GPUS, stated ?? gpuEntries(env.SLURM_JOB_GPUS).length));
  const nodes = hosts.map(({ name, cpus = lastNumber(env.SLURM_CPUS_ON_NODE) ?? 1 }) => {
    const memoryMiB =
      readSize(env.SLURM_MEM_PER_NODE ?? '') ?? (readSize(env.SLURM_MEM_PER_CPU ?? '') ?? 0) * cpus;
    return { name, cpus, threads: 1, memoryMiB: memoryMiB || undefined, gpus };
  });
  const header = {
    tasks: lastNumber(env.SLURM_NTASKS) ?? (lastNumber(env.SLURM_NTASKS_PER_NODE) ?? 1) * nodes.length,
    cpusPerTask: lastNumber(env.SLURM_CPUS_PER_TASK) ?? 1,
    cpusPerGpu: lastNumber(env.SLURM_CPUS_PER_GPU),
    gpusPerTask: lastNumber(env.SLURM_GPUS_PER_TASK),
  };
  return {
    nodes,
    header,
    assumed: `assuming that every node has ${count(gpus.length, 'GPU')}, as this one has, and one thread a core`,
  };
}
