import type { Environment } from '../../base/tool.ts';
import { say } from '../../base/voice.ts';
import { count } from '../../base/words.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { cancelPendingTasks } from '../../slurm/queue.ts';
import type { Executed } from '../execute.ts';
import type { Prepared } from '../prepare.ts';
import { isCampaignOver } from './rules.ts';

/** Holds the job's ID, and tells the run that its job is one of `costep submit`'s. */
export const SUBMITTED_VARIABLE = 'COSTEP_SUBMITTED_JOB';

/** Whether this is the run that a script of `costep submit` started. Its steps, and jobs that they submit, inherit the variable. */
export function isSubmitted(env: Environment): boolean {
  return env[SUBMITTED_VARIABLE] === (jobIdIn(env) ?? '') && !env.COSTEP_CLAIM;
}

/** Ends the run of a job that `costep submit` sent, and returns the job's exit code. Any other run keeps `code`. */
export async function leaveSubmittedJob(
  { tally, stoppedBy, leftIdle }: Executed,
  { allocation: { job } }: Prepared,
  env: Environment,
  code: number,
): Promise<number> {
  if (!isSubmitted(env)) return code;
  if (leftIdle) return 0;
  if (!job?.array || !isCampaignOver(tally, stoppedBy)) return code;
  const { id } = job.array;
  const cancelled = await cancelPendingTasks(id);
  if (typeof cancelled !== 'number')
    say(`cannot cancel the pending jobs of array ${id}: ${cancelled.fault}. They will find nothing to do.`);
  else if (cancelled > 0)
    say(`the campaign is over; cancelled ${count(cancelled, 'pending job')} of array ${id}`);
  return code;
}
