import { at, Refusal } from '../../base/errors.ts';
import { oncePerObject } from '../../base/lists.ts';
import type { SweepTable } from '../sweeps/rows.ts';
import type { Option, Settled, Table } from './table.ts';

/** An option as it was written, wherever that was. It is still text: a sweep may have to fill it in. */
export interface RawOption {
  name: string;
  text: string;
  /** What an error calls it: "--ntasks", "COSTEP_NTASKS", "steps.yaml:3:13: ntasks". */
  place: string;
  /** A sweep's values, where a file lists them one by one. */
  list?: string[];
  /** A table's rows, once they have been read. */
  rows?: SweepTable;
}

export function optionIn(table: Table, name: string): Option | undefined {
  return Object.hasOwn(table, name) ? table[name] : undefined;
}

export function familyOf(table: Table, { name }: RawOption): string {
  return optionIn(table, name)?.family ?? name;
}

/** Lays layers of options over each other, weakest first. */
export function layered(table: Table, ...layers: RawOption[][]): RawOption[] {
  return layers.reduce((under, over) => {
    if (under.length === 0) return over;
    if (over.length === 0) return under;
    const replaced = new Set(over.map((raw) => familyOf(table, raw)));
    const stays = (raw: RawOption) =>
      optionIn(table, raw.name)?.kind.many || !replaced.has(familyOf(table, raw));
    return [...under.filter(stays), ...over];
  }, []);
}

/** Reads the options that `table` knows, and fills in its fallbacks. Of repeats the last one counts. */
export function settle<T extends Table>(table: T, rawOptions: RawOption[]): Settled<T> {
  // V8 is slow to add keys to an object that a spread made.
  const values: Record<string, unknown> = Object.assign({}, fallbacksOf(table));
  for (const { name, text, place } of rawOptions) {
    const option = optionIn(table, name);
    if (!option) continue;
    const value = at(place, () => {
      if (text.includes('\0')) throw new Refusal('the value holds a NUL character. Remove it.');
      return option.kind.parse(text);
    });
    values[name] = option.kind.many ? ((values[name] ?? []) as unknown[]).concat(value) : value;
  }
  return values as Settled<T>;
}

const fallbacksOf = oncePerObject((table: Table) =>
  Object.fromEntries(
    Object.entries(table).flatMap(([name, { kind, fallback }]) =>
      fallback ? [[name, kind.parse(fallback)]] : [],
    ),
  ),
);
