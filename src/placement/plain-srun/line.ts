import { Refusal } from '../../base/errors.ts';
import { SRUN_OPTIONS } from '../../request/options/srun.ts';
import { SRUN_STEP_OPTIONS } from '../../request/options/table.ts';
import { readOption, type Spelling, type Spellings, spellingsOf } from '../../request/options/words.ts';

export interface LineOption {
  /** Its long name. */
  name: string;
  value?: string;
}

/** The words after `srun`, cut as srun cuts them. The values are srun's to judge. */
export interface SrunLine {
  options: LineOption[];
  command: string[];
}

const KNOWN: Spelling[] = [
  { name: 'overlap', value: 'optional' },
  { name: 'tasks-per-node', value: 'required' },
  { name: 'ntasks-per-tres', value: 'required' },
  { name: 'quiet', short: 'Q', value: 'none' },
  { name: 'verbose', short: 'v', value: 'none' },
  ...spellingsOf(SRUN_STEP_OPTIONS).filter(({ name }) => name !== 'overlap'),
  ...[...SRUN_OPTIONS].map(([name, { short, value }]) => ({ name, short, value })),
];

const SPELLINGS: Spellings<Spelling> = {
  // A long option may be cut short, as long as only one starts that way.
  long: (typed) =>
    KNOWN.find(({ name }) => name === typed) ?? theOnly(KNOWN.filter(({ name }) => name.startsWith(typed))),
  short: (letter) => theOnly(KNOWN.filter(({ short }) => short === letter)),
};

/** Reads a line by getopt's rules. It refuses an option that costep does not know, such as `--help` or a plugin's. */
export function parseSrunLine(words: readonly string[]): SrunLine {
  const rest = words.toReversed();
  const options: LineOption[] = [];
  while (/^-./s.test(rest.at(-1) ?? '')) {
    const word = rest.pop() ?? '';
    if (word === '--') break;
    const { spelling, value } = readOption(word, rest, SPELLINGS, () => true);
    options.push({ name: spelling.name === 'tasks-per-node' ? 'ntasks-per-node' : spelling.name, value });
  }
  return { options, command: rest.reverse() };
}

export function wordOf({ name, value }: LineOption): string {
  return value === undefined ? `--${name}` : `--${name}=${value}`;
}

function theOnly([spelling, rival]: Spelling[]): Spelling {
  if (!spelling || rival) throw new Refusal('costep does not know one of its options');
  return spelling;
}
