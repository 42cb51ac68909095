import { SRUN_STEP_OPTIONS, type Table } from '../request/options.ts';
import { SRUN_OPTIONS, type SrunOption } from '../request/srun-options.ts';

export interface LineOption {
  /** Its long name. */
  name: string;
  value?: string;
}

/** The words after `srun`, cut as srun cuts them. The values are srun's to judge. */
export interface Line {
  options: LineOption[];
  command: string[];
}

const OPTIONS = new Map<string, SrunOption>([
  ...SRUN_OPTIONS,
  ...Object.entries<Table[string]>(SRUN_STEP_OPTIONS).map(([name, { short }]): [string, SrunOption] => [
    name,
    { short, value: 'required' },
  ]),
  ['overcommit', { short: 'O', value: 'none' }],
  ['overlap', { value: 'optional' }],
  ['tasks-per-node', { value: 'required' }],
  ['ntasks-per-tres', { value: 'required' }],
  ['quiet', { short: 'Q', value: 'none' }],
  ['verbose', { short: 'v', value: 'none' }],
  ['help', { short: 'h', value: 'none' }],
  ['usage', { value: 'none' }],
  ['version', { short: 'V', value: 'none' }],
]);

const BY_LETTER = new Map([...OPTIONS].map(([name, { short }]) => [short, name]));

/** Reads a line by getopt's rules. Nothing when it has an option that costep does not know, or lacks a value. */
export function parseLine(words: readonly string[]): Line | undefined {
  const rest = [...words];
  const options: LineOption[] = [];
  while (/^-./s.test(rest[0] ?? '')) {
    const word = rest.shift() ?? '';
    if (word === '--') break;
    const read = word.startsWith('--') ? readLong(word.slice(2), rest) : readLetters(word.slice(1), rest);
    if (!read) return undefined;
    options.push(...read);
  }
  return { options, command: rest };
}

export function wordOf({ name, value }: LineOption): string {
  return value === undefined ? `--${name}` : `--${name}=${value}`;
}

/** A long option may be cut short, as long as only one starts that way. */
function readLong(word: string, rest: string[]): LineOption[] | undefined {
  const [written = '', attached] = word.split(/=(.*)/s);
  const [name, rival] = OPTIONS.has(written)
    ? [written]
    : [...OPTIONS.keys()].filter((known) => known.startsWith(written));
  const option = name && !rival ? withValue(name, attached, rest) : undefined;
  return option && [option];
}

/** "-lvn4": the first letter that takes a value takes the rest of the word. */
function readLetters(letters: string, rest: string[]): LineOption[] | undefined {
  const options: LineOption[] = [];
  for (let at = 0; at < letters.length; at++) {
    const name = BY_LETTER.get(letters.charAt(at));
    if (!name) return undefined;
    if (OPTIONS.get(name)?.value !== 'none') {
      const last = withValue(name, letters.slice(at + 1) || undefined, rest);
      return last && [...options, last];
    }
    options.push({ name });
  }
  return options;
}

function withValue(name: string, attached: string | undefined, rest: string[]): LineOption | undefined {
  const takes = OPTIONS.get(name)?.value;
  if (takes === 'none') return attached === undefined ? { name } : undefined;
  const value = takes === 'required' ? (attached ?? rest.shift()) : attached;
  if (takes === 'required' && value === undefined) return undefined;
  return { name: name === 'tasks-per-node' ? 'ntasks-per-node' : name, value };
}
