import { ownCommand } from '../base/own-command.ts';
import { BASH, isPlainWord, quote } from '../base/shell.ts';
import { now } from '../base/timers.ts';
import {
  SUBMITTED_AT_VARIABLE,
  SUBMITTED_NAMES_VARIABLE,
  SUBMITTED_VARIABLE,
} from '../run/requeue/submitted-job.ts';
import { SPARE_NAME } from '../slurm/queue.ts';
import { addedRunWords, sbatchWordsOf, variablesOfJobs } from './additions.ts';
import type { SubmitRequest } from './submit-request.ts';

/** The whole batch script. It can also be given to sbatch by hand. */
export function scriptText(submission: SubmitRequest, requeues: boolean): string {
  const { runWords, runtime } = submission;
  const { env, path } = variablesOfJobs(submission);
  const variables = Object.keys(env).filter((name) => /^\w+$/.test(name));
  const costep = runtime ? ownCommand().with(0, runtime) : ownCommand();
  const command = [...costep, 'run', ...addedRunWords(submission, requeues), ...runWords];
  // A directive cannot hold a line end. sbatch gets every option on its command line too.
  const directives = sbatchWordsOf(submission, requeues)
    .filter((words) => !words.some((word) => /[\n\r]/.test(word)))
    .map((words) => `#SBATCH ${words.map(directiveWord).join(' ')}`);
  return [
    `#!${BASH}`,
    '#SBATCH --job-name=costep',
    ...directives,
    '',
    '# The campaign was finished while this job was pending.',
    `[[ $SLURM_JOB_NAME != ${SPARE_NAME} ]] || exit 0`,
    '# Where Slurm cannot enter the folder, it starts the job in /tmp.',
    `cd ${shellWord(process.cwd())} || exit`,
    "# --open-mode is meant for this job's log, and not for the files of its steps.",
    'unset SLURM_OPEN_MODE',
    ...(path === undefined ? [] : [`export PATH=${shellWord(path)}`]),
    '# With this, a job that leaves idle exits 0, and the end of the campaign dismisses the pending ones.',
    `export ${SUBMITTED_VARIABLE}=$SLURM_JOB_ID`,
    '# A later request for the same steps wins over this one.',
    `export ${SUBMITTED_AT_VARIABLE}=${now()}`,
    "# Any other variable is the job's own, and no input of a step.",
    `export ${SUBMITTED_NAMES_VARIABLE}=${shellWord(variables.join(' '))}`,
    `exec ${command.map(shellWord).join(' ')}`,
    '',
  ].join('\n');
}

/** sbatch refuses a script with a CR LF in it, and takes a line that starts with #PBS for options, even inside quotes. */
function shellWord(word: string): string {
  if (!/[\n\r]/.test(word)) return quote(word);
  return `$'${word.replace(/[\\']/g, '\\$&').replaceAll('\n', '\\n').replaceAll('\r', '\\r')}'`;
}

/** sbatch reads a directive with quotes and backslashes, and no other syntax of the shell's. */
function directiveWord(word: string): string {
  return isPlainWord(word) ? word : `"${word.replace(/["\\]/g, '\\$&')}"`;
}
