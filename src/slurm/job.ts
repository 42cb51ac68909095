import { gpuEntries, type Header, type Node, plainGpus } from '../allocation/allocation.ts';
import { at, Refusal } from '../base/errors.ts';
import { expandHosts } from '../base/hostlist.ts';
import { sum } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { readSize } from '../base/units.ts';
import { count, shown } from '../base/words.ts';
import type { Hardware, JobDetail } from './scontrol.ts';

export const HETEROGENEOUS =
  'this is a heterogeneous job. Each of its components is an allocation of its own, and costep places steps in one.\n' +
  'Submit the components as separate jobs, or start these steps with srun --het-group.';

export function jobIdIn(env: Environment): string | undefined {
  return env.SLURM_JOB_ID || env.SLURM_JOBID || undefined;
}

/** The step that this process runs in. salloc's interactive step has a huge number and holds nothing. */
export function enclosingStepIn(env: Environment): string | undefined {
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

/** Joins what the variables and scontrol say. A node that the job has lost is not in `detail`. */
export function nodesOf(env: Environment, detail: JobDetail, hardware: Map<string, Hardware>): Node[] {
  const stated = new Map(hostsIn(env).map(({ name, cpus }) => [name, cpus]));
  const uncounted = detail.nodes.filter(({ cpus }) => cpus === undefined).length;
  const remainder = Math.floor(((detail.cpus ?? 0) - sum(detail.nodes, ({ cpus }) => cpus ?? 0)) / uncounted);
  const threadLimit =
    Number(env.SLURM_THREADS_PER_CORE) || (env.SLURM_HINT === 'nomultithread' ? 1 : Infinity);
  return detail.nodes.map(({ name, cpus: counted, memoryMiB, gpus }) => {
    const { threads: all = 1, smt, installedGpus } = hardware.get(name) ?? {};
    const threads = Math.min(all, threadLimit);
    // CPU_IDs counts every thread of a core, also where the job may use only one.
    const usable = counted === undefined ? Infinity : Math.ceil((counted * threads) / all);
    const cpus = Math.min(stated.get(name) ?? counted ?? Math.max(1, remainder), usable);
    return { name, cpus, threads, smt, memoryMiB, gpus, installedGpus };
  });
}

/** The job as its variables alone describe it. They tell of this node's GPUs and memory only. */
export function assumeFromVariables(env: Environment): { nodes: Node[]; header: Header; assumed: string } {
  const hosts = hostsIn(env);
  const lastNumber = (text = '') => Number(/\d+$/.exec(text)?.[0]) || undefined;
  const gpus = plainGpus(
    Math.min(
      1024,
      lastNumber(env.SLURM_GPUS_ON_NODE) ??
        lastNumber(env.SLURM_GPUS_PER_NODE) ??
        gpuEntries(env.SLURM_JOB_GPUS).length,
    ),
  );
  const nodes = hosts.map(({ name, cpus = lastNumber(env.SLURM_CPUS_ON_NODE) ?? 1 }) => {
    const memoryMiB =
      readSize(env.SLURM_MEM_PER_NODE ?? '') ?? (readSize(env.SLURM_MEM_PER_CPU ?? '') ?? 0) * cpus;
    return { name, cpus, threads: 1, memoryMiB: memoryMiB || undefined, gpus };
  });
  const header = {
    tasks: lastNumber(env.SLURM_NTASKS) ?? (lastNumber(env.SLURM_NTASKS_PER_NODE) ?? 1) * nodes.length,
    cpusPerTask: lastNumber(env.SLURM_CPUS_PER_TASK) ?? 1,
    gpusPerTask: lastNumber(env.SLURM_GPUS_PER_TASK),
  };
  return {
    nodes,
    header,
    assumed: `assuming that every node has ${count(gpus.length, 'GPU')}, as this one has, and one thread a core`,
  };
}
