import { printable } from '../base/words.ts';

/** Users' text, for an element or an attribute. */
export function escaped(text: string): string {
  return printable(text).replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
}
