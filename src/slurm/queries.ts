import type { Allocation, Job } from '../allocation/allocation.ts';
import { NEWEST, type Release, releaseOf } from '../allocation/slurm-release.ts';
import { Refusal } from '../base/errors.ts';
import { foldHosts } from '../base/hostlist.ts';
import { now } from '../base/timers.ts';
import { type Answer, ask, type Environment } from '../base/tool.ts';
import {
  assumeFromVariables,
  componentsIn,
  enclosingStepIn,
  hostsIn,
  jobIdIn,
  type Resources,
  resourcesOf,
} from './job.ts';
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
  const hosts = (componentsIn(env) ?? [env]).flatMap(hostsIn).map(({ name }) => name);
  const [jobAnswer, configAnswer, nodeAnswer] = await Promise.all([
    showJob(id),
    ask('scontrol', ['show', 'config']),
    showNodes(hosts),
  ]);
  const detail = parseJob(textOf(jobAnswer), id);
  refuseUnusable(id, detail, jobAnswer);

  const config = textOf(configAnswer);
  const release = await readRelease(config);
  const { assumed, ...resources } =
    detail.nodes.length > 0
      ? await describedResources(env, detail, hosts.length >= detail.nodes.length ? nodeAnswer : undefined)
      : assumedResources(id, env, jobAnswer);
  const stepId = enclosingStepIn(env);
  return {
    kind: 'slurm',
    release: release ?? NEWEST,
    inside: stepId ? { stepId } : undefined,
    job: { id, ...jobKeyIn(env), endsAt: endOf(detail, env), ...siteFacts(config) },
    ...resources,
    assumptions: [
      ...(assumed ? [assumed] : []),
      ...(release ? [] : [`srun does not tell its release; assuming Slurm ${NEWEST.version}`]),
    ],
  };
}

/** With the job's id, these tell it from every other job and from its own earlier incarnations. */
export function jobKeyIn(env: Environment): { cluster: string; restarts: number } {
  return { cluster: env.SLURM_CLUSTER_NAME ?? '', restarts: Number(env.SLURM_RESTART_COUNT) || 0 };
}

export async function readJobDetail(id: string): Promise<JobDetail> {
  return parseJob(textOf(await showJob(id)), id);
}

/** Of a heterogeneous job, those of all its components. Nothing when scontrol cannot say. */
export async function readRunningSteps(jobId: string): Promise<RunningStep[] | undefined> {
  const ids = await componentIdsOf(jobId);
  const answers = await Promise.all(ids.map((id) => show(['show', 'step', id])));
  // Slurm may answer "not found" for a component with no step.
  return answers.some(({ ok }) => ok) ? answers.flatMap((answer) => parseSteps(textOf(answer))) : undefined;
}

async function readRelease(config: string): Promise<Release | undefined> {
  const version = configValue(config, 'SLURM_VERSION') ?? textOf(await ask('srun', ['--version']));
  return /\d\.\d/.test(version) ? releaseOf(version) : undefined;
}

function endOf({ secondsLeft }: JobDetail, env: Environment): number | undefined {
  return secondsLeft === undefined ? Number(env.SLURM_JOB_END_TIME) || undefined : now() + secondsLeft;
}

/** What `scontrol show config` says of the site. It is empty where scontrol gave no answer. */
function siteFacts(config: string): Partial<Job> {
  const has = (key: string, pattern: RegExp) =>
    config ? pattern.test(configValue(config, key) ?? '') : undefined;
  return {
    maxStepCount: Number(configValue(config, 'MaxStepCount')) || undefined,
    bindsCpus: has('TaskPlugin', /affinity|cgroup/),
    tracksGpus: has('AccountingStorageTRES', /gres\/gpu/) ?? false,
    accounting: has('AccountingStorageType', /slurmdbd|filetxt|mysql/),
    appendsFiles: has('JobFileAppend', /^(1|yes)/i),
    packsNodes: has('SelectTypeParameters', /CR_PACK_NODES/i),
  };
}

async function describedResources(
  env: Environment,
  detail: JobDetail,
  nodeAnswer: Answer | undefined,
): Promise<Resources & { assumed?: string }> {
  const answer = nodeAnswer ?? (await showNodes(detail.nodes.map(({ name }) => name)));
  return {
    ...resourcesOf(env, detail, parseNodes(textOf(answer))),
    assumed: answer.ok ? undefined : `${answer.reason}; assuming one thread a core`,
  };
}

function assumedResources(id: string, env: Environment, jobAnswer: Answer): Resources & { assumed: string } {
  const why = jobAnswer.ok ? 'scontrol shows no detail of this job' : jobAnswer.reason;
  const resources = assumeFromVariables(env);
  if (resources.nodes.length === 0)
    throw new Refusal(
      `SLURM_JOB_ID is ${id}, but SLURM_JOB_NODELIST is not set and ${why}. Run costep inside the job.`,
    );
  return { ...resources, assumed: `${why}; ${resources.assumed}` };
}

/** The variables tell them for this process's own job, which spares the controller a question. */
async function componentIdsOf(jobId: string): Promise<string[]> {
  const ids =
    jobId === jobIdIn(process.env)
      ? componentsIn(process.env)?.map((own) => own.SLURM_JOB_ID)
      : (await readJobDetail(jobId)).components?.map(({ id }) => id);
  return ids?.flatMap((id) => id ?? []) ?? [jobId];
}

function refuseUnusable(id: string, detail: JobDetail, answer: Answer): void {
  const isUnknown = !answer.ok && /Invalid job id/.test(answer.reason);
  if (isUnknown || !/^(RUNNING|CONFIGURING|SUSPENDED|RESIZING)$/.test(detail.state ?? 'RUNNING')) {
    const state = isUnknown ? 'Slurm knows no such job' : `that job is ${detail.state}`;
    throw new Refusal(
      `SLURM_JOB_ID is ${id}, but ${state}. Start a new allocation with salloc or sbatch, or pass --local.`,
    );
  }
}

function showJob(id: string): Promise<Answer> {
  return show(['--details', 'show', 'job', id]);
}

/** Without `--all`, scontrol leaves out the steps and nodes of hidden partitions. */
function show(words: string[]): Promise<Answer> {
  return ask('scontrol', ['--all', ...words]);
}

async function showNodes(hosts: string[]): Promise<Answer> {
  const list = foldHosts(hosts);
  // One argument may be 128 KiB long. Past that, the whole cluster is asked for.
  return list
    ? show(['--oneliner', 'show', 'node', ...(list.length < 100_000 ? [list] : [])])
    : { ok: true, text: '' };
}

function textOf(answer: Answer): string {
  return answer.ok ? answer.text : '';
}
