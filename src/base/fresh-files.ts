// On NFS a node remembers for up to a minute that a name was missing, so to ask for a file before another node has
// written it hides it from this one. To list a folder, or to open a file, asks the server.
import {
  closeSync,
  constants,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  rmdirSync,
  type Stats,
  statfsSync,
} from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { orUndefined } from './errors.ts';
import { remembered } from './lists.ts';

/** NFS, FUSE, BeeGFS, CIFS, SMB2 and Cray DVS, by the type that statfs gives. */
const CACHING_TYPES = new Set([0x6969, 0x65735546, 0x19830326, 0xff534d42, 0xfe534d42, 0x3e3f]);
/** The kernel follows no more. */
const MOST_LINKS = 40;

/**
 * Returns a function that says whether a path exists, whatever this node remembers, and that hides no file by asking
 * too early. It lists each folder once, so make another when the files may have changed.
 */
export function existenceCheck(): (path: string) => boolean {
  const here = `${process.cwd()}/`;
  const listings = new Map<string, Set<string> | undefined>();
  const listingOf = (folder: string, links: number): Set<string> | undefined =>
    remembered(listings, folder, () => (exists(folder, links) ? namesIn(folder) : new Set()));
  const exists = (path: string, links = 0): boolean => {
    const folder = dirname(path);
    if (folder === path || here.startsWith(`${path}/`)) return true;
    const names = listingOf(folder, links);
    if (names && !names.has(basename(path))) return false;
    const entry = entryAt(path) ?? (names && lookUpAgain(path));
    if (!entry?.isSymbolicLink()) return entry !== undefined;
    const target = orUndefined(() => resolve(realpathSync(folder), readlinkSync(path)));
    return target !== undefined && links < MOST_LINKS && exists(target, links + 1);
  };
  return (path) => exists(resolve(path));
}

/** For a path that should be there by now. It lists folders only when the path seems to be missing. */
export function existsNow(path: string): boolean {
  const descriptor = orUndefined(() => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
  if (descriptor === undefined) return existenceCheck()(path);
  closeSync(descriptor);
  return true;
}

/** Whether each node keeps its own idea of what this folder holds. */
export function isCached(folder: string): boolean {
  return CACHING_TYPES.has((orUndefined(() => statfsSync(folder).type) ?? 0) >>> 0);
}

/** The names in a folder, and none where it cannot be read. */
export function listFolder(folder: string): string[] {
  return orUndefined(() => readdirSync(folder)) ?? [];
}

/** Nothing where it does no harm to ask for a name, or where the folder cannot be read. */
function namesIn(folder: string): Set<string> | undefined {
  return isCached(folder) ? orUndefined(() => new Set(readdirSync(folder))) : undefined;
}

/** An exclusive creation goes to the server, which refuses it, and the node forgets that the name was missing. */
function lookUpAgain(path: string): Stats | undefined {
  orUndefined(() => {
    mkdirSync(path);
    rmdirSync(path);
  });
  return entryAt(path);
}

function entryAt(path: string): Stats | undefined {
  return orUndefined(() => lstatSync(path, { throwIfNoEntry: false }));
}
