import type { Stats } from 'node:fs';
import { listFolder } from '../base/fresh-files.ts';
import { matchPaths } from '../request/path-globs.ts';
import { pathIn } from './paths.ts';
import { msUntilSettled, type Stamps } from './stamps.ts';

/** How some files and folders are at one moment. */
export interface Look {
  /** Another after any write. Empty where none of them is there. */
  state: string;
  /** A write before this may not show. */
  settlesInMs: number;
}

/** A larger folder is judged by this much of it, from the top down. */
const MOST_ENTRIES = 10_000;

export function lookAt(paths: readonly string[], stamps: Stamps): Look {
  const queue = [...paths];
  let [newest, bytes, entries] = [0, 0, 0];
  for (const path of queue) {
    const stats = stamps.stat(path);
    if (!stats) continue;
    [newest, bytes, entries] = [Math.max(newest, stats.ctimeMs), bytes + stats.size, entries + 1];
    if (stats.isDirectory())
      for (const name of usersNamesIn(path).slice(0, Math.max(0, MOST_ENTRIES - queue.length)))
        queue.push(`${path}/${name}`);
  }
  return {
    state: entries > 0 ? `${newest} ${bytes} ${entries}` : '',
    settlesInMs: entries && msUntilSettled({ ctimeMs: newest }),
  };
}

/** Another after any write to the file. */
export function stateOfFile(stats?: Stats): string | undefined {
  return stats && `${stats.ctimeMs} ${stats.size}`;
}

export function matchesOf(globs: readonly string[] = []): string[] {
  return globs.flatMap((glob) => matchPaths(glob).map((path) => pathIn(undefined, path)));
}

/** Without costep's own. None where there is no such folder. */
export function usersNamesIn(folder: string): string[] {
  return listFolder(folder).filter((name) => !name.startsWith('.costep'));
}
