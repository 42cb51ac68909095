import { addTo, unique } from '../../base/lists.ts';
import { listed, number, shown } from '../../base/words.ts';
import { placeholdersIn } from '../filling/placeholders.ts';
import { layered, optionIn, type RawOption } from '../options/raw.ts';
import { STEP_OPTIONS, SWEEP_OPTIONS } from '../options/table.ts';
import type { Problems } from '../problems.ts';
import type { Mentions } from '../written-step.ts';
import { NAME_COLUMN, type UsedTable } from './combinations.ts';
import type { Row } from './rows.ts';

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

/** In a variable or a pattern, an empty cell is a value like any other. */
export function isTakenFromCell({ name }: RawOption): boolean {
  return name !== 'env' && name !== 'result' && !SWEEP_OPTIONS.has(name);
}

/**
 * Returns the function that gives the options of a row. An option whose cell is empty is left out, so that the one
 * under it in `layers` applies. Where there is none and the option is needed, that is a problem.
 */
export function rowOptions(
  table: UsedTable,
  layers: RawOption[][],
  problems: Problems,
): (row: Row) => RawOption[] {
  const usual = layered(STEP_OPTIONS, ...layers);
  const needs = layers
    .flat()
    .flatMap((raw) => columnsNeededBy(raw, table).map((column) => ({ raw, column })));
  const positions = needs.map(({ column }) => table.columns.indexOf(column));
  const patternOf = ({ cells }: Row) => positions.map((index) => (cells[index] ? 'x' : ' ')).join('');
  const byPattern = new Map<string, RawOption[]>();
  const unmet = new Map<string, NeededCell[]>();
  const rowsByNeed = new Map<NeededCell, Row[]>();
  for (const row of needs.length > 0 ? table.rows : []) {
    const pattern = patternOf(row);
    if (!pattern.includes(' ')) continue;
    if (!byPattern.has(pattern)) {
      const empty = needs.filter((_, index) => pattern[index] === ' ');
      const left = layers.map((layer) => layer.filter((raw) => !empty.some((need) => need.raw === raw)));
      const options = layered(STEP_OPTIONS, ...left);
      byPattern.set(pattern, options);
      unmet.set(
        pattern,
        empty.filter(({ raw }) => usual.includes(raw) && !options.some((other) => standsIn(other, raw))),
      );
    }
    for (const need of unmet.get(pattern) ?? []) addTo(rowsByNeed, need, row);
  }
  for (const [need, rows] of rowsByNeed) noteUnmet(need, rows, problems);
  return (row) => (byPattern.size > 0 && byPattern.get(patternOf(row))) || usual;
}

/** Notes the empty cells of the columns that `mentions` puts into the command, a variable or a template. */
export function checkEmptyWords(
  { columns, used, rows, isUnnamed }: UsedTable,
  mentions: Mentions,
  problems: Problems,
): void {
  for (const column of isUnnamed ? [] : used.filter((name) => name !== NAME_COLUMN && mentions.has(name))) {
    const index = columns.indexOf(column);
    const empty = rows.filter(({ cells }) => !cells[index]);
    if (empty[0])
      problems.warn(`${empty[0].place}: the cell ${shown(column)} is empty, so the step gets an empty word.`);
    for (const { place, cells } of empty) {
      if (problems.plenty) return;
      if (cells[index] === undefined)
        problems.add(place, `the row has no ${shown(column)}, which the step uses. Add it.`);
    }
  }
}

interface NeededCell {
  raw: RawOption;
  column: string;
}

function columnsNeededBy(raw: RawOption, { columns }: UsedTable): string[] {
  return isTakenFromCell(raw)
    ? unique(placeholdersIn(raw.text)).filter((column) => columns.includes(column))
    : [];
}

/** Repeats of an option such as `reads` add up, so none stands in for another. */
function standsIn(other: RawOption, raw: RawOption): boolean {
  const familyOf = ({ name }: RawOption) => optionIn(STEP_OPTIONS, name)?.family ?? name;
  return familyOf(other) === familyOf(raw) && !optionIn(STEP_OPTIONS, raw.name)?.kind.many;
}

function noteUnmet({ raw, column }: NeededCell, [first, ...others]: Row[], problems: Problems): void {
  const place = first?.place ?? '';
  const also =
    others.length > 0
      ? ` So ${others.length > 1 ? 'are those' : 'is that'} of ${listed(
          others.map((row) => row.place),
          3,
        )}.`
      : '';
  if (MAY_BE_LEFT_OUT.has(raw.name)) {
    const steps = others.length > 0 ? `this row and ${number(others.length)} more run` : 'this row runs';
    problems.warn(
      `${place}: the cell ${shown(column)} is empty, so ${steps} as if --${raw.name} were not given.`,
    );
    return;
  }
  const orDefault = optionIn(STEP_OPTIONS, raw.name)?.kind.many
    ? ''
    : `, or give --${raw.name} a default, before it on the command line or under defaults`;
  problems.add(
    place,
    `the cell ${shown(column)} is empty, and ${raw.place} needs it.${also} Fill it in${orDefault}.`,
  );
}
