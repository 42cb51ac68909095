import { closeSync, fstatSync, openSync, readSync, type Stats } from 'node:fs';
import { errorCode, Refusal, reasonOf } from '../base/errors.ts';
import { existsNow } from '../base/fresh-files.ts';
import { forgetCachedSize } from '../base/fresh-size.ts';
import { printBytes } from '../base/output.ts';
import { replacedPath } from '../files/replaced.ts';

const PIECE_BYTES = 2 ** 20;

/** Prints files as they grow, as `tail -F` does. */
export class FileFollower {
  private readonly printed = new Map<string, { inode: number; bytes: number }>();
  private current?: string;

  /** Prints what is new in each file, under its name if `isTitled`. Returns those that are not there. */
  async catchUp(paths: string[], isTitled: boolean): Promise<string[]> {
    const missing: string[] = [];
    for (const path of paths) {
      await this.copy(path, isTitled).catch((error) => {
        if (!errorCode(error)) throw error;
        if (errorCode(error) !== 'ENOENT') throw new Refusal(`cannot read ${path}: ${reasonOf(error)}.`);
        missing.push(path);
      });
    }
    return missing;
  }

  async printLines(title: string, lines: string[], isTitled: boolean): Promise<void> {
    await this.turnTo(title, isTitled);
    await printBytes(`${lines.join('\n')}\n`);
  }

  /** Starts the part that has this title, unless it is the current one. */
  private async turnTo(title: string, isTitled: boolean): Promise<void> {
    if (isTitled && this.current !== title) await printBytes(`${this.current ? '\n' : ''}==> ${title} <==\n`);
    this.current = title;
  }

  /** The file is opened anew each time, since only that makes NFS show what another node wrote. */
  private async copy(path: string, isTitled: boolean): Promise<void> {
    const print = async (file: number, start: number, end: number) => {
      for (let at = start; at < end; at += PIECE_BYTES) {
        const bytes = Buffer.allocUnsafe(Math.min(PIECE_BYTES, end - at));
        const length = readSync(file, bytes, { position: at });
        await this.turnTo(path, isTitled);
        await printBytes(bytes.subarray(0, length));
      }
    };
    await reading(path, async (file, { ino, size }) => {
      const before = this.printed.get(path) ?? { inode: ino, bytes: 0 };
      this.printed.set(path, { inode: ino, bytes: size });
      // A retry has set the file aside, perhaps with its last lines unread.
      if (ino !== before.inode && existsNow(replacedPath(path)))
        await reading(replacedPath(path), async (old, stats) => {
          if (stats.ino === before.inode) await print(old, before.bytes, stats.size);
        });
      await print(file, ino === before.inode && size >= before.bytes ? before.bytes : 0, size);
    });
  }
}

async function reading(path: string, read: (file: number, stats: Stats) => Promise<void>): Promise<void> {
  forgetCachedSize(path);
  const file = openSync(path, 'r');
  try {
    await read(file, fstatSync(file));
  } finally {
    closeSync(file);
  }
}
