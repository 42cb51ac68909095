import type { Environment } from '../../base/tool.ts';
import { jobIdIn } from '../../slurm/job.ts';

/** Holds the job's ID, and tells the run that its job is one of `costep submit`'s. */
export const SUBMITTED_VARIABLE = 'COSTEP_SUBMITTED_JOB';

/** The names of the variables that the submitting shell had, with spaces between them. */
export const SUBMITTED_NAMES_VARIABLE = 'COSTEP_SUBMITTED_NAMES';

/** When the script was made, in seconds since 1970. */
export const SUBMITTED_AT_VARIABLE = 'COSTEP_SUBMITTED_AT';

/** Whether this is the run that a script of `costep submit` started. Its steps, and jobs that they submit, inherit the variable. */
export function isSubmitted(env: Environment): boolean {
  return env[SUBMITTED_VARIABLE] === (jobIdIn(env) ?? '') && !env.COSTEP_CLAIM;
}
