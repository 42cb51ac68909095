import { Refusal } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import { clipped, listed, printable, shown } from '../base/words.ts';
import { type Grid, NAME_COLUMN, type UsedTable } from './combinations.ts';
import { SWEEP_OPTIONS } from './options.ts';
import type { Problems } from './problems.ts';
import type { RawOption } from './raw-options.ts';
import { openFrames } from './shell-context.ts';
import { PLACEHOLDER, sweepVariable } from './shell-text.ts';
import { scriptIndex } from './sweep.ts';
import { SWEEP_NAME, sweepAssignment, sweeps } from './values.ts';
import { isNamedIn, type WrittenStep } from './written-step.ts';

/** A `{name}` that nothing fills in. */
interface Stray {
  name: string;
  /** It is not inside a quoted program, where braces have other uses. */
  isExposed: boolean;
}

const AWK_STATEMENT = /^(print|printf|next|nextfile|exit|getline|break|continue)$/;

/** Warns of a sweep that probably does not say what was meant, and notes the cells that a table lacks. */
export function checkGrid(grid: Grid, written: WrittenStep, options: RawOption[], problems: Problems): void {
  const { table } = grid;
  const swept = grid.sweeps.map(({ name }) => name);
  const known = [...swept, ...(table?.columns ?? [])];
  if (known.length === 0) return;
  const strays = straysIn(written, options).filter(({ name }) => !known.includes(name));
  if (table) checkTable(table, strays, options, problems);

  const unused = swept.filter((name) => !isNamedIn(written, options, name));
  for (const { name, isExposed } of strays) {
    // Any two short names are near each other.
    const hint = didYouMean(name, name.length > 2 ? known : unused).replace(/mean (.*)\?$/s, 'mean {$1}?');
    if (hint || isExposed)
      problems.warn(`{${name}} is not swept, so it stays as it is.${hint || ` There ${offered(known)}.`}`);
  }
  for (const name of unused)
    problems.warn(`{${name}} is used nowhere, so its steps differ only in $${sweepVariable(name)}.`);
  for (const raw of options) if (raw.name === 'each' && !raw.list) checkList(raw, problems);
}

function offered(names: string[]): string {
  const braced = names.map((name) => `{${printable(clipped(name, 60))}}`);
  return `${names.length > 1 ? 'are' : 'is only'} ${listed(braced, 8)}`;
}

function checkList({ text, place }: RawOption, problems: Problems): void {
  const [name, list] = sweepAssignment(text);
  const values = sweeps.parse(text)[0]?.values ?? [];
  const isBalanced = (value: string) => value.split(/[[({]/).length === value.split(/[\])}]/).length;
  const broken = values.length > 1 ? values.find((value) => !isBalanced(value)) : undefined;
  if (broken !== undefined)
    problems.warn(
      `${place} splits at every comma, so ${shown(broken)} has an unbalanced bracket. For values with commas use --each-json '${name}=[[64,64],[128,128]]'.`,
    );
  if (values[0] === list && /^-?[\d.]*\d\.\.-?\d[\d.]*$/.test(list))
    problems.warn(
      `${place}: ${list} is taken as one value. A range of decimals needs a stride: 0.1..0.5..0.1.`,
    );
}

function checkTable(table: UsedTable, strays: Stray[], options: RawOption[], problems: Problems): void {
  const { source, columns, isUnnamed } = table;
  const inOtherCase = (name: string) => columns.some((column) => column.toLowerCase() === name.toLowerCase());
  const missing = strays.find(({ name, isExposed }) => isExposed && (isUnnamed || inOtherCase(name)));
  if (missing) {
    const repair =
      didYouMean(missing.name, columns) ||
      ' The first line must name the columns, with commas, semicolons or tabs between them.';
    throw new Refusal(`${source} has no column for {${missing.name}}. There ${offered(columns)}.${repair}`);
  }
  const last = table.rows.at(-1);
  if (/^(grand )?(totals?|sum):?$/i.test(last?.cells[0] ?? ''))
    problems.warn(
      `${last?.place}: the last row looks like a sum, and is run as a step. Remove it if it is one.`,
    );
  if (isUnnamed)
    problems.warn(
      `no column of ${source} is used as a {name}, so its steps differ only in variables such as $${sweepVariable(columns[0] ?? '')}.`,
    );
  else warnOfTwins(table, problems);
  for (const column of isUnnamed ? [] : table.used) checkCells(table, column, options, problems);
}

function checkCells(
  { columns, rows }: UsedTable,
  column: string,
  options: RawOption[],
  problems: Problems,
): void {
  const index = columns.indexOf(column);
  const needer = options.find(({ name, text }) => name !== 'env' && text.includes(`{${column}}`));
  const empty = rows.filter(({ cells }) => !cells[index]);
  if (!empty[0] || (column === NAME_COLUMN && !needer)) return;
  problems.warn(`${empty[0].place}: the cell ${shown(column)} is empty, so the step gets an empty word.`);
  for (const { place, cells } of empty) {
    if (problems.plenty) return;
    if (needer)
      problems.add(place, `the cell ${shown(column)} is empty, and ${needer.place} needs it. Fill it in.`);
    else if (cells[index] === undefined)
      problems.add(place, `the row has no ${shown(column)}, which the step uses. Add it.`);
  }
}

/** Rows that differ only in what the step does not use are the sign of a forgotten `{name}`. */
function warnOfTwins({ columns, used, rows }: UsedTable, problems: Problems): void {
  if (used.length === columns.length) return;
  const positions = used.map((column) => columns.indexOf(column));
  const seen = new Map<string, (typeof rows)[number]>();
  for (const row of rows) {
    const key = positions.map((index) => row.cells[index]).join('\0');
    const twin = seen.get(key);
    const differing = twin ? columns.filter((_, index) => twin.cells[index] !== row.cells[index]) : [];
    if (differing.length > 0) {
      problems.warn(
        `${twin?.place} and ${row.place} make the same step: it does not use ${listed(differing.map(shown))}, where they differ.`,
      );
      return;
    }
    seen.set(key, row);
  }
}

function straysIn({ command, after }: WrittenStep, options: RawOption[]): Stray[] {
  const inText = (text: string, isExposed: (offset: number) => boolean) =>
    [...text.matchAll(PLACEHOLDER)].flatMap(({ 1: name = '', index }) =>
      SWEEP_NAME.test(name) && !name.includes('..') && !AWK_STATEMENT.test(name)
        ? [{ name, isExposed: isExposed(index) }]
        : [],
    );
  const inScript = (text: string) => inText(text, (offset) => openFrames(text.slice(0, offset)).length === 0);
  const inWord = (word: string) => inText(word, () => !/[\s(]/.test(word));
  const words = typeof command === 'string' ? [command] : command;
  const script = typeof command === 'string' ? 0 : scriptIndex(command);
  return [
    ...words.flatMap((word, index) => (index === script ? inScript(word) : inWord(word))),
    ...[...options.filter(({ name }) => !SWEEP_OPTIONS.has(name)), ...after].flatMap(({ text }) =>
      inWord(text),
    ),
  ];
}
