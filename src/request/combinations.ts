import { at, Refusal } from '../base/errors.ts';
import { unique } from '../base/lists.ts';
import { listed, shown } from '../base/words.ts';
import { STEP_OPTIONS } from './options.ts';
import type { RawOption } from './raw-options.ts';
import type { Row, Rows } from './rows.ts';
import { type Swept, sweepVariable } from './shell-text.ts';
import { type Sweep, sweepAssignment } from './values.ts';
import { isNamedIn, placeholdersOf, type WrittenStep } from './written-step.ts';

/** All that one written step is swept over. */
export interface Grid {
  sweeps: Sweep[];
  table?: UsedTable;
}

export interface UsedTable extends Rows {
  /** The columns that the step uses, in the order in which it names them. The others are only reported. */
  used: string[];
  /** The step names no column, so it gets them all as variables. */
  isUnnamed: boolean;
}

/** What makes one step of a grid. */
export interface Combination {
  swept: Swept;
  row?: Row;
}

export const NAME_COLUMN = 'name';

/** `options` are all the step's, with their files read. */
export function gridOf(written: WrittenStep, options: RawOption[]): Grid {
  const sweeps = [...new Map(options.flatMap(sweepsIn).map((sweep) => [sweep.name, sweep])).values()];
  const rows = options.findLast(({ name }) => name === 'table')?.rows;
  const table = rows && withUsedColumns(rows, written, options);
  const twice = sweeps.find(({ name }) => table?.columns.includes(name));
  if (twice)
    throw new Refusal(
      `${written.place}: ${twice.name} is both swept and a column of ${table?.source}. Rename one.`,
    );
  at(written.place, () => refuseCollisions([...(table?.used ?? []), ...sweeps.map(({ name }) => name)]));
  return { sweeps, table };
}

export function sizeOf({ sweeps, table }: Grid): number {
  return sweeps.reduce((n, { values }) => n * values.length, table?.rows.length ?? 1);
}

/** Row by row, with the last swept name changing fastest. With no sweep there is one, which is empty. */
export function* combinations({ sweeps, table }: Grid): Generator<Combination> {
  const swept = sweeps.reduce<Swept[]>(
    (done, { name, values }) =>
      done.flatMap((one) => values.map((value) => new Map([...one, [name, value]]))),
    [new Map()],
  );
  if (!table) return yield* swept.map((one) => ({ swept: one }));
  // The order of the variables is part of a step's fingerprint, which moving a column must not change.
  const positions = table.used.toSorted().map((name) => [name, table.columns.indexOf(name)] as const);
  for (const row of table.rows) {
    const cells = positions.map(([name, index]) => [name, row.cells[index] ?? ''] as const);
    for (const one of swept) yield { row, swept: new Map([...cells, ...one]) };
  }
}

/** For the record: the swept values, and every cell of the row. */
export function valuesOf({ table }: Grid, { swept, row }: Combination): Record<string, string> | undefined {
  const cells = table?.columns.map((column, index) => [column, row?.cells[index] ?? ''] as const) ?? [];
  return swept.size > 0 ? Object.fromEntries([...cells, ...swept]) : undefined;
}

function sweepsIn({ name, text, list, place }: RawOption): Sweep[] {
  if (name !== 'each' && name !== 'each-file' && name !== 'each-json') return [];
  return at(place, () =>
    list ? [{ name: sweepAssignment(text)[0], values: list }] : STEP_OPTIONS[name].kind.parse(text),
  );
}

function withUsedColumns(rows: Rows, written: WrittenStep, options: RawOption[]): UsedTable {
  const named = rows.columns.filter((column) => isNamedIn(written, options, column));
  if (named.length === 0) return { ...rows, used: rows.columns, isUnnamed: true };
  const jobName = options.findLast(({ name }) => name === 'job-name')?.text ?? '';
  const needsName = !named.some((column) => jobName.includes(`{${column}}`));
  const mentioned = placeholdersOf(written, options).filter((name) => named.includes(name));
  const own = needsName && rows.columns.includes(NAME_COLUMN) ? [NAME_COLUMN] : [];
  return { ...rows, used: unique([...mentioned, ...named.toSorted(), ...own]), isUnnamed: false };
}

function refuseCollisions(names: string[]): void {
  const byVariable = new Map<string, string>();
  for (const name of names) {
    const other = byVariable.get(sweepVariable(name));
    if (other !== undefined)
      throw new Refusal(
        `${listed([other, name].map(shown))} would both be ${sweepVariable(name)}. Rename one.`,
      );
    byVariable.set(sweepVariable(name), name);
  }
}
