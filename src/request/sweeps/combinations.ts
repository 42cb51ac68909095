import { at, Refusal } from '../../base/errors.ts';
import { groupBy, unique } from '../../base/lists.ts';
import { listed, shown } from '../../base/words.ts';
import { placeholdersIn, type Swept, spelledOutVariable, sweepVariable } from '../filling/placeholders.ts';
import type { RawOption } from '../options/raw.ts';
import { STEP_OPTIONS } from '../options/table.ts';
import { type Sweep, sweepAssignment } from '../options/values.ts';
import type { AskedNames } from '../written-step.ts';
import type { SweepTable, TableRow } from './rows.ts';

/** All that one written step is swept over. */
export interface Grid {
  sweeps: Sweep[];
  table?: UsedTable;
  /** All the values of `--set` and `vars`. */
  set: Swept;
  /** The variable of each name that reaches the step. */
  variables: ReadonlyMap<string, string>;
  /** The names whose values the user gave as a path or a glob: those of `--set` and `--each-file`. */
  ownPaths: ReadonlySet<string>;
}

export interface UsedTable extends SweepTable {
  /** The columns that the step uses, in the order in which it names them. The others are only reported. */
  used: string[];
  /** The step names no column, so it gets them all as variables. */
  isUnnamed: boolean;
}

/** What makes one step of a grid. */
export interface Combination {
  grid: Grid;
  /** The values that reach the step. */
  swept: Swept;
  row?: TableRow;
}

export const NAME_COLUMN = 'name';

/** The grid of a step that has no values. */
export const NO_GRID: Grid = { sweeps: [], set: new Map(), variables: new Map(), ownPaths: new Set() };

/** `options` are all the step's, with their files read. */
export function gridOf(place: string, options: RawOption[], asked: AskedNames, set: Swept): Grid {
  const sweeps = [...new Map(options.flatMap(sweepsIn).map((sweep) => [sweep.name, sweep])).values()];
  const rows = options.findLast(({ name }) => name === 'table')?.rows;
  const table = rows && withUsedColumns(rows, asked, options);
  const swept = sweeps.map(({ name }) => name);
  const globbed = options.flatMap(({ name, text }) => (name === 'each-file' ? sweepAssignment(text)[0] : []));
  return at(place, () => {
    refuseTwoSources(swept, set, table);
    const usedSet = [...set.keys()].filter((name) => asked.has(name));
    const variables = variablesOf([...(table?.used ?? []), ...swept, ...usedSet]);
    return { sweeps, table, set, variables, ownPaths: new Set([...set.keys(), ...globbed]) };
  });
}

export function stepCountOf({ sweeps, table }: Grid): number {
  return sweeps.reduce((n, { values }) => n * values.length, table?.rows.length ?? 1);
}

/** Row by row, with the last swept name changing fastest. With no sweep there is one. */
export function* combinations(grid: Grid): Generator<Combination> {
  const { sweeps, table, set, variables } = grid;
  // The order of the variables is part of a step's fingerprint, which moving a column or a --set must not change.
  const usedSet = [...set].filter(([name]) => variables.has(name)).sort(([a], [b]) => (a < b ? -1 : 1));
  const swept = sweeps.reduce<Swept[]>(
    (done, { name, values }) =>
      done.flatMap((one) => values.map((value) => new Map([...one, [name, value]]))),
    [new Map(usedSet)],
  );
  if (!table) return yield* swept.map((one) => ({ grid, swept: one }));
  const positions = table.used.toSorted().map((name) => [name, table.columns.indexOf(name)] as const);
  for (const row of table.rows) {
    const cells = positions.map(([name, index]) => [name, row.cells[index] ?? ''] as const);
    for (const one of swept) yield { grid, row, swept: new Map([...cells, ...one]) };
  }
}

/** For the record: the values that reach the step, and every cell of the row. */
export function recordedValuesOf(combination: Combination): Record<string, string> | undefined {
  const { swept } = combination;
  return swept.size > 0 ? Object.fromEntries([...cellsOf(combination), ...swept]) : undefined;
}

/** With the cells and the `--set` values that do not reach the step. */
export function allValuesOf(combination: Combination): Swept {
  return new Map([...combination.grid.set, ...cellsOf(combination), ...combination.swept]);
}

export function sweepsIn({ name, text, list, place }: RawOption): Sweep[] {
  if (name !== 'each' && name !== 'each-file' && name !== 'each-json') return [];
  return at(place, () =>
    list ? [{ name: sweepAssignment(text)[0], values: list }] : STEP_OPTIONS[name].kind.parse(text),
  );
}

function cellsOf({ grid: { table }, row }: Combination): (readonly [string, string])[] {
  return table?.columns.map((column, index) => [column, row?.cells[index] ?? ''] as const) ?? [];
}

function withUsedColumns(rows: SweepTable, asked: AskedNames, options: RawOption[]): UsedTable {
  const named = rows.columns.filter((column) => asked.has(column));
  if (named.length === 0) return { ...rows, used: rows.columns, isUnnamed: true };
  const jobName = options.findLast(({ name }) => name === 'job-name')?.text ?? '';
  const needsName = !named.some((column) => placeholdersIn(jobName).includes(column));
  const mentioned = asked.placeholders.filter((name) => named.includes(name));
  const own = needsName && rows.columns.includes(NAME_COLUMN) ? [NAME_COLUMN] : [];
  return { ...rows, used: unique([...mentioned, ...named.toSorted(), ...own]), isUnnamed: false };
}

function refuseTwoSources(swept: string[], set: Swept, table?: SweepTable): void {
  const column = table?.columns.find((name) => swept.includes(name) || set.has(name));
  if (column !== undefined)
    throw new Refusal(
      `${column} is both ${set.has(column) ? 'set' : 'swept'} and a column of ${table?.source}. Rename one.`,
    );
  const twice = swept.find((name) => set.has(name));
  if (twice) throw new Refusal(`${twice} is both set and swept. Keep one.`);
}

/** A name keeps the plain form of its variable, which fingerprints hold, unless another name has the same. */
function variablesOf(names: string[]): Map<string, string> {
  const alike = groupBy(names, sweepVariable);
  const variableOf = (name: string) =>
    (alike.get(sweepVariable(name))?.length === 1 ? sweepVariable : spelledOutVariable)(name);
  for (const [variable, sharers] of groupBy(names, variableOf))
    if (sharers.length > 1)
      throw new Refusal(`${listed(sharers.slice(0, 2).map(shown))} would both be ${variable}. Rename one.`);
  return new Map(names.map((name) => [name, variableOf(name)]));
}
