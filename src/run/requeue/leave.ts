import { EXIT } from '../../base/errors.ts';
import { say } from '../../base/voice.ts';
import { count } from '../../base/words.ts';
import { dismissPendingTasks } from '../../slurm/queue.ts';
import { hasTurn } from '../../slurm/turns.ts';
import type { Executed } from '../execute.ts';
import type { Prepared } from '../prepare.ts';
import { isCampaignOver } from './rules.ts';
import { isSubmitted } from './submitted-job.ts';

/** Ends the run of a job that `costep submit` sent, and returns the job's exit code. Any other run keeps `code`. */
export async function leaveSubmittedJob(
  { tally, stoppedBy, leftIdle }: Executed,
  { allocation: { job }, env }: Prepared,
  code: number,
): Promise<number> {
  if (!isSubmitted(env)) return code;
  // Other jobs have the rest, but a step that is too large for this one is so for all of its array.
  if (leftIdle) return [...tally.unfinished].some(({ tooLarge }) => tooLarge) ? EXIT.leftToOthers : 0;
  if (!job?.array || !isCampaignOver(tally, stoppedBy) || !hasTurn('pending', env)) return code;
  const { id } = job.array;
  const pending = await dismissPendingTasks(id, code === 0);
  if (typeof pending !== 'number')
    say(`cannot end the pending jobs of array ${id}: ${pending.fault}. They will find nothing to do.`);
  else if (pending > 0) {
    const jobs = `${count(pending, 'pending job')} of array ${id}`;
    say(`the campaign is over; ${code === 0 ? `${jobs} will exit at once` : `cancelled ${jobs}`}`);
  }
  return code;
}
