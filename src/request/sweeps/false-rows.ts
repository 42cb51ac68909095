import { sum } from '../../base/lists.ts';
import { shown } from '../../base/words.ts';
import type { CsvRecord } from './csv-records.ts';

const COMMENT =
  'a table has no comments, so a line that starts with # would run. Remove it, or leave its step out with --skip NAME. To run it, put its first cell in quotes.';
const TOTAL = /^((grand |sub ?)?totals?|gesamt|summe|insgesamt|totale|合計|合计|итого)( *:| \(.*\))?$/i;
/** These are values too, as in a column of reductions. */
const MAYBE_TOTAL = /^(sum|mean|average|avg|all):?$/i;
/** A colour or a number. */
const VALUE_WITH_HASH = /^#([\da-f]{3,8}|\d+)$/i;
const UNIT =
  /^([[(]\D[^\])]*[\])]|[kmunµμMGcfp]?([sgmKVJNW]|Pa|Hz|eV|mol|bar|m\/s)|°[CF]?|[%-]|Å|deg|min|h|units?|USD|EUR)$/;

/** Returns the function that says why a record of a sheet is no row of values. `lines` are the file's. */
export function falseRowFinder(
  records: CsvRecord[],
  lines: string[],
  delimiter: string,
): (record: CsvRecord) => string | undefined {
  const hasHashValues =
    records.length > 1 && records.every(({ cells }) => VALUE_WITH_HASH.test(cells[0] ?? ''));
  return (record) => {
    const written = lines[record.line - 1] ?? '';
    if (/^\s*#/.test(written) && !hasHashValues) return COMMENT;
    const units = record === records[0] ? unitsIn(records, written) : undefined;
    const total = record === records.at(-1) ? totalIn(records, written) : undefined;
    return units ?? total ?? swallowedRow(record, delimiter);
  };
}

/** `written` is the line of the first record, which has units or nothing above each column of numbers. */
function unitsIn([first, ...below]: CsvRecord[], written: string): string | undefined {
  const isNumeric = (_: string, index: number) =>
    below.every(({ cells }) => /^[-+]?[\d.,]+(e[-+]?\d+)?$/i.test(cells[index] ?? ''));
  const units =
    first?.cells.filter(isNumeric).filter((cell) => cell !== '' && (cell !== '-' || !first.cells[0])) ?? [];
  const isUnits = below.length > 1 && units.length > 0 && units.every((cell) => UNIT.test(cell));
  if (!isUnits || written.includes(`"${units[0]}"`)) return undefined;
  return `the first row looks like the columns' units. Remove it, or to run it write "${units[0]}" in quotes.`;
}

/** `written` is the line of the last record. */
function totalIn(records: CsvRecord[], written: string): string | undefined {
  const [above, cells] = [records.slice(0, -1), records.at(-1)?.cells ?? []];
  const label = cells.find(Boolean) ?? '';
  const addsUp = (cell: string, index: number) => {
    const total = sum(above, (record) => Number(record.cells[index]));
    const isAlike = above.every((record) => record.cells[index] === cell);
    const isNear = (n: number) => Math.abs(n / Number(cell) - 1) < 1e-6;
    return !isAlike && above.length > 1 && [total, total / above.length].some(isNear);
  };
  const isTotal = TOTAL.test(label) || (MAYBE_TOTAL.test(label) && cells.some(addsUp));
  if (!isTotal || above.length === 0 || written.includes(`"${label}"`)) return undefined;
  return `the last row, ${label}, looks like a sum of the others. Remove it, or to run it write "${label}" in quotes.`;
}

/** A ditto mark opens a quoted cell, and the next one closes it. The lines between them are then each as wide as a row. */
function swallowedRow({ line, cells }: CsvRecord, delimiter: string): string | undefined {
  const index = cells.findIndex((cell) => cell.includes('\n'));
  if (index < 0) return undefined;
  const pieces = cells
    .map((cell) => (cell.includes('\n') ? cell : ''))
    .join(delimiter)
    .split('\n');
  const isRow = (piece: string) => piece.split(delimiter).length >= cells.length;
  const isDitto = cells[index]?.trimStart() !== cells[index] || cells[index]?.startsWith(delimiter);
  const swallowed = pieces.findIndex((piece, at) => at > 0 && isRow(piece));
  if (swallowed < 0 || !isRow(pieces[0] ?? '') || (cells.length === 1 && !isDitto)) return undefined;
  return `a quote opens a cell that swallows line ${line + swallowed}, which looks like a row: ${shown(cells[index] ?? '')}. If " is a ditto mark, write the value out. For such a cell, save the table as JSON Lines.`;
}
