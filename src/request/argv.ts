import { Refusal } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import { shown } from '../base/words.ts';
import { PAPER_OPTIONS, RUN_OPTIONS, SRUN_STEP_OPTIONS, STEP_OPTIONS, type Table } from './options.ts';
import { optionIn, type RawOption } from './raw-options.ts';
import { SRUN_OPTIONS, type SrunOption } from './srun-options.ts';

export interface WrittenStep {
  options: RawOption[];
  command: string[];
}

export interface CommandLine {
  /** The options of the whole run, each as `--name=value`, for yargs. */
  runWords: string[];
  steps: WrittenStep[];
}

export class UnknownOption extends Refusal {}

type Spelling = SrunOption & { scope: 'run' | 'step' | 'srun' };

const SPELLINGS = new Map<string, Spelling>([
  ...[...SRUN_OPTIONS].map(([name, option]): [string, Spelling] => [name, { ...option, scope: 'srun' }]),
  ...spellingsOf(STEP_OPTIONS, 'step'),
  ...spellingsOf({ ...RUN_OPTIONS, ...PAPER_OPTIONS }, 'run'),
  ['help', { value: 'none', short: 'h', scope: 'run' }],
  ['version', { value: 'none', short: 'V', scope: 'run' }],
]);

/**
 * Cuts the words after `run` into steps, reading options as srun does. yargs cannot do this part: it
 * would read `-wnode1` as six flags, and a command's `1.10` as 1.1.
 */
export function cutCommandLine(
  words: readonly string[],
  separator: string,
  plugins = new Map<string, SrunOption>(),
): CommandLine {
  const rest = words.toReversed();
  const runWords: string[] = [];
  let step: WrittenStep = { options: [], command: [] };
  const steps = [step];
  let inCommand = false;

  const take = (name: string, typed: string, spelling: Spelling, attached: string | undefined) => {
    if (spelling.refused) throw new Refusal(`${typed} ${spelling.refused}.`);
    const needsWord = attached === undefined && spelling.value === 'required';
    const value = needsWord ? rest.pop() : attached;
    if (needsWord && (value === undefined || (value === separator && name !== 'separator'))) {
      throw new Refusal(`${typed} needs a value.`);
    }
    const word = value === undefined ? `--${name}` : `--${name}=${value}`;
    if (name === 'separator' && value) separator = value;
    if (spelling.scope === 'run') runWords.push(word);
    else if (spelling.scope === 'step') step.options.push({ name, text: value ?? 'true', place: typed });
    else if (!spelling.implied) step.options.push({ name: 'launcher-arg', text: word, place: typed });
  };

  for (let word = rest.pop(); word !== undefined; word = rest.pop()) {
    if (word === separator) {
      step = { options: [], command: [] };
      steps.push(step);
      inCommand = false;
    } else if (inCommand || !/^-./s.test(word)) {
      step.command.push(word);
      inCommand = true;
    } else if (word === '--') inCommand = true;
    else if (word.startsWith('--')) {
      const [, typed = '', attached] = /^--([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
      const [name, spelling, negated] = findLong(typed, plugins);
      take(name, `--${typed}`, spelling, negated ? 'false' : attached);
    } else {
      const [name, spelling] = findShort(word);
      const tail = word.slice(2) || undefined;
      if (spelling.value === 'none' && tail) rest.push(`-${tail}`);
      take(name, word.slice(0, 2), spelling, spelling.value === 'none' ? undefined : tail);
    }
  }
  return { runWords, steps };
}

function findLong(typed: string, plugins: Map<string, SrunOption>): [string, Spelling, negated?: true] {
  const plugin = plugins.get(typed);
  const exact = SPELLINGS.get(typed) ?? (plugin && { ...plugin, scope: 'srun' });
  if (exact) return [typed, exact];
  const positive = typed.startsWith('no-') ? SPELLINGS.get(typed.slice(3)) : undefined;
  if (positive?.value === 'none' && positive.scope !== 'srun') return [typed.slice(3), positive, true];
  // srun takes any unambiguous start of one of its options, and scripts rely on it: --job=x, --dist=cyclic.
  const starts = [...SPELLINGS].filter(
    ([name, { scope, refused }]) =>
      name.startsWith(typed) && !refused && (scope === 'srun' || optionIn(SRUN_STEP_OPTIONS, name)),
  );
  if (starts.length === 1 && starts[0]) return starts[0];
  const hint = didYouMean(typed, SPELLINGS.keys(), '--') || ' See costep run --help.';
  throw new UnknownOption(`unknown option ${shown(`--${typed}`)}.${hint}`);
}

function findShort(word: string): [string, Spelling] {
  const found = [...SPELLINGS].find(([, { short }]) => short === word[1]);
  if (found) return found;
  throw new Refusal(`unknown option ${shown(word.slice(0, 2))}. See costep run --help.`);
}

function spellingsOf(table: Table, scope: Spelling['scope']): [string, Spelling][] {
  return Object.entries(table).map(([name, { kind, short }]) => [
    name,
    { scope, short, value: kind.hint ? 'required' : 'none' },
  ]);
}
