import { maxOf } from '../base/lists.ts';
import { clipped, duration, printable, size } from '../base/words.ts';
import { isDone, type StepResult } from '../campaign/results.ts';
import type { Screen } from './layout.ts';
import {
  type Column,
  efficiencyOf,
  errorOf,
  exitCodeOf,
  hasGoneWrong,
  reasonOf,
  secondsOf,
  stateWordOf,
  valueColumns,
  wholeSeconds,
} from './results.ts';

/** A column for people to read, with a cell for each result. */
export interface ShownColumn {
  heading: string;
  cells: string[];
  isValue?: true;
}

const WIDEST_CELL = 48;
const TWINS = new Map([
  ['each.name', 'STEP'],
  ['each.ranks', 'RANKS'],
]);
/** What a narrow terminal does without, first to last. The swept values go before these, since names show them. */
const DISPENSABLE = ['RANKS', 'NODES', 'START', 'CPU', 'TRIES', 'JOB'];

/** The columns that have something to show. Paths under `folder` are given from there. */
export function shownColumns(results: readonly StepResult[], folder: string): ShownColumn[] {
  const column = (heading: string, of: Column['of']) => ({
    heading,
    cells: results.map((result) => String(of(result) ?? '')),
  });
  const known = <T>(value: T | undefined, show: (value: T) => string) =>
    value === undefined ? '' : show(value);
  const near = (path: string) => (path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path);
  const columns: ShownColumn[] = [
    column('STEP', ({ name }) => name),
    ...valueColumns(results).map(({ heading, of }) => ({ ...column(heading, of), isValue: true as const })),
    column('STATE', stateWordOf),
    column('EXIT', exitCodeOf),
    column('TRIES', ({ attempts }) => attempts || ''),
    column('JOB', ({ last }) => known(last?.job, (job) => (last?.stepId ? `${job}.${last.stepId}` : job))),
    column('NODES', ({ last }) => last?.nodes),
    column('RANKS', ({ last }) => last?.ranks),
    column('START', ({ last }) => wholeSeconds(last?.start)),
    column('TIME', (result) => known(secondsOf(result), duration)),
    column('CPU', (result) => known(efficiencyOf(result), (part) => `${Math.round(part * 100)}%`)),
    column('MEMORY', ({ last }) => known(last?.maxRssMiB, size)),
    column('OUTPUT', ({ last }) => known(last?.output, near)),
  ];
  return columns.filter((one) => one.cells.some(Boolean) && !repeatsAnother(one, columns));
}

/** A table's `name` column is usually the steps' names, and its `ranks` their ranks. */
function repeatsAnother({ heading, cells }: ShownColumn, columns: ShownColumn[]): boolean {
  const other = columns.find((column) => column.heading === TWINS.get(heading) && !column.isValue);
  return Boolean(other?.cells.every((cell, row) => cell === cells[row]));
}

/** One line a step, which ends with why it did not succeed. On a terminal with no room for that, it comes below. */
export function* resultsTable(
  results: readonly StepResult[],
  folder: string,
  { paint, width }: Screen,
  isTerminal: boolean,
): Generator<string> {
  const room = isTerminal ? width : Infinity;
  const columns = fitted(shownColumns(results, folder).map(measured), room);
  const line = (cellOf: (column: Measured) => string | undefined) =>
    columns.map((column) => (cellOf(column) ?? '').padEnd(column.width)).join('  ');
  yield paint.dim(line(({ heading }) => heading).trimEnd());
  for (const [index, result] of results.entries()) {
    const cells = line((column) => column.cells[index]);
    if (isDone(result)) {
      yield cells.trimEnd();
      continue;
    }
    const why = printable([reasonOf(result), errorOf(result)].filter(Boolean).join(': '));
    const colour = hasGoneWrong(result) ? paint.red : paint.yellow;
    const isBelow = why && cells.length + 2 + why.length > room;
    yield colour(isBelow ? `${cells.trimEnd()}\n  ${why}` : `${cells}  ${why}`.trimEnd());
  }
}

interface Measured extends ShownColumn {
  width: number;
}

function measured({ heading, cells, isValue }: ShownColumn): Measured {
  const isWhole = heading === 'STEP' || heading === 'OUTPUT';
  const shown = cells.map((cell) => printable(isWhole ? cell : clipped(cell, WIDEST_CELL)));
  const width = Math.max(
    heading.length,
    maxOf(shown, ({ length }) => length),
  );
  return { heading: printable(heading), cells: shown, isValue, width };
}

function fitted(columns: Measured[], room: number): Measured[] {
  const kept = new Set(columns);
  let width = columns.reduce((total, column) => total + column.width + 2, -2);
  const dispensable = [
    ...columns.filter(({ isValue }) => isValue).reverse(),
    ...DISPENSABLE.flatMap((name) => columns.filter(({ heading, isValue }) => heading === name && !isValue)),
  ];
  for (const column of dispensable) {
    if (width <= room) break;
    kept.delete(column);
    width -= column.width + 2;
  }
  return [...kept];
}
