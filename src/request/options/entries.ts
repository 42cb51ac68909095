import { didYouMean } from '../../base/suggest.ts';
import { shown } from '../../base/words.ts';
import type { MapEntry, Value } from '../document.ts';
import type { Problems } from '../problems.ts';
import { rowsOfMaps } from '../sweeps/rows.ts';
import { optionIn, type RawOption } from './raw.ts';
import { SRUN_OPTIONS } from './srun.ts';
import { type Option, RUN_OPTIONS, type Table } from './table.ts';

const CALLED = { text: 'a single value', empty: 'nothing', list: 'a list', map: 'a map' };

/** Reads the keys of a step file or a config file as options. `ownKeys` are left to the caller. */
export function optionsIn(
  entries: MapEntry[],
  table: Table,
  ownKeys: string[],
  problems: Problems,
): RawOption[] {
  const options = entries.filter(({ key, value }) => !ownKeys.includes(key) && !isNull(value));
  const rawOptions = options.flatMap((entry) => {
    const option = optionIn(table, entry.key);
    if (option) return rawOptionsOf(entry, option, problems);
    unknownKey(entry, [...ownKeys, ...Object.keys(table)], problems);
    return [];
  });
  const [, second] = rawOptions.filter(({ name }) => name === 'table');
  if (second) problems.add(second.place, 'table and a list of maps under each exclude each other. Keep one.');
  return rawOptions;
}

function rawOptionsOf({ key: name, value }: MapEntry, { kind }: Option, problems: Problems): RawOption[] {
  const single = (item: Value, prefix = '') =>
    scalarOf(item, name, problems).map((text) => ({
      name,
      text: prefix + text,
      place: `${item.place}: ${name}`,
    }));
  if (value.type === 'list' && kind.many) {
    const isRows = name === 'each' && value.items.some(({ type }) => type === 'map');
    return isRows ? [listedRows(value, problems)] : value.items.flatMap((item) => single(item));
  }
  if (value.type !== 'map' || kind.many !== 'map') return single(value);
  return value.entries.flatMap(({ key, value: item }) =>
    name === 'each' && item.type === 'list' ? listedSweep(key, item, problems) : single(item, `${key}=`),
  );
}

/** `each` as a list of maps is a table. */
function listedRows({ items, place }: Value & { type: 'list' }, problems: Problems): RawOption {
  const cellOf = ({ key, value }: MapEntry) =>
    [key, value.type === 'empty' ? '' : (scalarOf(value, key, problems)[0] ?? '')] as const;
  const maps = items.map((item) => ({
    place: item.place,
    values: new Map(entriesOf(item, 'a row of each', problems).map(cellOf)),
  }));
  return { name: 'table', text: '', rows: rowsOfMaps(`the list at ${place}`, maps), place: `${place}: each` };
}

function listedSweep(key: string, { items, place }: Value & { type: 'list' }, problems: Problems): RawOption {
  const list = items.flatMap((item) => scalarOf(item, key, problems));
  if (items.length === 0) problems.add(place, `${key} has no values. List at least one.`);
  return { name: 'each', text: `${key}=`, list, place: `${place}: each` };
}

/** As programs write a key that has no value. Among a sweep's values, `null` is a word. */
export function isNull(value: Value): boolean {
  return value.type === 'text' && value.text === 'null' && !value.isQuoted;
}

/** The text of a value, as a list of one; none when it is something else. */
export function scalarOf(value: Value, key: string, problems: Problems): string[] {
  if (value.type === 'text') return [value.text];
  wrongType(value, key, 'a single value', problems);
  return [];
}

export function entriesOf(value: Value, what: string, problems: Problems): MapEntry[] {
  if (value.type === 'map') return value.entries;
  if (value.type !== 'empty') wrongType(value, what, 'a map of keys', problems);
  return [];
}

export function wrongType(value: Value, what: string, wanted: string, problems: Problems): void {
  let repair =
    value.type === 'map' && wanted.includes('single') ? ' Put text that holds ": " or "{" in quotes.' : '';
  if (value.type === 'text' && value.text.includes('\u00a0'))
    repair = ' It has a non-breaking space. Type a plain one.';
  problems.add(value.place, `${what} takes ${wanted}, not ${CALLED[value.type]}.${repair}`);
}

export function unknownKey({ key, place }: MapEntry, known: string[], problems: Problems): void {
  const hint = () => {
    if (SRUN_OPTIONS.has(key)) return ` Hand it to srun with launcher-arg: [--${key}=...].`;
    if (key === 'set' || key === 'vars')
      return ' Put values for the whole run under vars, at the top of a step file.';
    if (optionIn(RUN_OPTIONS, key)) return ` Give --${key} on the command line.`;
    return (
      didYouMean(key, known) ||
      ` The keys are ${known.slice(0, 6).join(', ')}${known.length > 6 ? ', ...' : '.'}`
    );
  };
  problems.add(place, `unknown key ${shown(key)}.${problems.plenty ? '' : hint()}`);
}
