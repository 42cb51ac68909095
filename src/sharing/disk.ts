import { randomUUID } from 'node:crypto';
import { constants, linkSync, lstatSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { link, mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from '../allocation/allocation.ts';
import { shortHostName } from '../allocation/machine.ts';
import { errorCode, reasonOf } from '../base/errors.ts';
import { isAllowed } from '../base/files.ts';
import { existsNow } from '../base/fresh-files.ts';
import { pathPart } from '../base/hash.ts';
import type { ArrayPosition } from '../campaign/arrays.ts';
import { recordRoots } from '../record/folders.ts';
import { ownPidNamespace } from '../record/liveness.ts';
import { LogFault, type LogFiles, ShareLog } from './log.ts';

const PRIVATE_FOLDER = { recursive: true, mode: 0o700 };

const files: LogFiles = {
  list: (folder) => despiteCache(folder, () => readdir(folder)),
  read: (file) => despiteCache(file, () => readFile(file, 'utf8')),
  write: (file, text) => writeFile(file, text, { mode: 0o600, flush: true }),
  link,
  makeFolder: async (folder) => void (await mkdir(folder, PRIVATE_FOLDER)),
  remove: (path) => rm(path, { recursive: true, force: true }),
};

/**
 * Reads the log that lies beside the run records. Those runs have one in common that would count each other's
 * successes, and of which each can tell when another is dead: outside a job, that takes one machine.
 */
export async function openShareLog(
  runDir: string | undefined,
  { index, scope }: ArrayPosition,
  job?: Job,
): Promise<{ log: ShareLog; fault?: LogFault }> {
  const [usual, spare] = recordRoots('.');
  const isWritable = isAllowed(existsNow(usual) ? usual : dirname(usual), constants.W_OK);
  const root = resolve(runDir ?? (isWritable ? usual : spare));
  const where = job ? 'jobs' : `${shortHostName()}-${ownPidNamespace()}`;
  const task = index !== undefined && scope !== 'shared' ? `-task-${index}` : '';
  const folder = join(root, `.sharing-${process.getuid?.()}`, pathPart(where + task));
  const log = new ShareLog(folder, { files, sleep: (seconds) => sleep(seconds * 1000), random: Math.random });
  try {
    await log.open();
    return { log };
  } catch (error) {
    if (!(error instanceof LogFault)) throw error;
    return { log, fault: error };
  }
}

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
