import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../base/timers.ts';
import { type Answer, ask, type Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { duration } from '../base/words.ts';

/** With these a user's profile can filter, reshape or redirect what Slurm's commands print and do. */
const PREFERENCES = /^(SQUEUE|SACCT|SCONTROL|SCANCEL|SSTAT|SINFO)_|^SLURM_(CLUSTERS|BITSTR_LEN)$/;

/** The controller is busy or starting, or has made the client wait for the user's rate limit. */
const NOT_NOW = /did not answer|timed out|try again|Unable to contact|Zero Bytes|backoff|in standby/i;
const PATIENCE_SECONDS = 300;

interface AskOptions {
  env?: Environment;
  timeoutMs?: number;
  /** Another cluster than this node's. */
  cluster?: string;
}

/** Runs scontrol, squeue, sacct or scancel without the user's preferences. Times are printed as seconds since 1970. */
export function askSlurm(
  program: string,
  args: string[],
  { env = process.env, timeoutMs, cluster }: AskOptions = {},
): Promise<Answer> {
  const words = cluster ? [`--clusters=${cluster}`, ...args] : args;
  return ask(program, words, { env: clientVariables(env), timeoutMs });
}

/** For an answer that a lasting decision rests on: a controller that is slow is asked again. */
export async function askPatiently(program: string, args: string[]): Promise<Answer> {
  const deadline = now() + PATIENCE_SECONDS;
  for (let tries = 1; ; tries++) {
    const answer = await askSlurm(program, args);
    if (answer.ok || !NOT_NOW.test(answer.reason) || now() > deadline) return answer;
    if (tries === 1) say(`${answer.reason}; asking again for up to ${duration(PATIENCE_SECONDS)}`);
    await sleep(2000 * (1 + Math.random()));
  }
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

/** Nothing where there was no answer. */
export function answerText(answer: Answer): string {
  return answer.ok ? answer.text : '';
}

/** The controller answered, and has no such job or step. Any other failure says nothing about the job. */
export function isUnknownToSlurm(answer: Answer): boolean {
  return !answer.ok && /Invalid job id|Job (step )?\S+ not found/i.test(answer.reason);
}

/** Why Slurm gave no answer, if it gave none. "No such job or step" is an answer. */
export function faultOf(answer: Answer): string | undefined {
  return answer.ok || isUnknownToSlurm(answer) ? undefined : answer.reason;
}
