import type { Allocation, Job } from '../allocation/allocation.ts';
import { NEWEST, type Release, releaseOf } from '../allocation/slurm-release.ts';
import { Refusal } from '../base/errors.ts';
import { foldHosts } from '../base/hostlist.ts';
import { now } from '../base/timers.ts';
import type { Answer, Environment } from '../base/tool.ts';
import { answerText, askPatiently, askSlurm, faultOf, isUnknownToSlurm } from './client.ts';
import { readSavedCluster } from './cluster.ts';
import { readEnclosingStep } from './inherited.ts';
import {
  assumeFromVariables,
  componentsIn,
  detailByVariables,
  hostsIn,
  jobIdIn,
  type Resources,
  resourcesOf,
  resourcesOfSummary,
} from './job.ts';
import { holdsNodes } from './job-states.ts';
import {
  configValue,
  type Hardware,
  type JobDetail,
  parseJob,
  parseNodes,
  parseSteps,
  type RunningStep,
} from './scontrol.ts';

type Reading = Resources & Pick<Allocation, 'isGuessed'> & { assumed?: string };
type HardwareReading = { hardware: Map<string, Hardware>; fault?: string };

const UNKNOWN_RELEASE = `srun does not tell its release; assuming Slurm ${NEWEST.version}`;
const NOT_ASKED: Answer = { ok: true, text: '' };

/** Reads the allocation of the job that costep runs in. */
export async function readJob(id: string, env: Environment): Promise<Allocation> {
  const hosts = (componentsIn(env) ?? [env]).flatMap(hostsIn).map(({ name }) => name);
  const saved = readSavedCluster(env, hosts);
  const known = saved?.hasGres === false ? detailByVariables(env) : undefined;
  const [detailAnswer, config, hardware, stepId] = await Promise.all([
    known ? NOT_ASKED : show(['--details', 'show', 'job', id], askPatiently),
    saved?.config ?? askPatiently('scontrol', ['show', 'config']).then(answerText),
    saved ?? readHardware(hosts),
    readEnclosingStep(env),
  ]);
  const hidesNodes = /nodes/.test(configValue(config, 'PrivateData') ?? '');
  const jobAnswer = hidesNodes ? await despiteHiddenNodes(id, detailAnswer) : detailAnswer;
  const detail = known ?? parseJob(answerText(jobAnswer), id);
  refuseUnusable(id, detail, jobAnswer);

  const release = await readRelease(config);
  const { assumed, ...resources } =
    detail.nodes.length > 0
      ? await describedResources(env, detail, hardware)
      : undescribedResources(id, env, hidesNodes ? detail : undefined, jobAnswer);
  return {
    kind: 'slurm',
    release: release ?? NEWEST,
    inside: stepId ? { stepId } : undefined,
    job: { ...identityOf(id, detail, config, env), endsAt: endOf(detail, env), ...siteFacts(config) },
    ...resources,
    assumptions: [assumed, release ? undefined : UNKNOWN_RELEASE].filter((note) => note !== undefined),
  };
}

/** The cluster and the restart count by the variables. The count may be that of the job that submitted this one. */
export function jobKeyIn(env: Environment): { cluster: string; restarts: number } {
  return { cluster: env.SLURM_CLUSTER_NAME ?? '', restarts: Number(env.SLURM_RESTART_COUNT) || 0 };
}

/** The job's record, without `nodes`. It has no `state` if Slurm knows no such job, and a `fault` too if Slurm gave no answer. */
export async function readJobDetail(id: string, ask = askSlurm): Promise<JobDetail & { fault?: string }> {
  const answer = await show(['show', 'job', id], ask);
  return { ...parseJob(answerText(answer), id), fault: faultOf(answer) };
}

/** Of a heterogeneous job, those of all its components. Nothing when scontrol cannot say. */
export async function readRunningSteps(jobId: string): Promise<RunningStep[] | undefined> {
  const ids = await componentIdsOf(jobId);
  const answers = await Promise.all(ids.map((id) => show(['show', 'step', id])));
  // For a job or component with no step, as under salloc, scontrol fails with "not found".
  if (answers.some(faultOf)) return undefined;
  const steps = answers.flatMap((answer) => parseSteps(answerText(answer)));
  return steps.some(({ id }) => id.startsWith(`${jobId}_`)) ? ownStepsOfLastTask(jobId, steps) : steps;
}

/** The ID of an array's last task is also that of the whole array, so scontrol lists the steps of all its tasks. */
async function ownStepsOfLastTask(jobId: string, steps: RunningStep[]): Promise<RunningStep[] | undefined> {
  const { SLURM_ARRAY_JOB_ID: arrayId, SLURM_ARRAY_TASK_ID: ownIndex } = process.env;
  const isOwnJob = jobId === jobIdIn(process.env) && jobId === arrayId;
  const index = isOwnJob ? ownIndex : (await readJobDetail(jobId)).array?.index;
  return index === undefined ? undefined : steps.filter(({ id }) => id.startsWith(`${jobId}_${index}.`));
}

