import { maxOf, present, sum } from '../../base/lists.ts';
import { clipped, printable } from '../../base/words.ts';
import { hasGoneWrong, isDone } from '../../campaign/results.ts';
import { padded, pathFrom, type Screen, widthOf } from '../layout.ts';
import { errorOf, whyNotDone } from '../step-facts.ts';
import type { Column } from './columns.ts';
import type { Report } from './report.ts';

/** A column for people to read, with a cell for each row. */
export interface ShownColumn {
  column: Column;
  cells: string[];
}

const WIDEST_CELL = 48;
const NEVER_CLIPPED = ['name', 'output', 'error', 'reason'];
/** These are part of another cell, or follow the row as a sentence. */
const ONLY_ON_REQUEST = ['step_id', 'end', 'error', 'reason', 'doubtful'];
/** What a narrow terminal does without, first to last. The swept values go before these, since names show them. */
const DISPENSABLE = ['ranks', 'nodes', 'start', 'cpu_efficiency', 'attempts', 'job'];

/** The columns that `--columns` names, or else all that have something to show. Paths under `folder` are given from there. */
export function shownColumns(
  { rows, columns, areChosen, sortedBy }: Pick<Report, 'rows' | 'columns' | 'areChosen' | 'sortedBy'>,
  folder: string,
): ShownColumn[] {
  const wanted = columns.filter(
    (column) => areChosen || !ONLY_ON_REQUEST.includes(column.heading) || sortedBy.includes(column),
  );
  if (!areChosen) wanted.sort((a, b) => Number(a.heading === 'output') - Number(b.heading === 'output'));
  const shown = wanted.map((column) => ({ column, cells: [] as string[], show: column.shown ?? column.of }));
  // Row by row, since sorted rows lie scattered in memory.
  for (const row of rows)
    for (const { column, cells, show } of shown) {
      const cell = String(show(row) ?? '');
      cells.push(column.heading === 'output' ? pathFrom(folder, cell) : cell);
    }
  return areChosen ? shown : shown.filter((one) => one.cells.some(Boolean) && !repeatsAnother(one, shown));
}

/** A table's `name` column is usually the steps' names, and its `ranks` their ranks. */
function repeatsAnother({ column: { heading }, cells }: ShownColumn, others: ShownColumn[]): boolean {
  const twin = /^each\.(name|ranks)$/.exec(heading)?.[1];
  const other = others.find(({ column }) => column.heading === twin);
  return Boolean(other?.cells.every((cell, row) => cell === cells[row]));
}

/** One line a step, which ends with why it did not succeed. On a terminal with no room for that, it comes below. */
export function* resultsTable(
  report: Report,
  folder: string,
  { paint, width }: Screen,
  isTerminal: boolean,
): Generator<string> {
  const room = isTerminal ? width : Infinity;
  const all = shownColumns(report, folder).map(measured);
  const columns = report.areChosen ? all : fitted(all, room, report.sortedBy);
  const line = (cellOf: (column: Measured) => string | undefined) =>
    columns.map((column) => padded(cellOf(column) ?? '', column.width)).join('  ');
  yield paint.dim(line(({ title }) => title).trimEnd());
  for (const [index, result] of report.rows.entries()) {
    const cells = line((column) => column.cells[index]);
    if (isDone(result)) {
      yield cells.trimEnd();
      continue;
    }
    const why = report.areChosen ? '' : printable(present([whyNotDone(result), errorOf(result)]).join(': '));
    const colour = hasGoneWrong(result) ? paint.red : paint.yellow;
    const isBelow = why && widthOf(cells + why) + 2 > room;
    yield colour(isBelow ? `${cells.trimEnd()}\n  ${why}` : `${cells}  ${why}`.trimEnd());
  }
}

interface Measured extends ShownColumn {
  title: string;
  width: number;
}

function measured({ column, cells }: ShownColumn): Measured {
  const isWhole = NEVER_CLIPPED.includes(column.heading);
  const isUsersText = isWhole || column.kind !== 'own' || column.heading === 'nodes';
  const shown = isUsersText
    ? cells.map((cell) => printable(isWhole ? cell : clipped(cell, WIDEST_CELL)))
    : cells;
  const width = Math.max(widthOf(column.title), maxOf(shown, widthOf));
  return { column, title: printable(column.title), cells: shown, width };
}

function fitted(columns: Measured[], room: number, sortedBy: Column[]): Measured[] {
  const kept = new Set(columns);
  const hasNames = columns.some(({ column }) => column.heading === 'name');
  const dispensable = [
    ...columns.filter(({ column }) => column.kind === 'value' && hasNames).reverse(),
    ...DISPENSABLE.flatMap((heading) => columns.filter(({ column }) => column.heading === heading)),
  ].filter(({ column }) => !sortedBy.includes(column));
  for (const column of dispensable) if (sum(kept, ({ width }) => width + 2) - 2 > room) kept.delete(column);
  return [...kept];
}
