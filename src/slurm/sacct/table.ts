import { at, Refusal } from '../../base/errors.ts';
import { splitLines } from '../../base/files.ts';
import { shown } from '../../base/words.ts';
import { regrouped } from './cells.ts';
import { type Cells, type Field, fieldOf, JOB_ID, type Row, rowOf, YEARLESS, YEARLESS_CAUSE } from './row.ts';

type Span = [from: number, to: number];

interface Layout {
  headings: string[];
  fields: (Field | undefined)[];
  /** Of `--parsable`. Absent for columns. */
  delimiter?: string;
  /** As `--parsable` does, and `--parsable2` does not. */
  mayEndInDelimiter: boolean;
  /** Where each column stands, from the line of dashes. */
  spans?: Span[];
}

/** Columns that a step's row leaves blank, which matters once a paste has lost its alignment. */
const JOB_ONLY = /^(partition|user|uid|group|gid|qos|timelimit|reqmem|reqtres|priority|reason|workdir)/i;
const STEP_ONLY = /^(max|ave|min|ntasks|tresusage)/i;
const MOST_LINES_A_ROW = 500;

/**
 * Reads sacct's column or parsable output as people paste it. Lines that are no part of a table, such as
 * prompts, are passed over. `format` names the columns where there is no header.
 */
export function parseSacctTable(text: string, source: string, format?: string): Row[] {
  const lines = splitLines(text).map((line) => line.replace(/^\s*(?:> ?)+/, '').replaceAll('\u00a0', ' '));
  let layout = format === undefined ? undefined : givenLayout(format, lines);
  const rows: Row[] = [];
  for (const [index, line] of lines.entries()) {
    layout = layoutAfter(line, layout);
    if (layout && /\d/.test(line)) rows.push(...rowAt(lines, index, layout, source));
  }
  if (rows.length === 0 && (!layout || format !== undefined))
    throw new Refusal(`${source} ${faultOf(lines)}.`);
  return rows;
}

/** A header starts a new layout, and the dashes under it say where its columns stand. */
function layoutAfter(line: string, layout?: Layout): Layout | undefined {
  const heading = /jobid/i.test(line) ? headerIn(line) : undefined;
  // The queue's table, pasted alongside, has the same first column.
  if (heading) return heading.headings.includes('ST') ? undefined : heading;
  if (!layout || !/^\s*-[-\s]*$/.test(line)) return layout;
  const spans = [...line.matchAll(/-+/g)].map(({ 0: run, index }): Span => [index, index + run.length]);
  return spans.length === layout.fields.length ? { ...layout, spans } : layout;
}

function rowAt(lines: string[], index: number, layout: Layout, source: string): Row[] {
  return at(`${source}:${index + 1}`, () => {
    const cells = cellsOf(unbroken(lines, index, layout), layout);
    return cells ? [rowOf(cells)] : [];
  });
}

/** A SubmitLine may hold line ends, and its row then goes on in the next lines. */
function unbroken(lines: string[], index: number, { fields, delimiter }: Layout): string {
  let line = lines[index] ?? '';
  if (!delimiter || !fields.includes('submitLine') || !hasId(line, fields, delimiter)) return line;
  const isWhole = (text: string) => text.split(delimiter).length >= fields.length;
  for (const next of lines.slice(index + 1, index + MOST_LINES_A_ROW)) {
    if (isWhole(line) || (isWhole(next) && hasId(next, fields, delimiter))) break;
    line += ` ${next}`;
  }
  return line;
}

function hasId(line: string, fields: Layout['fields'], delimiter: string): boolean {
  return line.includes(delimiter) && JOB_ID.test(unquoted(cellsIn(line, delimiter)[idColumn(fields)] ?? ''));
}

function idColumn(fields: Layout['fields']): number {
  return fields.indexOf(fields.includes('id') ? 'id' : 'rawId');
}

/** The delimiter is the one that sets a job ID apart. Others may stand within a cell. */
function givenLayout(format: string, lines: string[]): Layout {
  const layout = layoutOf(format.trim().split(/[\s,|]+/));
  if (!layout) {
    throw new Refusal(
      `--format ${shown(format)} has no JobID. Give the fields that sacct was given, in their order.`,
    );
  }
  const delimiter = ['|', ';', ','].find((one) => lines.some((line) => hasId(line, layout.fields, one)));
  return { ...layout, delimiter, mayEndInDelimiter: true };
}

function headerIn(line: string): Layout | undefined {
  const delimiter = /[|;,]/.exec(line)?.[0] ?? (/^[^ ]*\t[^ ]*$/.test(line) ? '\t' : undefined);
  const headings = cellsIn(line, delimiter).map(unquoted);
  const isHeader = headings.every((heading) => /^([A-Za-z]\w*\+?)?$/.test(heading) && heading !== 'sacct');
  return isHeader ? layoutOf(headings, delimiter) : undefined;
}

