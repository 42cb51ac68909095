import { at, Refusal } from '../../base/errors.ts';
import type { Table } from './table.ts';
import { flag } from './values.ts';

/** How an option is typed. An optional value must be attached: `-K0`, `--kill-on-bad-exit=0`. */
export interface Spelling {
  name: string;
  short?: string;
  value: 'none' | 'optional' | 'required';
  /** It was typed with "no-" in front. */
  negated?: true;
}

/** Each refuses what it does not know. */
export interface Spellings<S extends Spelling> {
  long: (typed: string) => S;
  short: (letter: string) => S;
}

export interface TypedOption<S extends Spelling> {
  spelling: S;
  /** "-n", "--ntasks". */
  typed: string;
  value?: string;
}

/**
 * Reads one option as getopt does. `rest` holds the words that follow, last first, and loses the one
 * that is the option's value, if `isValue` agrees.
 */
export function readOption<S extends Spelling>(
  word: string,
  rest: string[],
  spellings: Spellings<S>,
  isValue: (next: string, spelling: S) => boolean,
): TypedOption<S> {
  const option = word.startsWith('--') ? readLong(word, spellings) : readShort(word, rest, spellings);
  if (option.value !== undefined || option.spelling.value !== 'required') return option;
  const value = rest.pop();
  if (value === undefined || !isValue(value, option.spelling))
    throw new Refusal(`${option.typed} needs a value.`);
  return { ...option, value };
}

export function spellingsOf(table: Table): Spelling[] {
  return Object.entries(table).map(([name, { kind, short }]) => ({
    name,
    short,
    value: kind.hint ? 'required' : 'none',
  }));
}

/** `--no-NAME` turns a flag off. An option that takes a value has no such form. */
export function negationOf<S extends Spelling>(positive: S | undefined): S | undefined {
  if (positive?.value !== 'required') return positive && { ...positive, negated: true };
  throw new Refusal(
    `--${positive.name} takes a value, so there is no --no-${positive.name}. Leave it out, or give --${positive.name} a value.`,
  );
}

function readLong<S extends Spelling>(word: string, spellings: Spellings<S>): TypedOption<S> {
  const [, name = '', attached] = /^--([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
  const [spelling, typed] = [spellings.long(name), `--${name}`];
  const value = spelling.negated ? String(!at(typed, () => flag.parse(attached ?? 'true'))) : attached;
  return { spelling, typed, value };
}

function readShort<S extends Spelling>(
  word: string,
  rest: string[],
  spellings: Spellings<S>,
): TypedOption<S> {
  const [spelling, typed] = [spellings.short(word.charAt(1)), word.slice(0, 2)];
  const tail = word.slice(2) || undefined;
  if (spelling.value !== 'none') return { spelling, typed, value: tail };
  if (tail) rest.push(`-${tail}`);
  return { spelling, typed };
}
