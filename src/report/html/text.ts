import { printable } from '../../base/words.ts';

/** Users' text, for an element or an attribute. */
export function escaped(text: string): string {
  return printable(text).replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
}

const ROWS_A_GROUP = 100;

/** The browser lays out a group of rows only once it is scrolled to. */
export function inGroups(rows: string[], attributes = ''): string {
  const groups: string[] = [];
  for (let from = 0; from < rows.length; from += ROWS_A_GROUP)
    groups.push(`<div class="rows"${attributes}>${rows.slice(from, from + ROWS_A_GROUP).join('\n')}</div>`);
  return groups.join('\n');
}
