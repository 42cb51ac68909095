// A program that ends by itself just as it is signalled exits 0, like one that has saved its work. Its next attempt
// then prints all of its output again, and only that tells the two apart.
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { existsNow } from '../base/fresh-files.ts';

const MOST_BYTES = 2 ** 26;

/** The length of each file that an attempt is about to append to. */
export function lengthsOf(paths: readonly string[]): Map<string, number> {
  const files = paths.filter((path) => existsNow(path) && statSync(path).isFile());
  return new Map(files.map((path) => [path, statSync(path).size]));
}

/** Takes the earlier part out of each file whose later part begins just as that does. Returns whether any did. */
export function dropRepeatedStarts(lengths: ReadonlyMap<string, number>): boolean {
  const repeated = [...lengths].filter(([path, length]) => {
    if (length === 0 || !existsNow(path) || statSync(path).size > MOST_BYTES) return false;
    const bytes = readFileSync(path);
    const [earlier, later] = [bytes.subarray(0, length), bytes.subarray(length)];
    if (!later.subarray(0, length).equals(earlier)) return false;
    writeFileSync(path, later);
    return true;
  });
  return repeated.length > 0;
}
