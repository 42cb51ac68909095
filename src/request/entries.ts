import { didYouMean } from '../base/suggest.ts';
import { shown } from '../base/words.ts';
import type { Entry, Value } from './document.ts';
import { RUN_OPTIONS, type Table } from './options.ts';
import type { Problems } from './problems.ts';
import { optionIn, type RawOption } from './raw-options.ts';
import { SRUN_OPTIONS } from './srun-options.ts';

const CALLED = { text: 'a single value', empty: 'nothing', list: 'a list', map: 'a map' };

/** Reads the keys of a step file or a config file as options. `ownKeys` are left to the caller. */
export function optionsOf(
  entries: Entry[],
  table: Table,
  ownKeys: string[],
  problems: Problems,
): RawOption[] {
  const rawOptions: RawOption[] = [];
  for (const entry of entries) {
    const { key: name, value } = entry;
    if (ownKeys.includes(name)) continue;
    const option = optionIn(table, name);
    const add = (item: Value, prefix = '') => {
      for (const text of textOf(item, name, problems))
        rawOptions.push({ name, text: prefix + text, place: `${item.place}: ${name}` });
    };
    if (!option) unknownKey(entry, [...ownKeys, ...Object.keys(table)], problems);
    else if (value.type === 'list' && option.kind.many) for (const item of value.items) add(item);
    else if (value.type !== 'map' || option.kind.many !== 'map') add(value);
    else {
      for (const { key, value: item } of value.entries) {
        if (name === 'each' && item.type === 'list') rawOptions.push(listedSweep(key, item, problems));
        else add(item, `${key}=`);
      }
    }
  }
  return rawOptions;
}

function listedSweep(key: string, { items, place }: Value & { type: 'list' }, problems: Problems): RawOption {
  const list = items.flatMap((item) => textOf(item, key, problems));
  if (items.length === 0) problems.add(place, `${key} has no values. List at least one.`);
  return { name: 'each', text: `${key}=`, list, place: `${place}: each` };
}

/** The text of a value, as a list of one; none when it is something else. */
export function textOf(value: Value, key: string, problems: Problems): string[] {
  if (value.type === 'text') return [value.text];
  wrongType(value, key, 'a single value', problems);
  return [];
}

export function entriesOf(value: Value, what: string, problems: Problems): Entry[] {
  if (value.type === 'map') return value.entries;
  if (value.type !== 'empty') wrongType(value, what, 'a map of keys', problems);
  return [];
}

export function wrongType(value: Value, what: string, wanted: string, problems: Problems): void {
  const repair =
    value.type === 'map' && wanted.includes('single') ? ' Put text that holds ": " or "{" in quotes.' : '';
  problems.add(value.place, `${what} takes ${wanted}, not ${CALLED[value.type]}.${repair}`);
}

export function unknownKey({ key, place }: Entry, known: string[], problems: Problems): void {
  const hint = () => {
    if (SRUN_OPTIONS.has(key)) return ` Hand it to srun with launcher-arg: [--${key}=...].`;
    if (optionIn(RUN_OPTIONS, key)) return ` Give --${key} on the command line.`;
    return (
      didYouMean(key, known) ||
      ` The keys are ${known.slice(0, 6).join(', ')}${known.length > 6 ? ', ...' : '.'}`
    );
  };
  problems.add(place, `unknown key ${shown(key)}.${problems.plenty ? '' : hint()}`);
}
