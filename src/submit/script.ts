import { BASH, isPlainWord, quote } from '../base/shell.ts';
import { SUBMITTED_VARIABLE } from '../run/requeue/submitted-job.ts';
import type { SbatchOption } from '../slurm/sbatch-options.ts';

/** They go before the user's own arguments, which can override them. */
export const SHARING_WORDS = ['--resume', '--resume-scope', 'shared'];

export interface BatchScript {
  sbatchOptions: Pick<SbatchOption, 'words'>[];
  folder: string;
  /** From the program's path on. */
  command: string[];
}

/** The whole batch script. It can also be given to sbatch by hand. */
export function scriptText({ sbatchOptions, folder, command }: BatchScript): string {
  // A directive cannot hold a line end. sbatch gets every option on its command line too.
  const directives = sbatchOptions
    .filter(({ words }) => words.length > 0 && !words.some((word) => /[\n\r]/.test(word)))
    .map(({ words }) => `#SBATCH ${words.map(directiveWord).join(' ')}`);
  return [
    `#!${BASH}`,
    '#SBATCH --job-name=costep',
    ...directives,
    '',
    '# Where Slurm cannot enter the folder, it starts the job in /tmp.',
    `cd ${shellWord(folder)} || exit`,
    '# With this, a job that leaves idle exits 0, and the end of the campaign cancels the pending ones.',
    `export ${SUBMITTED_VARIABLE}=$SLURM_JOB_ID`,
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
