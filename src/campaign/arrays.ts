import type { Job } from '../allocation/allocation.ts';
import { OutputPattern } from '../base/output-pattern.ts';
import type { Environment } from '../base/tool.ts';
import type { Header } from '../record/entries.ts';
import type { StepRequest } from '../request/step-request.ts';

export type ResumeScope = 'task' | 'shared';

/** Whose runs count as earlier ones. */
export interface ArrayPosition {
  /** Absent outside a job array. */
  index?: string;
  scope?: ResumeScope;
}

type JobPlace = { job?: { id: string; cluster: string }; array?: { id: string } };

/** In a job its own record decides, since the variables may be those of the task that submitted it. */
export function arrayTaskIn(env: Environment, job?: Job): { id: string; index: string } | undefined {
  if (job) return job.array;
  const { SLURM_ARRAY_JOB_ID: id = '', SLURM_ARRAY_TASK_ID: index } = env;
  return index ? { id, index } : undefined;
}

/**
 * A run with no index counts for everyone. A job outside any array can take over from a chain, but not
 * from tasks that each had work of their own.
 */
export function countsFor({ index, scope }: ArrayPosition, { array }: Pick<Header, 'array'>): boolean {
  if (!array || scope === 'shared' || array.index === index) return true;
  return index === undefined && scope === undefined && array.scope === 'shared';
}

/** Whether `other` is another task of an array whose tasks share their work, or an earlier start of this one. */
export function isOtherTaskOf(
  run: Pick<Header, 'array' | 'job'>,
  other: Pick<Header, 'array' | 'job'>,
): boolean {
  if (run.array?.scope !== 'shared' || run.array.id !== other.array?.id) return false;
  return run.array.index !== other.array.index || run.job?.restarts !== other.job?.restarts;
}

/** Slurm numbers jobs as they are submitted, and an array keeps its first number. */
export function isLaterJob(run: JobPlace, other: JobPlace): boolean {
  const numberOf = ({ array, job }: JobPlace) => Number(array?.id || job?.id);
  return run.job?.cluster === other.job?.cluster && numberOf(run) > numberOf(other);
}

/** Whether a step plainly does other work in each task of an array. */
export function namesIndex({ command, options }: StepRequest): boolean {
  const texts = [...command, ...(options['reads-env'] ?? []), ...(options.env ?? []).flat(), options.export];
  return (
    texts.some((text) => text.includes('SLURM_ARRAY_TASK_ID')) ||
    [options.output, options.error].some((pattern) => OutputPattern.written(pattern ?? '').has('ab'))
  );
}
