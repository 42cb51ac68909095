import { lstatSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { errorCode } from '../base/errors.ts';
import { existsNow } from '../base/fresh-files.ts';

/** Beside an output that has made room, the newest of it is kept in this folder. */
export const REPLACED = '.costep-replaced';

export function replacedPath(path: string): string {
  return join(dirname(path), REPLACED, basename(path));
}

/** Returns whether anything was there. A pipe or a device stays, and with `onlyFile` so does a link. */
export function setAside(path: string, onlyFile = false): boolean {
  const entry = lstatSync(path, { throwIfNoEntry: false }) ?? (existsNow(path) ? lstatSync(path) : undefined);
  if (!entry || !(entry.isFile() || (!onlyFile && (entry.isDirectory() || entry.isSymbolicLink()))))
    return false;
  const target = replacedPath(path);
  mkdirSync(dirname(target), { recursive: true });
  if (entry.isDirectory() || lstatSync(target, { throwIfNoEntry: false })?.isDirectory())
    rmSync(target, { recursive: true, force: true });
  return move(path, target);
}

/** Returns false where another job has been quicker, or the user has deleted it. */
export function move(from: string, to: string): boolean {
  try {
    renameSync(from, to);
    return true;
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return false;
    throw error;
  }
}
