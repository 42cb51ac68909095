import { quote } from '../../base/shell.ts';
import { listed, shown } from '../../base/words.ts';
import type { RawOption } from '../options/raw.ts';
import { SWEEP_OPTIONS } from '../options/table.ts';
import { sweepAssignment } from '../options/values.ts';
import type { Problems } from '../problems.ts';
import type { AskedNames } from '../written-step.ts';
import { type Grid, sweepsIn, type UsedTable } from './combinations.ts';
import type { TableRow } from './rows.ts';

/** What is left of a range that is wrong: `0.1..0.5`, `1e-3..1e-1`, `1...5`, `{1..5}`, or `1..$N` with no N. */
const NEARLY_A_RANGE =
  /^\{?(?=.*\d)(?:-?[\d.]*\d(?:e[-+]?\d+)?)?(?:\.{2,3}(?:-?[\d.]*\d(?:e[-+]?\d+)?)?){1,2}\}?$/i;
const DITTO = /^(["“”„″〃]|''|-+ ?["”] ?-+|ditto)$/i;
const WORD_OR_NUMBER = /^[\p{L}\p{N}][^"'`$;]*$|^[-./]+\w/u;

/** Refuses a list or a table that does not say what was meant. */
export function checkSweeps({ table }: Grid, options: RawOption[], problems: Problems): void {
  for (const raw of options) if (raw.name === 'each') checkList(raw, problems);
  if (table?.isSheet) checkDittoMarks(table, problems);
  if (table) checkTwins(table, problems);
}

/**
 * An `--each` or `--table` beside `-f` sweeps every step of the file, where most people mean one value for the whole
 * run, or a table for some of the steps. `asked` leaves out `after`: a step that gathers a sweep names it there.
 */
export function needlessSweep(flags: RawOption[], asked: AskedNames): string | undefined {
  const flag = flags.find((raw) => {
    const values = raw.rows?.rows ?? sweepsIn(raw)[0]?.values ?? [];
    return values.length > 1 && !sweptNames(raw).some((name) => asked.has(name));
  });
  if (!flag) return undefined;
  return `${sweepsEveryStep(flag)}, and this one uses none of its values. ${besideFileRepair(flag)} To repeat it all the same, put {${sweptNames(flag)[0]}} in its name.`;
}

/** Why `after` does not find a step that a sweep beside `-f` has renamed. */
export function renamedBySweep(flag: RawOption, missing: string, renamed: string): string {
  return `${sweepsEveryStep(flag)}, so ${missing} is named ${renamed}, and after does not find it. ${besideFileRepair(flag)}`;
}

export function sweptNames({ name, text, rows }: RawOption): string[] {
  return rows?.columns ?? (SWEEP_OPTIONS.has(name) ? text.split('=', 1) : []);
}

function sweepsEveryStep({ name }: RawOption): string {
  return `--${name} with -f sweeps every step of the file`;
}

function besideFileRepair(flag: RawOption): string {
  const [sweep] = sweepsIn(flag);
  return sweep
    ? `For one value in the whole run, use --set ${quote(`${sweep.name}=${sweep.values[0]}`)}. For several, write ${flag.name}: in the steps that need them.`
    : `Write "table: ${flag.text}" in each step that is to run for every row.`;
}

function checkList(raw: RawOption, problems: Problems): void {
  const [name, list] = sweepAssignment(raw.text);
  const values = raw.list ?? list.split(',');
  const asJson = (items: string) => `--each-json ${quote(`${name}=${items}`)}`;
  const isBalanced = (value: string) =>
    value.split(/[[({]/).length === value.split(/[\])}]/).length && !/^"[^"]*$/.test(value);
  const broken = !raw.list && values.length > 1 && values.find((value) => !isBalanced(value));
  if (broken)
    problems.add(
      raw.place,
      `the list is split at every comma, so ${shown(broken)} has an unbalanced bracket or quote. For values with commas use ${asJson('[[64,64],"a,b"]')}.`,
    );
  const isRange = !raw.list && sweepsIn(raw)[0]?.values[0] !== values[0];
  const mayMeanRange = !isRange && (raw.list?.length ?? 1) === 1;
  const range = mayMeanRange && values.find((value) => NEARLY_A_RANGE.test(value.replaceAll(' ', '')));
  if (range)
    problems.add(
      raw.place,
      `${shown(range)} would be one value. A range stands alone, as in ${name}=1..8, and one of decimals needs a stride: ${name}=0.1..0.5..0.1. For this very text use ${asJson(JSON.stringify([range]))}.`,
    );
}

/** A mark below a word or a number. In a column of delimiters or the like, it is a value. */
function checkDittoMarks({ columns, used, rows }: UsedTable, problems: Problems): void {
  for (const column of used) {
    const index = columns.indexOf(column);
    const cellAt = (at: number) => rows[at]?.cells[index] ?? '';
    const row = rows.find((_, at) => DITTO.test(cellAt(at)) && WORD_OR_NUMBER.test(cellAt(at - 1)));
    if (row)
      problems.add(
        row.place,
        `${row.cells[index]} under ${shown(column)} looks like a ditto mark. Write the value out. For the mark itself, save the table as JSON Lines.`,
      );
  }
}

/** Rows that differ only in what the step does not use are the sign of a forgotten `{name}`. */
function checkTwins({ columns, used, rows }: UsedTable, problems: Problems): void {
  if (used.length === columns.length) return;
  const positions = used.map((column) => columns.indexOf(column));
  const seen = new Map<string, TableRow>();
  for (const row of rows) {
    const key = positions.map((index) => row.cells[index]).join('\0');
    const twin = seen.get(key);
    const differing = twin ? columns.filter((_, index) => twin.cells[index] !== row.cells[index]) : [];
    if (differing.length > 0) {
      problems.add(
        row.place,
        `this row makes the same step as ${twin?.place}, since the step does not use ${listed(differing.map(shown))}, where they differ. Use {${differing[0]}} in the command, or, to repeat the step, in its name (-J).`,
      );
      return;
    }
    seen.set(key, row);
  }
}
