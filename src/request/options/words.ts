import { Refusal } from '../../base/errors.ts';
import type { Table } from './table.ts';

/** How an option is typed. An optional value must be attached: `-K0`, `--kill-on-bad-exit=0`. */
export interface Spelling {
  name: string;
  short?: string;
  value: 'none' | 'optional' | 'required';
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
  const isLong = word.startsWith('--');
  const [, typed = '', attached] = (isLong ? /^(--[^=]*)(?:=(.*))?$/s : /^(-.)(.+)?$/s).exec(word) ?? [];
  const spelling = isLong ? spellings.long(typed.slice(2)) : spellings.short(typed.slice(1));
  if (attached && !isLong && spelling.value === 'none') {
    // -lu is -l -u.
    rest.push(`-${attached}`);
    return { spelling, typed };
  }
  if (attached !== undefined || spelling.value !== 'required') return { spelling, typed, value: attached };
  const value = rest.pop();
  if (value === undefined || !isValue(value, spelling)) throw new Refusal(`${typed} needs a value.`);
  return { spelling, typed, value };
}

export function spellingsOf(table: Table): Spelling[] {
  return Object.entries(table).map(([name, { kind, short }]) => ({
    name,
    short,
    value: kind.hint ? 'required' : 'none',
  }));
}

/** `--no-NAME` turns a flag off. An option that takes a value has no such form. */
export function notAFlag(name: string): Refusal {
  return new Refusal(
    `--${name} takes a value, so there is no --no-${name}. Leave it out, or give --${name} a value.`,
  );
}
