import type { Allocation } from '../allocation/allocation.ts';
import { readIfThere } from '../base/files.ts';
import { unique } from '../base/lists.ts';
import { statOf } from '../base/processes.ts';
import type { Environment } from '../base/tool.ts';
import { askSlurm, isUnknownToSlurm } from './client.ts';
import { componentsIn, jobIdIn, stepIdIn } from './job.ts';

// sbatch and salloc pass on the variables of the shell that called them. So a job that was submitted from a
// step has that step's SLURM_STEP_ID and COSTEP_CLAIM, which say nothing about the new job.

/** The step of this job that this process runs in. It asks the controller only where this node cannot tell. */
export async function readEnclosingStep(env: Environment): Promise<string | undefined> {
  const stepId = stepIdIn(env);
  if (!stepId) return undefined;
  // In a heterogeneous job the step belongs to one of the components, each with an ID of its own.
  const ids = unique([env, ...(componentsIn(env) ?? [])].map((own) => `${jobIdIn(own)}.${stepId}`));
  const managed = stepOfSlurmstepd(env) ?? '';
  if (ids.includes(managed.replace(/\+\d+$/, ''))) return stepId;
  if (managed.endsWith('.batch')) return undefined;
  const answers = await Promise.all(
    ids.map((id) => askSlurm('scontrol', ['--all', 'show', 'step', id], { env })),
  );
  return answers.every(isUnknownToSlurm) ? undefined : stepId;
}

/** Whether COSTEP_CLAIM came with the job's submission. `maker` is the run that made the claim, where its journal can be read. */
export function isClaimInherited(
  { job, components, inside, nodes }: Allocation,
  maker: { job?: { id: string }; host: string; startedAt: number } | undefined,
  env: Environment,
): boolean {
  if (!job) return false;
  if (stepIdIn(env) && !inside?.stepId) return true;
  if (!maker) return false;
  const ids = [job.id, ...(components ?? []).map(({ jobId }) => jobId)];
  if (maker.job) return !ids.includes(maker.job.id);
  // A run under --local names no job.
  return maker.startedAt < (job.startedAt ?? 0) || !nodes.some(({ name }) => name === maker.host);
}

/** SLURM_TASK_PID is the batch script or the rank. Its parent has the title "slurmstepd: [7.batch]" or "slurmstepd: [7.0]". */
function stepOfSlurmstepd(env: Environment): string | undefined {
  const parent = statOf(Number(env.SLURM_TASK_PID))?.parent;
  return /^slurmstepd: \[(\S+)\]/.exec(readIfThere(`/proc/${parent}/cmdline`) ?? '')?.[1];
}
