import { groupBy, unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { answerText, askSlurm, faultOf } from './client.ts';
import { jobIdIn } from './job.ts';
import { hasEnded } from './job-states.ts';
import { configValue } from './scontrol.ts';
import { hasTurn } from './turns.ts';

/** One start of a job. A requeued job keeps its ID and counts its restarts. */
export interface JobStart {
  /** As in SLURM_JOB_ID, also for a task of an array. */
  id: string;
  restarts: number;
  cluster?: string;
  /** Its owner, where that may be another user. */
  uid?: number;
}

export type JobLiveness = 'alive' | 'suspended' | 'dead' | 'unknown';

interface QueueRow {
  state: string;
  restarts: number;
}

const TIMEOUT_MS = 30_000;
const NOT_THE_COLUMNS = 'squeue printed something other than the columns that it was asked for';

let knownConfig: string | undefined;

/**
 * Whether each of `jobs` may still have processes. Only 'dead' is proof that it has none. `fault` says why the
 * controller gave no answer. One squeue serves all the jobs of a cluster.
 */
export async function readLiveness(
  jobs: readonly JobStart[],
  env: Environment,
): Promise<{ states: JobLiveness[]; fault?: string }> {
  // Whichever job finds another dead tells the rest, through the share log.
  if (jobs.every((job) => mayBeOfSameArray(job, env)) && !hasTurn('liveness', env))
    return { states: jobs.map(() => 'alive') };
  const ownCluster = jobIdIn(env) && env.SLURM_CLUSTER_NAME;
  // The controller is asked only for what the jobs make necessary, and once.
  if (knownConfig === undefined && jobs.some((job) => (job.cluster && !ownCluster) || isOthers(job))) {
    const answer = await askSlurm('scontrol', ['show', 'config'], { env, timeoutMs: TIMEOUT_MS });
    if (!answer.ok) return { states: jobs.map(() => 'unknown'), fault: answer.reason };
    knownConfig = answer.text;
  }
  return readFromQueues(jobs, ownCluster || configValue(knownConfig ?? '', 'ClusterName'), env);
}

/** `here` is the name of this node's cluster. */
async function readFromQueues(jobs: readonly JobStart[], here: string | undefined, env: Environment) {
  const hidesOthers = /jobs/.test(configValue(knownConfig ?? '', 'PrivateData') ?? '');
  const byCluster = groupBy(
    jobs.filter(({ id }) => /^\d+$/.test(id)),
    ({ cluster }) => (cluster && cluster !== here ? cluster : undefined),
  );
  const states = new Map<JobStart, JobLiveness>();
  let fault: string | undefined;
  for (const [cluster, some] of byCluster) {
    const queue = await readQueue(some, cluster, env);
    if (queue instanceof Map)
      for (const job of some) states.set(job, livenessIn(queue, job, hidesOthers || Boolean(cluster)));
    // Clusters may share a file system and know nothing of each other, which is no fault.
    else if (!cluster) fault = queue.fault;
  }
  return { states: jobs.map((job) => states.get(job) ?? 'unknown'), fault };
}

/** An array's tasks get their IDs as they start, none below the array's own. */
function mayBeOfSameArray({ id, cluster }: JobStart, env: Environment): boolean {
  return (
    cluster === env.SLURM_CLUSTER_NAME && id !== jobIdIn(env) && Number(id) >= Number(env.SLURM_ARRAY_JOB_ID)
  );
}

function livenessIn(queue: Map<string, QueueRow>, job: JobStart, mayHideOthers: boolean): JobLiveness {
  const queued = queue.get(job.id);
  return !queued && mayHideOthers && isOthers(job) ? 'unknown' : livenessOfStart(job.restarts, queued);
}

function isOthers({ uid }: JobStart): boolean {
  return uid !== undefined && uid !== process.getuid?.();
}

async function readQueue(
  jobs: JobStart[],
  cluster: string | undefined,
  env: Environment,
): Promise<Map<string, QueueRow> | { fault: string }> {
  const args = [
    // Without it squeue leaves out the jobs of hidden partitions.
    '--all',
    ...(cluster ? [] : ['--local']),
    // Given several IDs and no user, squeue fetches every job of the cluster.
    ...(jobs.some(isOthers) ? [] : ['--me']),
    '--noheader',
    '--states=all',
    `--jobs=${unique(jobs.map(({ id }) => id)).join(',')}`,
    '--Format=JobID:24,State:24,RestartCnt:12',
  ];
  const answer = await askSlurm('squeue', args, { env, cluster, timeoutMs: TIMEOUT_MS });
  const fault = faultOf(answer);
  if (fault) return { fault };
  return parseQueue(answerText(answer)) ?? { fault: NOT_THE_COLUMNS };
}

/** `queued` is absent once the controller has forgotten the job. */
export function livenessOfStart(restarts: number, queued: QueueRow | undefined): JobLiveness {
  if (!queued || hasEnded(queued.state)) return 'dead';
  if (queued.restarts < restarts) return 'unknown';
  // The count rises at the requeue, while the processes of the old start are still being killed.
  if (queued.restarts > restarts)
    return queued.state === 'COMPLETING' && queued.restarts === restarts + 1 ? 'alive' : 'dead';
  return /^(SUSPENDED|STOPPED)$/.test(queued.state) ? 'suspended' : 'alive';
}

/** Nothing if a line is not a row: a missing row means a dead job, so a site's wrapper must not be misread. */
function parseQueue(output: string): Map<string, QueueRow> | undefined {
  const queue = new Map<string, QueueRow>();
  for (const line of output.split('\n').filter((one) => one.trim() && !one.startsWith('CLUSTER: '))) {
    const [, id, state = '', restarts] = /^\s*(\d+)\s+([A-Z_]+)\s+(\d+)\s*$/.exec(line) ?? [];
    if (!id) return undefined;
    queue.set(id, { state, restarts: Number(restarts) });
  }
  return queue;
}
