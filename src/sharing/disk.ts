import { randomUUID } from 'node:crypto';
import { linkSync, lstatSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { link, mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errorCode, reasonOf } from '../base/errors.ts';
import { existsNow } from '../base/fresh-files.ts';
import type { LogFiles } from './log.ts';

const PRIVATE_FOLDER = { recursive: true, mode: 0o700 };

export const diskFiles: LogFiles = {
  list: (folder) => despiteCache(folder, () => readdir(folder)),
  read: (file) => despiteCache(file, () => readFile(file, 'utf8')),
  write: (file, text) => writeFile(file, text, { mode: 0o600, flush: true }),
  link,
  makeFolder: async (folder) => void (await mkdir(folder, PRIVATE_FOLDER)),
  remove: (path) => rm(path, { recursive: true, force: true }),
};

/** Makes the folder. Returns why runs cannot share steps through it, if they cannot. */
export function checkShareFolder(folder: string): string | undefined {
  const [first, second] = [join(folder, `.${randomUUID()}`), join(folder, `.${randomUUID()}`)];
  const linkAgain = () => {
    try {
      linkSync(first, second);
      return undefined;
    } catch (error) {
      return errorCode(error);
    }
  };
  try {
    mkdirSync(folder, PRIVATE_FOLDER);
    const { uid, mode } = lstatSync(folder);
    writeFileSync(first, '', { flag: 'wx', mode: 0o600 });
    // Some file systems show all files as one user's, so a new one is the measure.
    const own = lstatSync(first);
    if (uid !== own.uid || mode & ~own.mode & 0o022) return 'other users can write to it';
    const fault = linkAgain();
    // BeeGFS can be set to make a symbolic link in place of a hard one.
    if ((fault && fault !== 'EEXIST') || !lstatSync(second).isFile())
      return 'its file system has no hard links';
    return linkAgain() === 'EEXIST' ? undefined : 'its file system lets a link replace a file';
  } catch (error) {
    if (!errorCode(error)) throw error;
    return reasonOf(error);
  } finally {
    for (const file of [first, second]) if (existsNow(file)) rmSync(file);
  }
}

/** This node may remember that the path was missing before another node made it. */
function despiteCache<T>(path: string, read: () => Promise<T>): Promise<T> {
  return read().catch((error) =>
    errorCode(error) === 'ENOENT' && existsNow(path) ? read() : Promise.reject(error),
  );
}
