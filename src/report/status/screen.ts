import { present, sum } from '../../base/lists.ts';
import { number } from '../../base/words.ts';

/** A part of the status. One with no rows is left out. */
export interface Section {
  /** How many rows it has, and how many it shows where there is room. */
  rows: number;
  most: number;
  lines: (shown: number) => string[];
}

/** Rows are taken from the longest sections until the lines fit `height`. */
export function fitted(sections: Section[], height = Infinity): string[] {
  const parts = sections
    .filter(({ rows }) => rows > 0)
    .map(({ rows, most, lines }) => ({ shown: Math.min(rows, most), lines }));
  const used = () => sum(parts, ({ shown, lines }) => lines(shown).join('\n').split('\n').length);
  while (used() > height) {
    const longest = parts.reduce((a, b) => (b.shown > a.shown ? b : a));
    if (longest.shown <= 1) break;
    longest.shown--;
  }
  return parts.flatMap(({ shown, lines }) => lines(shown));
}

export function fixed(candidates: (string | false | undefined)[]): Section {
  const lines = present(candidates);
  return { rows: Math.min(1, lines.length), most: 1, lines: () => lines };
}

/** The first of the items, and a line such as "... and 7 more waiting". */
export function firstOf<T>(
  items: readonly T[],
  most: number,
  what: string,
  linesOf: (shown: T[]) => string[],
): Section {
  const more = (n: number) => (n > 0 ? [`... and ${number(n)} more ${what}`] : []);
  const lines = (shown: number) => [...linesOf(items.slice(0, shown)), ...more(items.length - shown)];
  return { rows: items.length, most, lines };
}
