import { isAbsolute } from 'node:path';
import { at, Refusal } from '../../base/errors.ts';
import { pathPart } from '../../base/hash.ts';
import { shown } from '../../base/words.ts';
import { optionIn, type RawOption } from '../options/raw.ts';
import { STEP_OPTIONS, SWEEP_OPTIONS } from '../options/table.ts';
import { allValuesOf, type Combination, type Grid } from '../sweeps/combinations.ts';
import { commandFiller } from './command.ts';
import { fillText, placeholdersIn, type Swept } from './placeholders.ts';

/** The options by which costep writes into a step's folder. */
const WRITES_INTO_FOLDER = new Set(['output', 'error', 'mkdir', 'template']);

/** The options of one step, with the variables that carry its values. An option that a row fills in is blamed on that row. */
export function fillOptions(options: RawOption[], combination: Combination): RawOption[] {
  const { grid, swept, row } = combination;
  const filled = options.flatMap((raw) => {
    // A row is known within its table, so the step keeps the table's path.
    if (SWEEP_OPTIONS.has(raw.name)) return raw.name === 'table' && raw.text ? raw : [];
    if (!raw.text.includes('{')) return raw;
    const place = row ? `${row.place}: ${raw.place}` : raw.place;
    // A --result, or a default that stands in for an empty cell, may name a column that the step does not use.
    const values = placeholdersIn(raw.text).every((name) => swept.has(name))
      ? swept
      : allValuesOf(combination);
    return { ...raw, place, text: at(place, () => fillOption(raw, options, values, grid)) };
  });
  const carried = [...swept].map(([name, value]) => ({
    name: 'env',
    text: `${grid.variables.get(name)}=${value}`,
    place: row?.place ?? name,
  }));
  return [...filled, ...carried];
}

/**
 * Fills in a path that a value may not lead out of. A path from `--set` or `--each-file` is the user's own
 * choice of a place, so at the very start it may lead anywhere.
 */
export function fillPath(text: string, values: Swept, { ownPaths }: Grid, what: string): string {
  const foreign: string[] = [];
  const outline = fillText(text, values, (value, name, offset) => {
    if (offset === 0 && value && ownPaths.has(name)) return value;
    foreign.push(value);
    return 'x';
  });
  const filled = fillText(text, values);
  if (foreign.every((value) => /^[^/.][^/]*$/.test(value))) return filled;
  const parts = (path: string) => path.split('/').filter(Boolean);
  const climbs = (path: string) => parts(path).filter((part) => part === '..').length;
  const isLedOut =
    climbs(filled) > climbs(outline) ||
    parts(filled).length < parts(outline).length ||
    isAbsolute(filled) !== isAbsolute(outline);
  const culprit =
    foreign.find((value) => isAbsolute(value) || climbs(value) > 0) ?? (isLedOut ? filled : undefined);
  if (culprit === undefined) return filled;
  throw new Refusal(`${shown(culprit)} would lead ${what} out of its folder. Sweep over plain names.`);
}

function fillOption({ name, text }: RawOption, options: RawOption[], values: Swept, grid: Grid): string {
  if (name === 'output' || name === 'error')
    return fillText(text, values, (value, key, offset) => {
      if (offset === 0 && value && grid.set.has(key)) return value.replaceAll('%', '%%');
      return value === '' && offset > 0 ? '' : pathPart(value);
    });
  if (name === 'ready' && text.startsWith('command:'))
    return `command:${commandFiller(text.slice('command:'.length), grid.variables)(values).at(-1)}`;
  if (name === 'result' || name === 'ready')
    return fillText(text, values, (value) => value.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  // pandas writes 2.0 throughout a column of counts that has an empty cell.
  if (/^(N|\[TYPE:\]N|SIZE|TIME)$/.test(optionIn(STEP_OPTIONS, name)?.kind.hint ?? ''))
    return fillText(text, values, (value) => value.replace(/^(\d+)\.0+$/, '$1'));
  const writer = name === 'chdir' && options.find((raw) => WRITES_INTO_FOLDER.has(raw.name));
  if (!writer) return fillText(text, values);
  const isOutput = writer.name === 'output' || writer.name === 'error';
  return fillPath(text, values, grid, isOutput ? 'the output file' : 'the step');
}
