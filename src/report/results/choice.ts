import { Refusal } from '../../base/errors.ts';
import { unique } from '../../base/lists.ts';
import { didYouMean } from '../../base/suggest.ts';
import { listed, printable, shown } from '../../base/words.ts';
import type { StepResult } from '../../campaign/results.ts';
import { type Column, columnsOf } from './columns.ts';
import type { SortKey } from './sort.ts';

/** What `--columns` names, in its order. */
export function chosenColumns(list: string, columns: Column[]): Column[] {
  return unique(namesIn(list, columns).map((name) => columnNamed(name, columns, '--columns')));
}

/** What `--sort` names. Later keys break the ties of earlier ones. */
export function sortKeysOf(list: string, columns: Column[]): SortKey[] {
  return namesIn(list, columns).map((word) => {
    const isDescending = word.startsWith('-') && !find(word, columns);
    return { column: columnNamed(isDescending ? word.slice(1) : word, columns, '--sort'), isDescending };
  });
}

/** A result that is read afterwards may replace a recorded one, but no other column. */
export function refuseTakenNames(patterns: { name: string }[], results: readonly StepResult[]): void {
  const others = columnsOf(results).filter(({ kind }) => kind !== 'result');
  for (const [index, { name }] of patterns.entries()) {
    const isRepeated = patterns.slice(0, index).some((earlier) => earlier.name === name);
    if (isRepeated || others.some(({ heading }) => heading === name))
      throw new Refusal(
        `--result ${name}: the report has another column of that name. Choose one such as ${name}_out.`,
      );
  }
}

/** Splits a list at its commas, but not at those within a column's name. */
function namesIn(list: string, columns: Column[]): string[] {
  const pieces = list.split(',');
  const names: string[] = [];
  while (pieces.length > 0) {
    const starts = pieces.map((_, at) => pieces.slice(0, at + 1).join(','));
    const last = starts.findLastIndex((name, at) => at === 0 || find(name.trim().replace(/^-/, ''), columns));
    const name = pieces.splice(0, last + 1).join(',');
    names.push(name.trim());
  }
  return names;
}

function columnNamed(name: string, columns: Column[], option: string): Column {
  const column = find(name, columns);
  if (column) return column;
  const headings = columns.map(({ heading }) => printable(heading));
  const nearest = name && didYouMean(name, [...headings, ...columns.map(({ title }) => printable(title))]);
  throw new Refusal(
    `${option}: there is no column ${shown(name)}.${nearest}\nThe columns are ${listed(headings, 40)}.`,
  );
}

/** By its name in the CSV or in the table. Case counts only where it tells two columns apart. */
function find(name: string, columns: Column[]): Column | undefined {
  const isAlike = (other: string) => other.toLowerCase() === name.toLowerCase();
  return (
    columns.find(({ heading }) => heading === name) ??
    columns.find(({ title }) => title === name) ??
    columns.find(({ heading, title }) => isAlike(heading) || isAlike(title))
  );
}
