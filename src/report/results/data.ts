import { stringify } from 'csv-stringify/sync';
import type { StepResult } from '../../campaign/results.ts';
import type { Cell, Column } from './columns.ts';

const ROWS_A_PIECE = 1000;
const FORMULA = /^[\s\p{Cc}]*[=+@-]/u;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** The CSV, in pieces that are whole rows. */
export function* resultsCsv(results: readonly StepResult[], columns: Column[]): Generator<string> {
  // A reader may take a lone carriage return for the end of a row.
  const options = { quoted_match: '\r' };
  yield stringify([columns.map(({ heading }) => csvCell(heading))], options);
  for (const some of pieces(results))
    yield stringify(
      some.map((result) => columns.map(({ of }) => csvCell(of(result)))),
      options,
    );
}

/** The JSON, with one step a line. The keys of `after` follow the steps. */
export function* resultsJson(
  results: readonly StepResult[],
  columns: Column[],
  after = {},
): Generator<string> {
  const keys = columns.map(({ heading }) => `${JSON.stringify(heading)}:`);
  const row = (result: StepResult) =>
    `\n{${columns.map(({ of }, index) => keys[index] + JSON.stringify(of(result) ?? null)).join(',')}}`;
  let comma = '';
  yield '{"version":1,"steps":[';
  for (const some of pieces(results)) {
    yield comma + some.map(row).join(',');
    comma = ',';
  }
  const rest = Object.entries(after).map(([key, value]) => `,\n"${key}":${JSON.stringify(value)}`);
  yield `\n]${rest.join('')}}\n`;
}

/** A spreadsheet would take some text for a formula, unless an apostrophe comes first. */
function csvCell(cell: Cell): string {
  const text = String(cell ?? '');
  return FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
}

function* pieces<T>(items: readonly T[]): Generator<T[]> {
  for (let from = 0; from < items.length; from += ROWS_A_PIECE) yield items.slice(from, from + ROWS_A_PIECE);
}
