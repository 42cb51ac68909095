import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT } from '../base/errors.ts';
import { say } from '../base/voice.ts';
import { count, number } from '../base/words.ts';
import { hasEnded } from '../slurm/job-states.ts';
import { type QueuedJob, readExitCode, readOwnJobs } from '../slurm/queue.ts';
import type { SubmittedJobs } from '../slurm/sbatch.ts';
import { prepareOnPaper } from './checks.ts';
import type { SubmitRequest } from './submit-request.ts';

/** Under a rate limit, each question is one that the jobs cannot ask. */
const PAUSE = { firstSeconds: 1, rateLimitedSeconds: 10, mostSeconds: 30, growth: 1.2 };

/** `--wait`: returns the jobs' highest exit code once they have ended, and 0 only if the records show no work left. */
export async function awaitJobs(submission: SubmitRequest, jobs: SubmittedJobs): Promise<number> {
  say('waiting for the jobs to end');
  const ended = await untilEnded(
    jobs,
    submission.target.isRateLimited ? PAUSE.rateLimitedSeconds : PAUSE.firstSeconds,
  );
  const code = await readExitCode(jobs.id, jobs.cluster);
  // The jobs have read the files as they were by then, and have acted on --rerun unless they were cancelled.
  const { options, ...rest } = await submission.readAgain();
  const rerun = ended.some(({ state }) => state === 'CANCELLED') ? options.rerun : undefined;
  const { left, done } = await prepareOnPaper({
    ...submission,
    request: { ...rest, options: { ...options, rerun } },
  });
  if (left === 0) {
    say(`the jobs have ended, with ${count(done, 'step')} done`);
    return code === EXIT.leftToOthers ? 0 : code;
  }
  say(
    `the jobs have ended with ${number(left)} of ${count(left + done, 'step')} left to do. Their logs and costep status say why.`,
  );
  return code || EXIT.leftToOthers;
}

async function untilEnded({ id, cluster }: SubmittedJobs, firstSeconds: number): Promise<QueuedJob[]> {
  let hasWarned = false;
  for (let pause = firstSeconds; ; pause = Math.min(PAUSE.mostSeconds, pause * PAUSE.growth)) {
    await sleep(pause * 1000);
    const queue = await readOwnJobs(cluster);
    if ('fault' in queue) {
      if (!hasWarned) say(`${queue.fault}; still waiting`);
      hasWarned = true;
      continue;
    }
    const own = queue.filter((job) => job.arrayId === id && !job.isSpare);
    if (own.every(({ state }) => hasEnded(state))) return own;
  }
}
