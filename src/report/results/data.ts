import { stringify } from 'csv-stringify/sync';
import { chunksOf } from '../../base/lists.ts';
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
  const cellsOf = (result: StepResult) => columns.map(({ of }) => csvCell(of(result)));
  for (const some of chunksOf(results, ROWS_A_PIECE)) yield stringify(some.map(cellsOf), options);
}

/** The JSON, with one step a line. The keys of `after` follow the steps. */
export function* resultsJson(
  results: readonly StepResult[],
  columns: Column[],
  after = {},
): Generator<string> {
  const keys = columns.map(({ heading }) => `${JSON.stringify(heading)}:`);
  yield '{"version":1,"steps":[';
  for (const [row, result] of results.entries()) {
    const cells = columns.map(({ of }, index) => keys[index] + JSON.stringify(of(result) ?? null));
    yield `${row > 0 ? ',' : ''}\n{${cells.join(',')}}`;
  }
  const rest = Object.entries(after).map(([key, value]) => `,\n"${key}":${JSON.stringify(value)}`);
  yield `\n]${rest.join('')}}\n`;
}

/** A spreadsheet would take some text for a formula, unless an apostrophe comes first. */
function csvCell(cell: Cell): string {
  const text = String(cell ?? '');
  return FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
}
