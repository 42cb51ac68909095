import type { Allocation } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { foldHosts } from '../base/hostlist.ts';
import { now } from '../base/timers.ts';
import { type Answer, ask, type Environment } from '../base/tool.ts';
import { assumeFromVariables, enclosingStepIn, HETEROGENEOUS, hostsIn, nodesOf } from './job.ts';
import { NEWEST, releaseOf } from './releases.ts';
import {
  configValue,
  type JobDetail,
  parseJob,
  parseNodes,
  parseSteps,
  type RunningStep,
} from './scontrol.ts';

/** Reads the allocation of the job that costep runs in. */
export async function readJob(id: string, env: Environment): Promise<Allocation> {
  if (Number(env.SLURM_HET_SIZE ?? env.SLURM_PACK_SIZE) > 1) throw new Refusal(HETEROGENEOUS);
  const hosts = hostsIn(env).map(({ name }) => name);
  const [jobAnswer, configAnswer, nodeAnswer] = await Promise.all([
    showJob(id),
    ask('scontrol', ['show', 'config']),
    showNodes(hosts),
  ]);
  const detail = parseJob(textOf(jobAnswer), id);
  refuseUnusable(id, detail, jobAnswer);

  const config = textOf(configAnswer);
  const assumptions: string[] = [];
  const version = configValue(config, 'SLURM_VERSION') ?? textOf(await ask('srun', ['--version']));
  const hasVersion = /\d\.\d/.test(version);
  if (!hasVersion) assumptions.push(`srun does not tell its release; assuming Slurm ${NEWEST.version}`);
  const stepId = enclosingStepIn(env);
  const known = {
    kind: 'slurm',
    release: hasVersion ? releaseOf(version) : NEWEST,
    inside: stepId ? { stepId } : undefined,
    assumptions,
    job: {
      id,
      ...jobKeyIn(env),
      endsAt:
        detail.secondsLeft === undefined
          ? Number(env.SLURM_JOB_END_TIME) || undefined
          : now() + detail.secondsLeft,
      maxStepCount: Number(configValue(config, 'MaxStepCount')) || undefined,
      bindsCpus: config ? /affinity|cgroup/.test(configValue(config, 'TaskPlugin') ?? '') : undefined,
      tracksGpus: /gres\/gpu/.test(configValue(config, 'AccountingStorageTRES') ?? ''),
      accounting: config
        ? /slurmdbd|filetxt|mysql/.test(configValue(config, 'AccountingStorageType') ?? '')
        : undefined,
    },
  } as const;

  if (detail.nodes.length > 0) {
    const described = hosts.length > 0 ? nodeAnswer : await showNodes(detail.nodes.map(({ name }) => name));
    if (!described.ok) assumptions.push(`${described.reason}; assuming one thread a core`);
    return { ...known, nodes: nodesOf(env, detail, parseNodes(textOf(described))), header: detail.header };
  }
  const why = jobAnswer.ok ? 'scontrol shows no detail of this job' : jobAnswer.reason;
  if (hosts.length === 0)
    throw new Refusal(
      `SLURM_JOB_ID is ${id}, but SLURM_JOB_NODELIST is not set and ${why}. Run costep inside the job.`,
    );
  const { nodes, header, assumed } = assumeFromVariables(env);
  assumptions.unshift(`${why}; ${assumed}`);
  return { ...known, nodes, header };
}

/** With the job's id, these tell it from every other job and from its own earlier incarnations. */
export function jobKeyIn(env: Environment): { cluster: string; restarts: number } {
  return { cluster: env.SLURM_CLUSTER_NAME ?? '', restarts: Number(env.SLURM_RESTART_COUNT) || 0 };
}

export async function readJobDetail(id: string): Promise<JobDetail> {
  return parseJob(textOf(await showJob(id)), id);
}

/** Nothing when scontrol cannot say. */
export async function readRunningSteps(jobId: string): Promise<RunningStep[] | undefined> {
  const answer = await ask('scontrol', ['show', 'step', jobId]);
  return answer.ok ? parseSteps(answer.text) : undefined;
}

/** Those of `hosts` that are down, or no longer in the job. */
export async function readLostHosts(jobId: string, hosts: string[]): Promise<string[]> {
  const [detail, answer] = await Promise.all([readJobDetail(jobId), showNodes(hosts)]);
  const hardware = parseNodes(textOf(answer));
  const kept = new Set(detail.nodes.map(({ name }) => name));
  return hosts.filter((host) => hardware.get(host)?.down || (kept.size > 0 && !kept.has(host)));
}

function refuseUnusable(id: string, detail: JobDetail, answer: Answer): void {
  if (detail.heterogeneous) throw new Refusal(HETEROGENEOUS);
  const isUnknown = !answer.ok && /Invalid job id/.test(answer.reason);
  if (isUnknown || !/^(RUNNING|CONFIGURING|SUSPENDED|RESIZING)$/.test(detail.state ?? 'RUNNING')) {
    const state = isUnknown ? 'Slurm knows no such job' : `that job is ${detail.state}`;
    throw new Refusal(
      `SLURM_JOB_ID is ${id}, but ${state}. Start a new allocation with salloc or sbatch, or pass --local.`,
    );
  }
}

function showJob(id: string): Promise<Answer> {
  return ask('scontrol', ['--details', 'show', 'job', id]);
}

async function showNodes(hosts: string[]): Promise<Answer> {
  const list = foldHosts(hosts);
  // One argument may be 128 KiB long. Past that, the whole cluster is asked for.
  return list
    ? ask('scontrol', ['--oneliner', 'show', 'node', ...(list.length < 100_000 ? [list] : [])])
    : { ok: true, text: '' };
}

function textOf(answer: Answer): string {
  return answer.ok ? answer.text : '';
}
