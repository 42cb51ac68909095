import { type Field, JOB_ID } from './row.ts';

interface Column {
  fits: (cell: string) => boolean;
  /** Whether it may hold the delimiter, and then whether it takes as many pieces as it can, or as few. */
  takes: 'one' | 'most' | 'fewest';
}

const TIME = /^([\dT :+Z-]*|Unknown|None|N\/A)$/;
const NUMBER = /^[\d.]*[KM+]?$/;
const LOOKS: Partial<Record<Field, RegExp>> = {
  id: JOB_ID,
  rawId: JOB_ID,
  state: /^([A-Z_]+( by \S+)?\+?)?$/,
  exit: /^(\d+:\d+)?$/,
  start: TIME,
  end: TIME,
  elapsed: /^[\d:-]*$/,
  seconds: NUMBER,
  nodes: NUMBER,
  ranks: NUMBER,
  cpus: NUMBER,
  askedCpus: NUMBER,
  hosts: /^(None assigned|([\w.+-]|\[[\d,-]+\]|,(?=\w))*)$/,
};
const TRES = /^(?=$|billing=|cpu=|energy=)([\w/:.-]+=[^,=]*(,|$))*$/;
/** A SubmitLine. It stops short of a TRES list in the next column, which starts with billing or cpu. */
const COMMAND = /^$|^([\w./-]*\/)?(srun|sbatch|salloc|scrontab)\b(?!.*,(billing|cpu)=\d)/;
const FREE_TEXT = /^(workdir|.*comment|constraints|extra|std(in|out|err))/i;
/** Past this a row is no table's, and the search would take long. */
const MOST_PIECES = 2000;

/**
 * sacct escapes nothing, so a name, a SubmitLine or a list may be cut into several pieces at the delimiter.
 * This joins them into one cell a column, such that every cell looks as its column's do.
 */
export function regrouped(
  pieces: string[],
  headings: string[],
  fields: (Field | undefined)[],
  delimiter: string,
): string[] | undefined {
  if (pieces.length === fields.length) return pieces;
  if (pieces.length < fields.length || pieces.length > MOST_PIECES) return undefined;
  const columns = fields.map((field, index) => columnOf(field, headings[index] ?? '', delimiter));
  const found = search(pieces, columns, delimiter);
  if (found) return found;
  // A tool such as mpirun or a site's wrapper may have started the step, and a time may have another form.
  const lenient = columns.map(({ takes }): Column => ({ takes, fits: () => true }));
  return search(pieces, lenient, delimiter);
}

function columnOf(field: Field | undefined, heading: string, delimiter: string): Column {
  const looksLike = (pattern?: RegExp) => (cell: string) =>
    pattern?.test(cell.trim().replace(/^"|"$/g, '')) ?? true;
  const asList = delimiter === ',' ? 'most' : 'one';
  if (field === 'submitLine') return { takes: 'most', fits: looksLike(COMMAND) };
  if (field === 'name' || FREE_TEXT.test(heading)) return { takes: 'fewest', fits: looksLike() };
  if (/tres/i.test(heading)) return { takes: asList, fits: looksLike(TRES) };
  return { takes: field === 'hosts' ? asList : 'one', fits: looksLike(field && LOOKS[field]) };
}

function search(pieces: string[], columns: Column[], delimiter: string): string[] | undefined {
  const deadEnds = new Set<number>();
  const from = (index: number, first: number): string[] | undefined => {
    const column = columns[index];
    if (!column) return first === pieces.length ? [] : undefined;
    if (deadEnds.has(index * MOST_PIECES + first)) return undefined;
    for (const length of lengthsToTry(column, pieces.length - first - (columns.length - index - 1))) {
      const cell = pieces.slice(first, first + length).join(delimiter);
      const rest = column.fits(cell) && from(index + 1, first + length);
      if (rest) return [cell, ...rest];
    }
    deadEnds.add(index * MOST_PIECES + first);
    return undefined;
  };
  return from(0, 0);
}

function lengthsToTry({ takes }: Column, most: number): number[] {
  if (takes === 'one') return [1];
  return Array.from({ length: most }, (_, n) => (takes === 'most' ? most - n : n + 1));
}
