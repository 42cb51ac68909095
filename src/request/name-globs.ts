import picomatch from 'picomatch';
import { firstIndex, remembered } from '../base/lists.ts';
import { fillText, PLACEHOLDER, type Swept } from './filling/placeholders.ts';

const SPECIAL = /[*?[\]{}()!@+|\\]/g;

/** The glob that an item of `after` is for a step with these values, if it is one. A value matches only itself. */
export function globOf(written: string, swept: Swept): string | undefined {
  const own = written.replace(PLACEHOLDER, (whole, name: string) => (name.includes(',') ? whole : ''));
  return /[*?[{]/.test(own) ? fillText(written, swept, (value) => value.replace(SPECIAL, '\\$&')) : undefined;
}

/**
 * Returns the function that gives the places in `names` of those that match a glob. Each row of a table may have a
 * glob of its own, and trying each on every name would take seconds for 10,000 rows. So a glob is tried only on the
 * names that start, or end, with its plain text.
 */
export function globFinder(names: readonly string[]): (glob: string) => number[] {
  const backwards = (text: string) => text.split('').reverse().join('');
  const [byStart, byEnd] = [prefixFinder(names), prefixFinder(names.map(backwards))];
  const found = new Map<string, number[]>();
  const find = (glob: string) => {
    const plain = glob.startsWith('!') ? [] : glob.split(SPECIAL);
    const [start, end] = [byStart(plain[0] ?? ''), byEnd(backwards(plain.at(-1) ?? ''))];
    // A name is no path, so * also matches a slash.
    const matches = picomatch(glob, { bash: true, dot: true });
    return [...(start.length <= end.length ? start : end)]
      .filter((index) => matches(names[index] ?? ''))
      .sort((a, b) => a - b);
  };
  return (glob) => remembered(found, glob, () => find(glob));
}

function prefixFinder(keys: readonly string[]): (prefix: string) => Uint32Array {
  const keyAt = (index: number) => keys[index] ?? '';
  const sorted = Uint32Array.from(keys.keys()).sort((a, b) => (keyAt(a) < keyAt(b) ? -1 : 1));
  return (prefix) =>
    sorted.subarray(
      firstIndex(sorted, (index) => keyAt(index) >= prefix),
      firstIndex(sorted, (index) => keyAt(index) >= prefix && !keyAt(index).startsWith(prefix)),
    );
}
