import { isAbsolute, relative, resolve } from 'node:path';
import { globSync } from 'glob/raw';
import { unique } from '../base/lists.ts';

/** The paths that bash gives a glob, with `globstar` and `extglob` on: sorted, and with no `./` or slash at the end. */
export function matchPaths(glob: string): string[] {
  const paths = globSync(glob)
    .filter((path) => path !== '.' || !glob.includes('**'))
    .map((path) => (isAbsolute(path) ? resolve(path) : relative('.', path) || '.'));
  return unique(paths).sort();
}
