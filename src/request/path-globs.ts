import { lstatSync, readdirSync } from 'node:fs';
import { isAbsolute, relative, resolve } from 'node:path';
import picomatch from 'picomatch';
import { isSystemError } from '../base/errors.ts';
import { isFolder } from '../base/files.ts';
import { unique } from '../base/lists.ts';
import { numberRange } from './sweeps/range.ts';

export interface PathMatches {
  /** Sorted, and with no `./` or slash at the end. */
  paths: string[];
  /** Links to folders that `**` did not go down into. */
  unfollowed: string[];
}

/** The paths that bash gives a glob, with `globstar` and `extglob` on. */
export function matchPaths(glob: string): PathMatches {
  const unfollowed: string[] = [];
  const found = withBracesExpanded(glob).flatMap((one) => {
    const parts = one.split(/\/+/);
    let paths = [isAbsolute(one) ? '/' : ''];
    for (const [index, part] of parts.entries()) {
      const kind = index === parts.length - 1 ? 'last' : index > 0 || parts[1] === '';
      const matches =
        part === '**' ? (folder: string) => allUnder(folder, kind, unfollowed) : matcherOf(part);
      paths = paths.flatMap(matches);
      if (kind !== 'last') paths = paths.filter((path) => isFolder(path || '.')).map(asFolder);
    }
    return paths
      .filter(Boolean)
      .map((path) => (isAbsolute(one) ? resolve(path) : relative('.', path) || '.'));
  });
  return { paths: unique(found).sort(), unfollowed };
}

/** `a{b,c}` is `ab` and `ac`, and `{1..3}` is 1, 2 and 3. */
function withBracesExpanded(glob: string): string[] {
  const [whole, before = '', choices, range] =
    /^(.*?)(?<!\\)\{(?:([^{}]*,[^{}]*)|(\d+\.\.\d+))\}/s.exec(glob) ?? [];
  if (whole === undefined) return [glob];
  const items = choices?.split(',') ?? numberRange(range ?? '') ?? [];
  return items.flatMap((item) => withBracesExpanded(before + item + glob.slice(whole.length)));
}

/** `folder` is empty, or ends in a slash. */
function matcherOf(part: string): (folder: string) => string[] {
  if (!/[*?[{(\\]/.test(part)) return (folder) => (exists(folder + part || '.') ? [folder + part] : []);
  // Round brackets are text unless they belong to an extglob, as in "run (2)".
  const pattern = /[?*+@!]\(/.test(part) ? part : part.replace(/(?<!\\)[()|]/g, '\\$&');
  const matches = picomatch(pattern, { nonegate: true, posix: true, literalBrackets: false });
  return (folder) =>
    entriesOf(folder).flatMap(({ name }) => (matches(name) && isShown(name, part) ? folder + name : []));
}

function isShown(name: string, part: string): boolean {
  return !name.startsWith('.') || /^\\?\.|\(\./.test(part);
}

/** What `**` stands for: the folder and all below it. `links` says whether a link at the end of a path counts. */
function allUnder(folder: string, links: boolean | 'last', unfollowed: string[]): string[] {
  const below = entriesOf(folder).flatMap((entry) => {
    const path = folder + entry.name;
    if (entry.name.startsWith('.')) return [];
    if (entry.isDirectory()) return allUnder(`${path}/`, links, unfollowed);
    const isLinkedFolder = entry.isSymbolicLink() && isFolder(path);
    if (isLinkedFolder) unfollowed.push(path);
    return links === 'last' || (links && isLinkedFolder) ? path : [];
  });
  return [folder, ...below];
}

function asFolder(path: string): string {
  return path === '' || path.endsWith('/') ? path : `${path}/`;
}

function entriesOf(folder: string) {
  return unlessUnreadable(() => readdirSync(folder || '.', { withFileTypes: true })) ?? [];
}

function exists(path: string): boolean {
  return Boolean(unlessUnreadable(() => lstatSync(path)));
}

function unlessUnreadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (isSystemError(error)) return undefined;
    throw error;
  }
}
