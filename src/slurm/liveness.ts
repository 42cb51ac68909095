import { unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { askSlurm, faultOf } from './client.ts';
import { jobIdIn } from './job.ts';
import { configValue } from './scontrol.ts';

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

export interface QueuedJob {
  state: string;
  restarts: number;
}

const ENDED =
  /^(BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|REVOKED|TIMEOUT)$/;
const TIMEOUT_MS = 30_000;

let knownConfig: string | undefined;

/** Whether each of `jobs` may still have processes. Only 'dead' is proof that it has none. */
export async function askWhichJobsLive(jobs: readonly JobStart[], env: Environment): Promise<JobLiveness[]> {
  return (await readLiveness(jobs, env)).states;
}

/** As `askWhichJobsLive`, with the reason where the controller gave no answer. One squeue serves all the jobs. */
export async function readLiveness(
  jobs: readonly JobStart[],
  env: Environment,
): Promise<{ states: JobLiveness[]; fault?: string }> {
  const unknown = (fault?: string) => ({ states: jobs.map(() => 'unknown' as const), fault });
  const ownCluster = jobIdIn(env) && env.SLURM_CLUSTER_NAME;
  const isOthers = ({ uid }: JobStart) => uid !== undefined && uid !== process.getuid?.();
  if (knownConfig === undefined && jobs.some((job) => (job.cluster && !ownCluster) || isOthers(job))) {
    const answer = await askSlurm('scontrol', ['show', 'config'], { env, timeoutMs: TIMEOUT_MS });
    if (!answer.ok) return unknown(answer.reason);
    knownConfig = answer.text;
  }
  const cluster = ownCluster || configValue(knownConfig ?? '', 'ClusterName');
  const isHere = (job: JobStart) => /^\d+$/.test(job.id) && (!job.cluster || job.cluster === cluster);
  const ids = unique(jobs.filter(isHere).map(({ id }) => id));
  if (ids.length === 0) return unknown();

  // Without --all squeue leaves out the jobs of hidden partitions.
  const args = ['--all', '--local', '--noheader', '--states=all', `--jobs=${ids.join(',')}`];
  const format = '--Format=JobID:24,State:24,RestartCnt:12';
  const answer = await askSlurm('squeue', [...args, format], { env, timeoutMs: TIMEOUT_MS });
  const fault = faultOf(answer);
  if (fault) return unknown(fault);
  const queue = parseQueue(answer.ok ? answer.text : '');
  if (!queue) return unknown('squeue printed something other than the columns that it was asked for');
  const hidesOthers = /jobs/.test(configValue(knownConfig ?? '', 'PrivateData') ?? '');
  const mayBeHidden = (job: JobStart) => hidesOthers && isOthers(job) && !queue.has(job.id);
  return {
    states: jobs.map((job) =>
      !isHere(job) || mayBeHidden(job) ? 'unknown' : livenessOfStart(job.restarts, queue.get(job.id)),
    ),
  };
}

/** `queued` is absent once the controller has forgotten the job. */
export function livenessOfStart(restarts: number, queued: QueuedJob | undefined): JobLiveness {
  if (!queued || ENDED.test(queued.state)) return 'dead';
  if (queued.restarts < restarts) return 'unknown';
  // The count rises at the requeue, while the processes of the old start are still being killed.
  if (queued.restarts > restarts)
    return queued.state === 'COMPLETING' && queued.restarts === restarts + 1 ? 'alive' : 'dead';
  return /^(SUSPENDED|STOPPED)$/.test(queued.state) ? 'suspended' : 'alive';
}

/** Nothing if a line is not a row: a missing row means a dead job, so a site's wrapper must not be misread. */
function parseQueue(output: string): Map<string, QueuedJob> | undefined {
  const queue = new Map<string, QueuedJob>();
  for (const line of output.split('\n').filter((one) => one.trim() && !one.startsWith('CLUSTER: '))) {
    const [, id, state = '', restarts] = /^\s*(\d+)\s+([A-Z_]+)\s+(\d+)\s*$/.exec(line) ?? [];
    if (!id) return undefined;
    queue.set(id, { state, restarts: Number(restarts) });
  }
  return queue;
}
