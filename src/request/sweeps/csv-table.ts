import { Refusal } from '../../base/errors.ts';
import { LIMITS } from '../../base/limits.ts';
import { groupBy } from '../../base/lists.ts';
import { count, shown } from '../../base/words.ts';
import type { Problems } from '../problems.ts';
import { type CsvRecord, csvRecords, delimiterOf, FIRST_RECORDS } from './csv-records.ts';
import { falseRowFinder } from './false-rows.ts';
import type { SweepTable, TableRow } from './rows.ts';

/** Reads a table as spreadsheets, pandas and R save it. Whatever could be misread is a problem, with its line. */
export function parseCsvTable(
  lines: string[],
  file: string,
  wanted: ReadonlySet<string>,
  problems: Problems,
): SweepTable {
  // Excel reads the delimiter from such a first line, so some programs write it.
  const stated = /^sep=(.)$/i.exec(lines[0] ?? '')?.[1];
  const text = (stated ? lines.with(0, '') : lines).join('\n');
  const delimiter = stated ?? delimiterOf(text, wanted);
  const { records, brokenLine } = csvRecords(text, delimiter, LIMITS.steps + 2);
  if (brokenLine)
    throw new Refusal(
      `${file}:${brokenLine}: a quote on this line is not closed at the end of its cell. If it is a ditto mark, write the value out. Else close it, and write a quote inside a quoted cell as "".`,
    );
  const [header, ...body] = records;
  if (!header) return { source: file, columns: [], rows: [] };
  refuseTitle(records.slice(0, FIRST_RECORDS), file, wanted);

  // pandas and R leave their index unnamed, and a sheet's empty columns are saved too.
  const from = header.cells.findIndex(Boolean);
  const names = header.cells.slice(0, header.cells.findLastIndex(Boolean) + 1);
  const isNamed = (_: string, index: number) => Boolean(names[index]);
  const columns = names.filter(isNamed);
  const [, repeated] = [...groupBy(columns, String).values()].find((alike) => alike.length > 1) ?? [];
  if (repeated)
    throw new Refusal(`${file}:${header.line}: the column ${shown(repeated)} is repeated. Rename one.`);
  const rows: TableRow[] = [];
  const filled = body.filter(({ cells }) => cells.slice(from).some(Boolean));
  const whyNoRow = falseRowFinder(filled, lines, delimiter);
  for (const record of filled) {
    if (problems.plenty) break;
    const place = `${file}:${record.line}`;
    const fault = whyNoRow(record) ?? faultIn(record.cells, names, from, header.cells.length);
    if (fault) problems.add(place, fault);
    else rows.push({ place, cells: record.cells.filter(isNamed) });
  }
  return { source: file, columns, rows, isSheet: true };
}

/** The header is the first line that names a wanted column; with none wanted, the first that is not a lone cell. */
function refuseTitle(records: CsvRecord[], file: string, wanted: ReadonlySet<string>): void {
  const [first] = records;
  const namesOn = ({ cells }: CsvRecord) => cells.filter((cell) => wanted.has(cell)).length;
  const most = Math.max(...records.map(namesOn));
  const header = records.find((record) =>
    most > 0 ? namesOn(record) === most : record.cells.filter(Boolean).length > 1,
  );
  const hasIndex = first?.cells[0] === '' && first.cells.length === 2;
  if (!first || !header || header === first || (most === 0 && hasIndex)) return;
  throw new Refusal(
    `${file}:${first.line}: ${shown(first.cells.filter(Boolean).join(' '))} is a title above the header, which is on line ${header.line}. Remove what stands above the header.`,
  );
}

/** `names` is the header without the empty cells at its end, and `width` counts those too. */
function faultIn(cells: string[], names: string[], from: number, width: number): string | undefined {
  const sizes = `${count(cells.length, 'cell')}, and the header has ${width}`;
  if (cells.length < names.length)
    return `the row is short: it has ${sizes}. Give it a cell for ${shown(names.slice(cells.length).find(Boolean) ?? '')}.`;
  const stray = cells.findIndex((cell, index) => index >= from && cell !== '' && !names[index]);
  if (stray >= width)
    return `the row has ${sizes}. Put a cell that holds the delimiter in quotes, and name every column (in R, col.names=NA).`;
  if (stray >= 0)
    return `${shown(cells[stray] ?? '')} is in column ${stray + 1}, which has no name. Name it in the header, or remove it.`;
  const isHeader = names.length > 1 && names.every((name, index) => cells[index] === name);
  return isHeader ? 'the header is repeated here. Remove this line.' : undefined;
}
