import { listed, shown } from '../../base/words.ts';
import type { RawOption } from '../options/raw.ts';
import { sweepAssignment, sweeps } from '../options/values.ts';
import type { Problems } from '../problems.ts';
import type { Mentions } from '../written-step.ts';
import type { Grid, UsedTable } from './combinations.ts';

/** Warns of a list or a table that probably does not say what was meant. */
export function checkSweeps({ table }: Grid, options: RawOption[], problems: Problems): void {
  for (const raw of options) if (raw.name === 'each' && !raw.list) checkList(raw, problems);
  if (!table) return;
  const last = table.rows.at(-1);
  if (/^(grand )?(totals?|sum):?$/i.test(last?.cells[0] ?? ''))
    problems.warn(
      `${last?.place}: the last row looks like a sum, and is run as a step. Remove it if it is one.`,
    );
  warnOfTwins(table, problems);
}

export function warnOfUnusedSweeps(
  { sweeps, table, variables }: Grid,
  mentions: Mentions,
  problems: Problems,
): void {
  if (table?.isUnnamed)
    problems.warn(
      `no column of ${table.source} is used as a {name}, so its steps differ only in variables such as $${variables.get(table.columns[0] ?? '')}.`,
    );
  for (const { name } of sweeps)
    if (!mentions.has(name))
      problems.warn(`{${name}} is used nowhere, so its steps differ only in $${variables.get(name)}.`);
}

function checkList({ text, place }: RawOption, problems: Problems): void {
  const [name, list] = sweepAssignment(text);
  const values = sweeps.parse(text)[0]?.values ?? [];
  const isBalanced = (value: string) => value.split(/[[({]/).length === value.split(/[\])}]/).length;
  const broken = values.length > 1 ? values.find((value) => !isBalanced(value)) : undefined;
  if (broken !== undefined)
    problems.warn(
      `${place} splits at every comma, so ${shown(broken)} has an unbalanced bracket. For values with commas use --each-json '${name}=[[64,64],[128,128]]'.`,
    );
  if (values[0] === list && /^-?[\d.]*\d\.\.-?\d[\d.]*$/.test(list))
    problems.warn(
      `${place}: ${list} is taken as one value. A range of decimals needs a stride: 0.1..0.5..0.1.`,
    );
}

/** Rows that differ only in what the step does not use are the sign of a forgotten `{name}`. */
function warnOfTwins({ columns, used, rows }: UsedTable, problems: Problems): void {
  if (used.length === columns.length) return;
  const positions = used.map((column) => columns.indexOf(column));
  const seen = new Map<string, (typeof rows)[number]>();
  for (const row of rows) {
    const key = positions.map((index) => row.cells[index]).join('\0');
    const twin = seen.get(key);
    const differing = twin ? columns.filter((_, index) => twin.cells[index] !== row.cells[index]) : [];
    if (differing.length > 0) {
      problems.warn(
        `${twin?.place} and ${row.place} make the same step: it does not use ${listed(differing.map(shown))}, where they differ.`,
      );
      return;
    }
    seen.set(key, row);
  }
}
