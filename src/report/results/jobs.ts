import { groupBy, maxOf, minOf, present } from '../../base/lists.ts';
import { listed, naturalOrder, number, printable } from '../../base/words.ts';
import { hasGoneWrong, isDone, type StepResult } from '../../campaign/results.ts';
import { extremeOf } from '../step-facts.ts';
import { wholeSeconds } from './columns.ts';

/** One job's part of a campaign. A step counts for the job of the attempt that gave it its state. */
export interface JobWork {
  job: string;
  succeeded: number;
  failed: number;
  /** Running or stopped. */
  unfinished: number;
  start: string | null;
  end: string | null;
  /** How many steps of each written step. */
  steps: Record<string, number>;
}

/** In the order of the jobs' numbers. */
export function workByJob(results: readonly StepResult[]): JobWork[] {
  const byJob = groupBy(results, ({ last }) => last?.job);
  const jobs = present([...byJob.keys()]).sort(naturalOrder);
  return jobs.map((job) => {
    const steps = byJob.get(job) ?? [];
    const [succeeded, failed] = [steps.filter(isDone).length, steps.filter(hasGoneWrong).length];
    const written = groupBy(steps, ({ written }) => written);
    return {
      job,
      succeeded,
      failed,
      unfinished: steps.length - succeeded - failed,
      start: wholeSeconds(extremeOf(minOf, steps, 'start')) ?? null,
      end: wholeSeconds(extremeOf(maxOf, steps, 'end')) ?? null,
      steps: Object.fromEntries([...written].map(([name, { length }]) => [name, length])),
    };
  });
}

/** A heading, and a row for each job. */
export function jobRows(jobs: JobWork[]): string[][] {
  const some = (steps: number) => (steps > 0 ? number(steps) : '');
  return [
    ['JOB', 'SUCCEEDED', 'FAILED', 'UNFINISHED', 'FIRST START', 'LAST END', 'STEPS'],
    ...jobs.map(({ job, succeeded, failed, unfinished, start, end, steps }) => [
      job,
      ...[succeeded, failed, unfinished].map(some),
      start ?? '',
      end ?? '',
      listed(Object.entries(steps).map(([name, n]) => printable(n > 1 ? `${number(n)} of ${name}` : name))),
    ]),
  ];
}
