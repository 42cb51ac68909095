// The output file of a step that stands follows the step when it gets another name.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../base/errors.ts';
import { existsNow } from '../base/fresh-files.ts';
import { now } from '../base/timers.ts';
import { sayIfSlow } from '../base/voice.ts';
import { move, setAside } from './replaced.ts';

export type Rename = [from: string, to: string];

const PATIENCE_SECONDS = 60;

/** Any target may be the source of another. Returns the paths whose files had to make room. */
export function renameAll(renames: readonly Rename[]): string[] {
  const draftOf = (from: string) => `${from}.costep-${process.pid}`;
  const present = renames.filter(([from]) => existsNow(from) && move(from, draftOf(from)));
  const displaced = renames.flatMap(([, to]) => (existsNow(to) && setAside(to, true) ? [to] : []));
  for (const [from, to] of present) {
    mkdirSync(dirname(to), { recursive: true });
    move(draftOf(from), to);
  }
  return displaced;
}

/**
 * Jobs that start together all find the same files to rename. The one that makes the folder `turn` does it, and the
 * others wait. Returns false if that job has died half way.
 */
export async function renameOnce(renames: readonly Rename[], turn: string): Promise<boolean> {
  const done = join(turn, 'done');
  mkdirSync(dirname(turn), { recursive: true, mode: 0o700 });
  try {
    mkdirSync(turn, { mode: 0o700 });
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
    const seconds = PATIENCE_SECONDS + renames.length / 100;
    return sayIfSlow('waiting for another job to rename the output files', appears(done, now() + seconds));
  }
  renameAll(renames);
  writeFileSync(done, '', { mode: 0o600 });
  return true;
}

async function appears(path: string, deadline: number): Promise<boolean> {
  while (!existsNow(path) && now() < deadline) await sleep(100);
  return existsNow(path);
}
