import { maxOf, present } from '../base/lists.ts';
import { after, now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { count, duration, number } from '../base/words.ts';
import { names } from '../report/resources.ts';
import type { RunOptions } from '../request/options/table.ts';
import { readRunningSteps } from '../slurm/queries.ts';
import type { Attachment } from './live-run.ts';

/** Slurm acts on a time limit up to half a minute late, and never early. */
const TIME_LIMIT_NOTICE_SECONDS = 60;

/** Shortly before the job's time limit, says what is unfinished and how to resume. */
export const warnOfTimeLimit: Attachment = ({ allocation, request, env, tally, say }) => {
  const endsAt = allocation.job?.endsAt;
  if (endsAt === undefined) return undefined;
  // In a very short job the notice comes half way, so that a run which ends in time does not get it.
  const left = endsAt - now();
  const delay = Math.max(left - TIME_LIMIT_NOTICE_SECONDS, request.lone ? left - 10 : left / 2, 1);
  return after(delay, () => {
    const unfinished = [...tally.unfinished].sort((a, b) => a.index - b.index);
    const next = request.options.requeue
      ? ''
      : `\nTo finish in a new job, run: ${resumeCommandOf(request.options, env)}`;
    say(
      `the job reaches its time limit in ${duration(Math.max(0, endsAt - now()))}, with ${count(unfinished.length, 'step')} unfinished: ${names(unfinished, 6)}.${next}`,
    );
  });
};

/** Warns once when the run would pass MaxStepCount. Only step numbers show how many steps the job has had. */
export const warnOfStepLimit: Attachment = async ({ allocation, queue, subscribe, say }) => {
  const { maxStepCount: limit, id = '' } = allocation.job ?? {};
  if (!limit) return undefined;
  const unlaunched = new Set(queue.filter(({ shape }) => !shape.inWorker));
  let hasWarned = false;
  const check = (used: number) => {
    const needed = used + unlaunched.size;
    if (hasWarned || !(needed > limit)) return;
    hasWarned = true;
    say(
      `this run takes the job to ${number(needed)} steps, and Slurm's MaxStepCount is ${number(limit)}, so the last ones will be refused.\n` +
        'Run one-rank steps with --pack, or finish in a new job with --resume.',
    );
  };
  subscribe((event) => {
    if (event.type === 'launched') unlaunched.delete(event.assignment.step);
    else if (event.type === 'begun') check(Number(event.stepId) + 1);
  });
  if (unlaunched.size < limit / 4) return undefined;
  const running = (await readRunningSteps(id)) ?? [];
  const highest = maxOf(running, (step) => Number(step.id.split('.')[1]));
  check(Math.max(0, highest + 1));
  return undefined;
};

/** It never repeats the command line, which may hold a secret. In another job `--rerun` would act once more. */
export function resumeCommandOf({ resume, requeue, rerun, keep }: RunOptions, env: Environment): string {
  if (env.COSTEP_SUBMITTED_JOB) return 'the same costep submit again';
  const changes = present([!resume && !requeue && !keep && 'with --resume', rerun && 'without --rerun']);
  return `the same command ${changes.join(' and ') || 'again'}`;
}
