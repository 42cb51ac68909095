import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT } from '../base/errors.ts';
import { say } from '../base/voice.ts';
import { hasEnded } from '../slurm/job-states.ts';
import { type QueuedJob, readExitCode, readOwnJobs } from '../slurm/queue.ts';
import type { SubmittedJobs } from '../slurm/sbatch.ts';
import { endOfWaitLine, type WorkLeft } from './messages.ts';

/** Under a rate limit, each question is one that the jobs cannot ask. */
const PAUSE = { firstSeconds: 1, rateLimitedSeconds: 10, mostSeconds: 30, growth: 1.2 };

/** `--wait`: returns the jobs' highest exit code once they have ended, and 0 only if the records show no work left. */
export async function awaitJobs(
  jobs: SubmittedJobs,
  isRateLimited: boolean,
  countWork: (wasCancelled: boolean) => Promise<WorkLeft>,
): Promise<number> {
  say('waiting for the jobs to end');
  const ended = await untilEnded(jobs, isRateLimited ? PAUSE.rateLimitedSeconds : PAUSE.firstSeconds);
  const code = await readExitCode(jobs.id, jobs.cluster);
  const work = await countWork(ended.some(({ state }) => state === 'CANCELLED'));
  say(endOfWaitLine(work));
  if (work.left > 0) return code || EXIT.leftToOthers;
  return code === EXIT.leftToOthers ? 0 : code;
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
