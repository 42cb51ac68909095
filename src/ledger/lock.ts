import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../base/errors.ts';
import { processStateOf } from '../base/processes.ts';
import { say } from '../base/voice.ts';
import { privateFolder } from './location.ts';

const NOTICE_MS = 5000;

/**
 * A lock is a folder that holds one file, named for its owner. Each process keeps such a folder ready, and
 * renames it to `path`, which succeeds only onto nothing or an empty folder. A dead owner's file is removed
 * by name, which cannot harm a newer owner, so the lock survives `kill -9` at any moment.
 */
export class Lock {
  private readonly ownFolder: string;
  private isHeld = false;

  constructor(
    private readonly path: string,
    private readonly owner: string,
  ) {
    this.ownFolder = `${path}.${owner}`;
  }

  /** The lock is kept until what `action` returns has settled. */
  async hold(action: () => unknown): Promise<void> {
    let noticeAt = Date.now() + NOTICE_MS;
    for (let pause = 1; this.isHeld || !this.take(); pause = Math.min(pause * 2, 50)) {
      const [holder] = this.isHeld ? [this.owner] : (unlessRaced(() => readdirSync(this.path)) ?? []);
      if (!holder) continue;
      const state = processStateOf(holder);
      if (state === 'gone') rmSync(join(this.path, holder), { force: true });
      else await sleep(pause * (0.5 + Math.random()));
      if (state === 'suspended' && Date.now() > noticeAt) {
        say(
          `waiting for costep process ${Number.parseInt(holder, 10)}, which was suspended while it wrote the ledger. Resume it or end it.`,
        );
        noticeAt = Infinity;
      }
    }
    this.isHeld = true;
    try {
      const result = action();
      if (result instanceof Promise) await result;
    } finally {
      this.isHeld = false;
      // If the ledger's folder has been deleted meanwhile, the lock there may be another's.
      if (existsSync(join(this.path, this.owner))) unlessRaced(() => renameSync(this.path, this.ownFolder));
    }
  }

  close(): void {
    rmSync(this.ownFolder, { recursive: true, force: true });
  }

  private take(): boolean {
    const file = join(this.ownFolder, this.owner);
    const prepare = () => {
      mkdirSync(this.ownFolder, { recursive: true, mode: 0o700 });
      writeFileSync(file, '');
    };
    if (!existsSync(file)) {
      privateFolder(dirname(this.path));
      if (!unlessRaced(prepare)) return false;
    }
    return Boolean(unlessRaced(() => renameSync(this.ownFolder, this.path)));
  }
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
