import { resolve } from 'node:path';
import { Refusal, reasonOf } from '../base/errors.ts';
import { shown } from '../base/words.ts';
import { optionIn, settle } from '../request/options/raw.ts';
import { readSbatchOptions, sbatchValues } from '../slurm/sbatch-options.ts';
import { SHARING_WORDS } from '../submit/additions.ts';
import { submit } from '../submit/submit.ts';
import { readArguments } from './arguments.ts';
import { SUBMIT_OPTIONS } from './commands.ts';

const EXAMPLE = 'costep submit --jobs 8 -n32 -t 1:00:00 -- -f steps.yaml';

export async function submitCommand(words: string[]): Promise<number> {
  const end = words.includes('--') ? words.indexOf('--') : words.length;
  const [before, runWords] = [words.slice(0, end), words.slice(end + 1)];
  const help = before.find((word) => /^(--help|-h|--version|-V)$/.test(word));
  if (help) {
    (await import('./invocation.ts')).parseInvocation(['submit', help]);
    return 0;
  }
  if (runWords.length === 0)
    throw new Refusal(
      `there is nothing to submit. Put the arguments of costep run after --, as in: ${EXAMPLE}`,
    );
  if (/^(costep run|run -)/.test(runWords.slice(0, 2).join(' ')))
    throw new Refusal(`only the arguments of costep run go after --, without "run", as in: ${EXAMPLE}`);

  const typed = readSbatchOptions(before, ['dry-run']);
  const sbatchOptions = typed.filter(({ name }) => !optionIn(SUBMIT_OPTIONS, name));
  const raw = typed.map(({ name, value }) => ({
    name,
    text: value ?? (name === 'dry-run' ? 'true' : ''),
    place: `--${name}`,
  }));
  const options = settle(SUBMIT_OPTIONS, raw);
  const submittedFrom = process.cwd();
  const given = sbatchValues(sbatchOptions, process.env);
  const runtime = options.runtime && resolve(options.runtime);
  enter(given('chdir') || '.');
  const read = () => readArguments('run', [...SHARING_WORDS, ...runWords]);
  const request = await read();
  if (!request) return 0;
  const readAgain = async () => (await read()) ?? request;
  return submit({ ...options, runtime, sbatchOptions, given, submittedFrom, runWords, request, readAgain });
}

/** The request is read in the folder where the jobs will read it. */
function enter(folder: string): void {
  try {
    process.chdir(folder);
  } catch (error) {
    throw new Refusal(`sbatch's --chdir ${shown(folder)}: ${reasonOf(error)}. Create the folder first.`);
  }
}
