import { Refusal } from '../../base/errors.ts';
import { LIMITS } from '../../base/limits.ts';
import { count, shown } from '../../base/words.ts';
import type { Problems } from '../problems.ts';
import { type CsvRecord, csvRecords, delimiterOf, FIRST_RECORDS } from './csv-records.ts';
import type { Row, Rows } from './rows.ts';

const NO_COMMENTS = 'a table has no comments, so a line that starts with # is a row';

/** Reads a table as spreadsheets, pandas and R save it. Whatever could be misread is a problem, with its line. */
export function parseCsvTable(
  lines: string[],
  file: string,
  wanted: ReadonlySet<string>,
  problems: Problems,
): Rows {
  // Excel reads the delimiter from such a first line, so some programs write it.
  const stated = /^sep=(.)$/i.exec(lines[0] ?? '')?.[1];
  const text = (stated ? lines.with(0, '') : lines).join('\n');
  const delimiter = stated ?? delimiterOf(text, wanted);
  const records = csvRecords(text, file, delimiter, LIMITS.steps + 2);
  const [header, ...body] = records;
  if (!header) return { source: file, columns: [], rows: [] };
  refuseTitle(records.slice(0, FIRST_RECORDS), file, wanted);

  // pandas and R leave their index unnamed, and a sheet's empty columns are saved too.
  const from = header.cells.findIndex(Boolean);
  const names = header.cells.slice(0, header.cells.findLastIndex(Boolean) + 1);
  const isNamed = (_: string, index: number) => Boolean(names[index]);
  const columns = names.filter(isNamed);
  refuseRepeats(columns, `${file}:${header.line}`);
  const rows: Row[] = [];
  const isCommented = (line: number) => /^\s*#/.test(lines[line - 1] ?? '');
  for (const { line, cells } of body) {
    if (problems.plenty) break;
    if (!cells.slice(from).some(Boolean)) continue;
    const [place, fault] = [`${file}:${line}`, faultIn(cells, names, from, header.cells.length)];
    if (fault) problems.add(place, isCommented(line) ? `${NO_COMMENTS}. Remove this line.` : fault);
    else rows.push({ place, cells: cells.filter(isNamed) });
    warnOfSwallowedRows({ line, cells }, delimiter, file, problems);
  }
  const commented = body.flatMap(({ line }) => (isCommented(line) ? `${file}:${line}` : []));
  warnOfComments(commented, rows.length, problems);
  return { source: file, columns, rows };
}

/** Where every row starts with #, it belongs to the values, as in #ff0000. */
function warnOfComments([first, ...others]: string[], rows: number, problems: Problems): void {
  if (!first || (rows > 1 && others.length + 1 >= rows)) return;
  const also = others.length > 0 ? `, as on ${count(others.length, 'more line')}` : '';
  problems.warn(
    `${first}: ${NO_COMMENTS}, and runs${also}. To leave a step out, use --skip NAME or remove its line. To keep the #, put the cell in quotes.`,
  );
}

/** A ditto mark opens a quoted cell, and the next one closes it. The lines between them are then each as wide as a row. */
function warnOfSwallowedRows(
  { line, cells }: CsvRecord,
  delimiter: string,
  file: string,
  problems: Problems,
): void {
  const index = cells.findIndex((cell) => cell.includes('\n'));
  if (index < 0) return;
  const pieces = cells
    .map((cell) => (cell.includes('\n') ? cell : ''))
    .join(delimiter)
    .split('\n');
  const isRow = (piece: string) => piece.split(delimiter).length >= cells.length;
  const isDitto = cells[index]?.trimStart() !== cells[index] || cells[index]?.startsWith(delimiter);
  const swallowed = pieces.findIndex((piece, at) => at > 0 && isRow(piece));
  if (swallowed < 0 || !isRow(pieces[0] ?? '') || (cells.length === 1 && !isDitto)) return;
  problems.warn(
    `${file}:${line}: a quote opens a cell that swallows line ${line + swallowed}, which looks like a row and gets no step: ${shown(cells[index] ?? '')}. If " is a ditto mark, write the value out.`,
  );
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

function refuseRepeats(columns: string[], place: string): void {
  const seen = new Set<string>();
  for (const column of columns) {
    if (seen.has(column)) throw new Refusal(`${place}: the column ${shown(column)} is repeated. Rename one.`);
    seen.add(column);
  }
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
