import { chunksOf } from '../../base/lists.ts';
import { printable } from '../../base/words.ts';

/** Users' text, for an element or an attribute. */
export function escaped(text: string): string {
  return printable(text).replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
}

const ROWS_A_GROUP = 100;

/** The browser lays out a group of rows only once it is scrolled to. */
export function inGroups(rows: string[], attributes = ''): string {
  const group = (some: string[]) => `<div class="rows"${attributes}>${some.join('\n')}</div>`;
  return chunksOf(rows, ROWS_A_GROUP).map(group).join('\n');
}
