import {
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../base/errors.ts';
import { stateOf } from '../base/processes.ts';
import { say } from '../base/voice.ts';
import { privateFolder } from './location.ts';

const NOTICE_MS = 5000;

/**
 * A lock is a folder that holds one file, named for its owner. A rename takes it, because that succeeds
 * only onto nothing or an empty folder. A dead owner's file is removed by name, which cannot harm a
 * newer owner, so the lock survives `kill -9` at any moment.
 */
export async function withLock<T>(path: string, owner: string, action: () => T): Promise<T> {
  const offer = `${path}.${owner}`;
  let noticeAt = Date.now() + NOTICE_MS;
  for (let pause = 1; !take(offer, path, owner); pause = Math.min(pause * 2, 50)) {
    const [holder] = unlessRaced(() => readdirSync(path)) ?? [];
    const state = holder && stateOf(holder);
    if (holder && state === 'gone') rmSync(join(path, holder), { force: true });
    else if (holder) await sleep(pause * (0.5 + Math.random()));
    if (state === 'suspended' && Date.now() > noticeAt) {
      say(
        `waiting for costep process ${Number.parseInt(holder ?? '', 10)}, which was suspended while it wrote the ledger. Resume it or end it.`,
      );
      noticeAt = Infinity;
    }
  }
  try {
    return action();
  } finally {
    unlessRaced(() => unlinkSync(join(path, owner)));
    unlessRaced(() => rmdirSync(path));
  }
}

/** The offer is made anew each time, since the whole folder may have been deleted. */
function take(offer: string, path: string, owner: string): boolean {
  const makeOffer = () => {
    mkdirSync(offer, { mode: 0o700 });
    writeFileSync(join(offer, owner), '');
  };
  if (!unlessRaced(makeOffer) && !existsSync(join(offer, owner))) {
    privateFolder(dirname(path));
    rmSync(offer, { recursive: true, force: true });
    return false;
  }
  return Boolean(unlessRaced(() => renameSync(offer, path)));
}

/** The result, or nothing when another process got there first. */
function unlessRaced<T>(action: () => T): NonNullable<T> | [] | undefined {
  try {
    return action() ?? [];
  } catch (error) {
    if (['ENOTEMPTY', 'EEXIST', 'ENOENT'].includes(errorCode(error) ?? '')) return undefined;
    throw error;
  }
}
