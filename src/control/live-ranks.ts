// What a running step's ranks are doing, asked from any node.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Allocation } from '../allocation/allocation.ts';
import { GPU_VARIABLES } from '../allocation/allocation.ts';
import { readMachine } from '../allocation/machine.ts';
import { Refusal } from '../base/errors.ts';
import { expandHosts, foldHosts } from '../base/hostlist.ts';
import { groupBy, sum } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import type { StepProcess } from '../engine/ports.ts';
import { type GpuUse, readGpuUse } from '../gpu/use.ts';
import { findProcesses } from '../probe/inspect.ts';
import { Probe } from '../probe/probe.ts';
import { addStacks } from '../probe/stacks.ts';
import { livenessOf } from '../record/liveness.ts';
import type { RecordedAttempt, RunRecord } from '../record/read.ts';
import { jobIdIn } from '../slurm/job.ts';
import { removing } from '../slurm/leaked-variables.ts';
import { readJob } from '../slurm/queries.ts';

export interface LiveRanks {
  ranks: LiveRank[];
  /** The ranks' programs, without their shells. */
  processes: StepProcess[];
  /** Why some nodes could not be looked at, by host. */
  failures: Map<string, string>;
}

/** `pid`, `command` and `state` are those of its busiest program. The use is that of all its processes. */
export interface LiveRank extends Pick<StepProcess, 'rank' | 'host' | 'pid' | 'command' | 'state'> {
  /** How many CPUs it keeps busy now. */
  cpuUse: number;
  cpuSeconds: number;
  gpus: GpuUse[];
}

/** The kernel counts CPU time in hundredths of a second. */
const SAMPLE_SECONDS = 0.5;

export async function readLiveRanks(
  run: RunRecord,
  attempt: RecordedAttempt,
  withStacks: boolean,
): Promise<LiveRanks> {
  const hosts = attempt.shares.map(({ host }) => host);
  const site = await siteOf(run, hosts);
  if (typeof site === 'string')
    return { ranks: [], processes: [], failures: new Map(hosts.map((host) => [host, site])) };
  const subject = {
    claim: attempt.claim,
    placement: { shares: attempt.shares, hosts: expandHosts(attempt.hosts) },
    ranks: attempt.ranks.map(({ rank, pid, host }) => ({ rank, pid, host: run.job ? host : undefined })),
  };
  const probe = new Probe(site.allocation, site.env);
  // A lone step on a workstation may use a GPU that it did not ask for.
  const mayUseGpus = !run.job || attempt.shares.some(({ gpus }) => gpus.length > 0);
  const gpuUse = mayUseGpus ? readGpuUse(site.allocation, site.env, hosts) : [];
  try {
    const before = await findProcesses(probe, subject);
    const from = now();
    await sleep(SAMPLE_SECONDS * 1000);
    const { processes, failures } = await findProcesses(probe, subject);
    const seconds = now() - from;
    const programs = processes.filter(({ isWrapper }) => !isWrapper);
    const [traced, uses] = await Promise.all([withStacks ? addStacks(probe, programs) : programs, gpuUse]);
    return { ranks: ranksOf(processes, before.processes, seconds, uses), failures, processes: traced };
  } finally {
    await probe.close();
  }
}

/** What it takes to start a probe where the run is, or why that cannot be done from here. */
async function siteOf(
  run: RunRecord,
  hosts: string[],
): Promise<{ allocation: Allocation; env: Environment } | string> {
  const { job } = run;
  if (!job && livenessOf(run) === 'unknown')
    return `it runs without Slurm, so costep show must run on ${run.host} too`;
  if (!job) {
    // The step's GPUs need not be among this shell's.
    const env = { ...process.env, ...Object.fromEntries(GPU_VARIABLES.map((name) => [name, undefined])) };
    return { allocation: await readMachine(env, true), env };
  }
  const isInside = job.id === jobIdIn(process.env);
  const ofOtherJob = removing(process.env, /^(SLURM_(?!CONF)|SLURMD_|SRUN_)/);
  const env = isInside ? process.env : { ...process.env, ...ofOtherJob, SLURM_JOB_ID: job.id };
  try {
    // The node list serves where the site hides a job's nodes.
    const known = { SLURM_JOB_NODELIST: foldHosts(hosts), ...(isInside ? env : {}) };
    const allocation = await readJob(job.id, known);
    if (job.cluster && allocation.job?.cluster && allocation.job.cluster !== job.cluster)
      return `its job is on the cluster ${job.cluster}`;
    return { allocation, env };
  } catch (error) {
    if (error instanceof Refusal) return `Slurm has no running job ${job.id} on this cluster`;
    throw error;
  }
}

function ranksOf(all: StepProcess[], before: StepProcess[], seconds: number, uses: GpuUse[]): LiveRank[] {
  const usesOf = groupBy(uses, ({ host, pid }) => `${host} ${pid}`);
  const placeOf = ({ host, rank }: StepProcess) => `${host} ${rank}`;
  const cpuSecondsOf = (own: StepProcess[] = []) => sum(own, ({ cpuSeconds }) => cpuSeconds);
  const earlier = groupBy(before, placeOf);
  const ranks = [...groupBy(all, placeOf)].flatMap(([place, own]) => {
    const [busiest] = own.filter(({ isWrapper }) => !isWrapper).sort((a, b) => b.cpuSeconds - a.cpuSeconds);
    if (!busiest) return [];
    const { rank, host, pid, command, state } = busiest;
    const cpuSeconds = cpuSecondsOf(own);
    const cpuUse = Math.max(0, cpuSeconds - cpuSecondsOf(earlier.get(place))) / seconds;
    const gpus = own.flatMap((one) => usesOf.get(`${host} ${one.pid}`) ?? []);
    return [{ rank, host, pid, command, state, cpuSeconds, cpuUse, gpus }];
  });
  return ranks.sort((a, b) => (a.rank ?? 0) - (b.rank ?? 0));
}