function layoutOf(headings: string[], delimiter?: string): Layout | undefined {
  const mayEndInDelimiter = headings.at(-1) === '';
  if (mayEndInDelimiter) headings.pop();
  const fields = headings.map(fieldOf);
  return fields.includes('id') || fields.includes('rawId')
    ? { headings, fields, delimiter, mayEndInDelimiter }
    : undefined;
}

/** Nothing for a line that is no row. A row that cannot be read is refused, since leaving it out could change the verdict. */
function cellsOf(line: string, layout: Layout): Cells | undefined {
  const { fields, delimiter } = layout;
  const values = delimiter
    ? delimited(line, layout, delimiter)
    : (aligned(line, layout) ?? loose(line, layout));
  const idAt = idColumn(fields);
  if (values && JOB_ID.test(values[idAt] ?? '')) {
    const cells: Cells = {};
    fields.forEach((field, column) => {
      if (field) cells[field] ??= values[column];
    });
    return cells;
  }
  const id = unquoted(cellsIn(line, delimiter)[idAt] ?? '');
  if (!JOB_ID.test(id) || !/\.[\d+]/.test(id)) return undefined;
  throw new Refusal(
    `the row of ${id} does not fit the table's ${fields.length} columns. Save it again with sacct --parsable2.`,
  );
}

function delimited(
  line: string,
  { headings, fields, mayEndInDelimiter }: Layout,
  delimiter: string,
): string[] | undefined {
  const pieces = line.split(delimiter);
  const hasSpareEnd = pieces.length > fields.length && pieces.at(-1)?.trim() === '';
  const readings = hasSpareEnd ? [pieces.slice(0, -1), pieces] : [pieces];
  if (!mayEndInDelimiter) readings.reverse();
  for (const reading of readings) {
    const values = regrouped(reading, headings, fields, delimiter)?.map((cell) => cell.trim());
    if (values) return delimiter === '|' && !line.startsWith('"') ? values : values.map(unquoted);
  }
  return undefined;
}

function cellsIn(line: string, delimiter?: string): string[] {
  return delimiter ? line.split(delimiter).map((cell) => cell.trim()) : line.trim().split(/\s+/);
}

/** A cell as it was before a spreadsheet saved it. */
function unquoted(cell: string): string {
  return /^"(.*)"$/.exec(cell)?.[1]?.replaceAll('""', '"') ?? cell;
}

/** A row may have lost or gained an indent, so its first cell is also tried against either edge of its column. */
function aligned(line: string, { spans }: Layout): string[] | undefined {
  const [word, [left, right] = [0, 0]] = [/\S+/.exec(line), spans?.[0]];
  if (!spans || !word || line.includes('\t')) return undefined;
  const isBlank = (position: number) => (line[position] ?? ' ') === ' ';
  const fits = (shift: number) =>
    word.index >= left + shift &&
    line.length > (spans[1]?.[0] ?? 0) + shift &&
    spans.every(([, to]) => isBlank(to + shift));
  const shift = [0, word.index - left, word.index + word[0].length - right].find(fits);
  if (shift === undefined) return undefined;
  const values = spans.map(([from, to]) => line.slice(Math.max(0, from + shift), to + shift).trim());
  return values[0] === word[0] ? values : undefined;
}

function loose(line: string, { headings }: Layout): string[] | undefined {
  const words =
    line.replace(/\s#.*/, '').match(/CANCELLED by \S+|None assigned|\d{4}-\d\d-\d\d \d\d:\S+|\S+/g) ?? [];
  if (words.length === headings.length) return [...words];
  const blanks = [JOB_ONLY, STEP_ONLY].find(
    (blank) => headings.filter((heading) => !blank.test(heading)).length === words.length,
  );
  let next = 0;
  return blanks && headings.map((heading) => (blanks.test(heading) ? '' : (words[next++] ?? '')));
}

function faultOf(lines: string[]): string {
  const filled = lines.filter((line) => line.trim());
  const [first] = filled;
  if (first === undefined) return 'is empty. Save the output of sacct -j JOB_ID into it';
  const complaint = filled.find((line) => /^\s*(sacct: |Slurm accounting storage)/.test(line));
  if (complaint) return `holds only sacct's complaint, ${shown(complaint.trim())}`;
  const rows = filled.filter(
    (line) => JOB_ID.test(line.trim().split(/[|\s]/)[0] ?? '') && /\d:\d/.test(line),
  );
  const yearless = rows.map((line) => YEARLESS.exec(line)?.[0]).find(Boolean);
  if (yearless)
    return `has no header, and the time ${shown(yearless)} ${YEARLESS_CAUSE}, and without --noheader`;
  if (rows.length > 0)
    return 'has no header line. Name all its columns, in order, such as --format JobID,Start,End';
  if (/\bStart\b.*\bEnd\b/.test(first))
    return 'has no JobID column. Run sacct again with --format=JobID,Start,End';
  return `is not sacct output: no line is a header with JobID, and the first is ${shown(first.trim())}`;
}
