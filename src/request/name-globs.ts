import picomatch from 'picomatch';
import { firstIndex } from '../base/lists.ts';
import { fillText, PLACEHOLDER, type Swept } from './filling/placeholders.ts';

const SPECIAL = /[*?[\]{}()!@+|\\]/g;

/** The glob that an item of `after` is for a step with these values, if it is one. A value matches only itself. */
export function globOf(written: string, swept: Swept): string | undefined {
  const own = written.replace(PLACEHOLDER, (whole, name: string) => (name.includes(',') ? whole : ''));
  return /[*?[{]/.test(own) ? fillText(written, swept, (value) => value.replace(SPECIAL, '\\$&')) : undefined;
}

/**
 * Returns the function that gives the places in `names` of those that match a glob. Each row of a table may have a
 * glob of its own, so a glob is tried only on the names that start, or end, with its plain text.
 */
export function globFinder(names: readonly string[]): (glob: string) => number[] {
  const sorted = (keyOf: (name: string) => string) =>
    names
      .map((name, index) => ({ key: keyOf(name), index }))
      .sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)));
  const [byStart, byEnd] = [sorted((name) => name), sorted(backwards)];
  const startingWith = (list: typeof byStart, text: string) => ({
    list,
    from: firstIndex(list, ({ key }) => key >= text),
    to: firstIndex(list, ({ key }) => key >= text && !key.startsWith(text)),
  });
  const found = new Map<string, number[]>();
  return (glob) => {
    const known = found.get(glob);
    if (known) return known;
    const plain = glob.startsWith('!') ? [] : glob.split(SPECIAL);
    const [start, end] = [
      startingWith(byStart, plain[0] ?? ''),
      startingWith(byEnd, backwards(plain.at(-1) ?? '')),
    ];
    const { list, from, to } = start.to - start.from <= end.to - end.from ? start : end;
    // A name is no path, so * also matches a slash.
    const matches = picomatch(glob, { bash: true, dot: true });
    const indexes = list.slice(from, to).flatMap(({ index }) => (matches(names[index] ?? '') ? index : []));
    found.set(
      glob,
      indexes.sort((a, b) => a - b),
    );
    return indexes;
  };
}

function backwards(text: string): string {
  return text.split('').reverse().join('');
}
