import { CsvError, parse } from 'csv-parse/sync';

export interface CsvRecord {
  /** The line that it starts on. */
  line: number;
  cells: string[];
}

const DELIMITERS = [',', ';', '\t'];
/** How far down the header is looked for, and the delimiter judged. */
export const FIRST_RECORDS = 30;

/**
 * Up to `most` records that are not empty, and the line of one that could not be read. Space around a cell is dropped,
 * unless it is inside quotes.
 */
export function csvRecords(text: string, delimiter: string, most: number) {
  const records: CsvRecord[] = [];
  let line = 1;
  try {
    parse(text, {
      delimiter,
      record_delimiter: '\n',
      trim: true,
      relax_quotes: true,
      relax_column_count: true,
      to: most,
      on_record(cells: string[], { lines }) {
        const isEmpty = cells.every((cell) => cell === '');
        if (!isEmpty) records.push({ line, cells });
        line = lines + 1;
        return isEmpty ? undefined : cells;
      },
    });
    return { records };
  } catch (error) {
    if (error instanceof CsvError) return { records, brokenLine: line };
    throw error;
  }
}

/**
 * The delimiter that brings out the most `wanted` names on one of the first lines; failing that, the one that
 * cuts the first line into the most cells. Only headers count, since 1,5 may be one cell or two.
 */
export function delimiterOf(text: string, wanted: ReadonlySet<string>): string {
  const scored = DELIMITERS.map((delimiter) => {
    const { records } = csvRecords(text, delimiter, FIRST_RECORDS);
    const names = Math.max(0, ...records.map(({ cells }) => cells.filter((cell) => wanted.has(cell)).length));
    return { delimiter, names, width: records[0]?.cells.length ?? 0 };
  });
  const [best] = scored.sort((a, b) => b.names - a.names || b.width - a.width);
  // A table of one column has no delimiter, so its commas and semicolons are text.
  const isOneColumn = scored.every(({ names, width }) => names === best?.names && width === 1);
  return isOneColumn || !best ? '\t' : best.delimiter;
}