/** By the job's own record. Only where there is none are the variables believed, since sbatch passes them on to the jobs that a job submits. */
function identityOf(id: string, detail: JobDetail, config: string, env: Environment): Job {
  const { cluster, restarts } = jobKeyIn(env);
  const { SLURM_ARRAY_JOB_ID: arrayId = '', SLURM_ARRAY_TASK_ID: index } = env;
  return {
    id,
    cluster: cluster || (configValue(config, 'ClusterName') ?? ''),
    restarts: detail.restarts ?? restarts,
    startedAt: detail.startedAt,
    batch: detail.batch,
    array: detail.id || !index ? detail.array : { id: arrayId, index },
  };
}

/** Under PrivateData=nodes, `scontrol --details` prints the job and then fails on 24.11, and crashes on 22.05. */
async function despiteHiddenNodes(id: string, answer: Answer): Promise<Answer> {
  if (answer.ok) return answer;
  return answer.printed?.includes('CPU_IDs=')
    ? { ok: true, text: answer.printed }
    : show(['show', 'job', id]);
}

async function readRelease(config: string): Promise<Release | undefined> {
  const version = configValue(config, 'SLURM_VERSION') ?? answerText(await askSlurm('srun', ['--version']));
  return /\d\.\d/.test(version) ? releaseOf(version) : undefined;
}

function endOf({ id, endsAt, secondsLeft }: JobDetail, env: Environment): number | undefined {
  if (!id) return Number(env.SLURM_JOB_END_TIME) || undefined;
  return endsAt ?? (secondsLeft === undefined ? undefined : now() + secondsLeft);
}

/** What `scontrol show config` says of the site. It is empty where scontrol gave no answer. */
function siteFacts(config: string): Partial<Job> {
  const has = (key: string, pattern: RegExp) =>
    config ? pattern.test(configValue(config, key) ?? '') : undefined;
  return {
    maxStepCount: Number(configValue(config, 'MaxStepCount')) || undefined,
    bindsCpus: has('TaskPlugin', /affinity|cgroup/),
    tracksByCgroup: has('ProctrackType', /cgroup/),
    tracksGpus: has('AccountingStorageTRES', /gres\/gpu/) ?? false,
    accounting: has('AccountingStorageType', /slurmdbd|filetxt|mysql/),
    isRateLimited: has('SlurmctldParameters', /rl_enable/),
    hasSlingshot: has('SwitchType', /slingshot/),
    packsNodes: has('SelectTypeParameters', /CR_PACK_NODES/i),
  };
}

async function describedResources(
  env: Environment,
  detail: JobDetail,
  known: HardwareReading,
): Promise<Reading> {
  // The variables may name no node, or not all.
  const isKnown = known.fault || detail.nodes.every(({ name }) => known.hardware.has(name));
  const { hardware, fault } = isKnown ? known : await readHardware(detail.nodes.map(({ name }) => name));
  const resources = resourcesOf(env, detail, hardware);
  const knowsThreads = resources.nodes.every(({ smt }) => smt !== undefined);
  return {
    ...resources,
    assumed: fault && !knowsThreads ? `${fault}; assuming one thread a core` : undefined,
  };
}

/** `summary` is the job's record at a site that hides its nodes. */
function undescribedResources(
  id: string,
  env: Environment,
  summary: JobDetail | undefined,
  jobAnswer: Answer,
): Reading {
  const summarised = summary && resourcesOfSummary(env, summary);
  if (summarised)
    return { ...summarised, assumed: 'this site hides its nodes (PrivateData); assuming one thread a core' };
  const why = jobAnswer.ok ? 'scontrol shows no detail of this job' : jobAnswer.reason;
  const resources = assumeFromVariables(env);
  if (resources.nodes.length === 0)
    throw new Refusal(
      `SLURM_JOB_ID is ${id}, but SLURM_JOB_NODELIST is not set and ${why}. Run costep inside the job.`,
    );
  return { ...resources, isGuessed: true, assumed: `${why}; ${resources.assumed}` };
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
  const isUnknown = isUnknownToSlurm(answer);
  if (isUnknown || !holdsNodes(detail.state ?? 'RUNNING')) {
    const state = isUnknown ? 'Slurm knows no such job' : `that job is ${detail.state}`;
    throw new Refusal(
      `SLURM_JOB_ID is ${id}, but ${state}. Start a new allocation with salloc or sbatch, or pass --local.`,
    );
  }
}

/** Without `--all`, scontrol leaves out the steps and nodes of hidden partitions. */
function show(words: string[], ask = askSlurm): Promise<Answer> {
  // A node's own jobs are on its own cluster, which spares the question whether that is in a federation.
  return ask('scontrol', ['--all', ...(process.env.SLURMD_NODENAME ? ['--local'] : []), ...words]);
}

async function readHardware(hosts: string[]): Promise<HardwareReading> {
  const list = foldHosts(hosts);
  if (!list) return { hardware: new Map() };
  // One argument may be 128 KiB long. Past that, the whole cluster is asked for.
  const answer = await show(
    ['--oneliner', 'show', 'node', ...(list.length < 100_000 ? [list] : [])],
    askPatiently,
  );
  return { hardware: parseNodes(answerText(answer)), fault: answer.ok ? undefined : answer.reason };
}
