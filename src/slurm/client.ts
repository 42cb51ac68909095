import { type Answer, ask, type Environment } from '../base/tool.ts';

/** With these a user's profile can filter, reshape or redirect what Slurm's commands print and do. */
const PREFERENCES = /^(SQUEUE|SACCT|SCONTROL|SCANCEL|SSTAT|SINFO)_|^SLURM_(CLUSTERS|BITSTR_LEN)$/;

/** Runs scontrol, squeue, sacct or scancel without the user's preferences. Times are printed as seconds since 1970. */
export function askSlurm(
  program: string,
  args: string[],
  { env = process.env, timeoutMs }: { env?: Environment; timeoutMs?: number } = {},
): Promise<Answer> {
  return ask(program, args, { env: clientVariables(env), timeoutMs });
}

/** The changes to the environment that `askSlurm` makes. */
export function clientVariables(env: Environment): Environment {
  const names = Object.keys({ ...process.env, ...env }).filter((name) => PREFERENCES.test(name));
  // An salloc shell may be on another cluster's login node. A compute node belongs to the job's own cluster.
  const mayBeRemote = env.SLURM_CLUSTERS && env.SLURM_JOB_ID && !env.SLURMD_NODENAME;
  return {
    ...Object.fromEntries(names.map((name) => [name, undefined])),
    ...(mayBeRemote && { SLURM_CLUSTERS: env.SLURM_CLUSTER_NAME }),
    SLURM_TIME_FORMAT: '%s',
  };
}

/** The controller answered, and has no such job or step. Any other failure says nothing about the job. */
export function isUnknownToSlurm(answer: Answer): boolean {
  return !answer.ok && /Invalid job id|Job (step )?\S+ not found/i.test(answer.reason);
}

/** Why Slurm gave no answer, if it gave none. "No such job or step" is an answer. */
export function faultOf(answer: Answer): string | undefined {
  return answer.ok || isUnknownToSlurm(answer) ? undefined : answer.reason;
}
