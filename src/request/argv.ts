import { at, Refusal } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import { shown } from '../base/words.ts';
import { asVisibility } from './header.ts';
import { optionIn, type RawOption } from './options/raw.ts';
import { SRUN_OPTIONS, type SrunOption } from './options/srun.ts';
import { PAPER_OPTIONS, RUN_OPTIONS, SRUN_STEP_OPTIONS, STEP_OPTIONS } from './options/table.ts';
import { flag } from './options/values.ts';
import { notAFlag, readOption, type Spelling, spellingsOf, type TypedOption } from './options/words.ts';

export interface TypedStep {
  options: RawOption[];
  command: string[];
}

export interface CommandLine {
  /** The options of the whole run, with `help` and `version`. */
  runOptions: RawOption[];
  steps: TypedStep[];
}

export class UnknownOption extends Refusal {}

type ScopedSpelling = Spelling & SrunOption & { scope: 'run' | 'step' | 'srun'; isNegated?: true };

const SPELLINGS = new Map(
  [
    ...[...SRUN_OPTIONS].map(([name, option]) => ({ ...option, name, scope: 'srun' }) as const),
    ...spellingsOf(STEP_OPTIONS).map((spelling) => ({ ...spelling, scope: 'step' }) as const),
    ...spellingsOf({ ...RUN_OPTIONS, ...PAPER_OPTIONS }).map((one) => ({ ...one, scope: 'run' }) as const),
    { name: 'help', value: 'none', short: 'h', scope: 'run' } as const,
    { name: 'version', value: 'none', short: 'V', scope: 'run' } as const,
  ].map((spelling): [string, ScopedSpelling] => [spelling.name, spelling]),
);

/** Cuts the words after `run` into steps, reading options as srun does. */
export function cutCommandLine(
  words: readonly string[],
  firstSeparator: string,
  plugins = new Map<string, SrunOption>(),
): CommandLine {
  const rest = words.toReversed();
  const spellings = {
    long: (typed: string) => usable(findLong(typed, plugins), `--${typed}`),
    short: (letter: string) => usable(findShort(letter), `-${letter}`),
  };
  const runOptions: RawOption[] = [];
  const separator = () => runOptions.findLast(({ name }) => name === 'separator')?.text || firstSeparator;
  const isValue = (word: string, { name }: Spelling) => word !== separator() || name === 'separator';
  let step: TypedStep = { options: [], command: [] };
  const steps = [step];
  let inCommand = false;

  for (let word = rest.pop(); word !== undefined; word = rest.pop()) {
    if (word === separator()) {
      step = { options: [], command: [] };
      steps.push(step);
      inCommand = false;
    } else if (inCommand || !/^-./s.test(word)) {
      step.command.push(word);
      inCommand = true;
    } else if (word === '--') inCommand = true;
    else {
      const option = readOption(word, rest, spellings, isValue);
      (option.spelling.scope === 'run' ? runOptions : step.options).push(...rawOptionsOf(option));
    }
  }
  return { runOptions, steps };
}

function rawOptionsOf({ spelling, typed, value }: TypedOption<ScopedSpelling>): RawOption[] {
  const { name, scope, implied, isNegated } = spelling;
  if (isNegated) return [{ name, text: String(!at(typed, () => flag.parse(value ?? 'true'))), place: typed }];
  if (scope !== 'srun') return [{ name, text: value ?? 'true', place: typed }];
  const visibility = name === 'gpu-bind' ? asVisibility(value, typed) : [];
  if (visibility.length > 0) return visibility;
  const text = value === undefined ? `--${name}` : `--${name}=${value}`;
  return implied ? [] : [{ name: 'launcher-arg', text, place: typed }];
}

function usable(spelling: ScopedSpelling, typed: string): ScopedSpelling {
  if (spelling.refused) throw new Refusal(`${typed} ${spelling.refused}.`);
  return spelling;
}

function findLong(typed: string, plugins: Map<string, SrunOption>): ScopedSpelling {
  const plugin = plugins.get(typed);
  const exact = SPELLINGS.get(typed) ?? (plugin && { ...plugin, name: typed, scope: 'srun' });
  if (exact) return exact;
  const positive = typed.startsWith('no-') ? SPELLINGS.get(typed.slice(3)) : undefined;
  if (positive && positive.scope !== 'srun') {
    if (positive.value === 'required') throw notAFlag(positive.name);
    return { ...positive, isNegated: true };
  }
  // srun takes any unambiguous start of one of its options, and scripts rely on it: --job=x, --dist=cyclic.
  const [only, another] = [...SPELLINGS.values()].filter(
    ({ name, scope, refused }) =>
      name.startsWith(typed) && !refused && (scope === 'srun' || optionIn(SRUN_STEP_OPTIONS, name)),
  );
  if (only && !another) return only;
  const hint = didYouMean(typed, SPELLINGS.keys(), '--') || ' See costep run --help.';
  throw new UnknownOption(`unknown option ${shown(`--${typed}`)}.${hint}`);
}

function findShort(letter: string): ScopedSpelling {
  const found = [...SPELLINGS.values()].find(({ short }) => short === letter);
  if (found) return found;
  throw new Refusal(`unknown option ${shown(`-${letter}`)}. See costep run --help.`);
}
