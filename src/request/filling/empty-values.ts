import { shown } from '../../base/words.ts';
import { familyOf, layered, optionIn, type RawOption } from '../options/raw.ts';
import { STEP_OPTIONS, SWEEP_OPTIONS } from '../options/table.ts';
import type { Problems } from '../problems.ts';
import { allValuesOf, type Combination } from '../sweeps/combinations.ts';
import type { Passage } from './passages.ts';
import { bracedIn } from './placeholders.ts';

/** Leaving one of these out changes where or how patiently a step runs, and never what it does. */
const MAY_BE_LEFT_OUT = new Set([
  'mem',
  'mem-per-cpu',
  'mem-per-gpu',
  'time',
  'estimate',
  'needs-time',
  'stall',
  'stall-output',
  'on-stall',
  'retries',
  'retry-growth',
  'nodelist',
  'exclude',
]);

/**
 * The options of a step that has an empty value. An option whose cell is empty is left out, so that the one under
 * it in `layers` applies. So is one whose whole value is an empty `{name?}`.
 */
export function optionsBesideEmpty(layers: RawOption[][], combination: Combination): RawOption[] {
  const { grid } = combination;
  const values = allValuesOf(combination);
  const isEmptyCell = (name: string) => values.get(name) === '' && grid.table?.columns.includes(name);
  const isOptional = ({ text }: RawOption) => values.get(/^\{(.*)\?\}$/.exec(text)?.[1] ?? '') === '';
  const lacksCell = ({ name, text }: RawOption) =>
    name !== 'env' && name !== 'result' && !SWEEP_OPTIONS.has(name) && bracedIn(text).some(isEmptyCell);
  const without = (isLeftOut: (raw: RawOption) => boolean) =>
    layered(
      STEP_OPTIONS,
      ...layers.map((layer) => layer.filter((raw) => !isLeftOut(raw) && !isOptional(raw))),
    );
  const whole = without(lacksCell);
  const mayGo = (raw: RawOption) =>
    MAY_BE_LEFT_OUT.has(raw.name) || whole.some((other) => standsIn(other, raw));
  return without((raw) => lacksCell(raw) && mayGo(raw));
}

/** Refuses each empty value that stands in a passage as `{name}`, or as its bare variable. Returns whether there is one. */
export function checkEmptyValues(passages: Passage[], combination: Combination, problems: Problems): boolean {
  const { grid, row } = combination;
  let isLacking = false;
  for (const [name, value] of allValuesOf(combination)) {
    if (value !== '') continue;
    const variable = grid.variables.get(name);
    const asVariable = new RegExp(`\\$(${variable}\\b|\\{${variable}\\})`);
    const passage =
      passages.find(({ braced }) => braced.includes(name)) ??
      passages.find(({ kind, text }) => kind === 'shell' && asVariable.test(text));
    if (!passage) continue;
    isLacking = true;
    const optional = passage.braced.includes(name) ? `{${name}?}` : `\${${variable}-}`;
    if (row && grid.table?.columns.includes(name))
      problems.add(row.place, emptyCell(name, passage, optional));
    else problems.add(passage.place, emptyValue(name, optional));
  }
  return isLacking;
}

function emptyCell(name: string, { place }: Passage, optional: string): string {
  const user = /:\d+$/.test(place) ? `the step at ${place}` : place;
  return `the cell ${shown(name)} is empty, and ${user} needs it. Fill it in, or write ${optional} where it may be empty.`;
}

export function emptyValue(name: string, optional = `{${name}?}`): string {
  return `a value of {${name}} is empty. Give it one, or write ${optional} where it may be empty.`;
}

/** Repeats of an option such as `reads` add up, so none stands in for another. */
function standsIn(other: RawOption, raw: RawOption): boolean {
  const isSameFamily = familyOf(STEP_OPTIONS, other) === familyOf(STEP_OPTIONS, raw);
  return isSameFamily && !optionIn(STEP_OPTIONS, raw.name)?.kind.many;
}
