import { open } from 'node:fs/promises';
import { errorCode, Refusal, reasonOf } from '../base/errors.ts';
import { forgetCachedSize } from '../base/fresh-size.ts';

/** Prints files as they grow, as `tail -f` does. */
export class FileFollower {
  private readonly printed = new Map<string, number>();
  private current?: string;

  constructor(readonly write: (bytes: Buffer | string) => Promise<void>) {}

  /** Prints what is new in each file, under its name if `isTitled`. Returns those that are not there. */
  async catchUp(paths: string[], isTitled: boolean): Promise<string[]> {
    const missing: string[] = [];
    for (const path of paths) {
      await this.copy(path, isTitled).catch((error) => {
        if (!errorCode(error) || errorCode(error) === 'EPIPE') throw error;
        if (errorCode(error) !== 'ENOENT') throw new Refusal(`cannot read ${path}: ${reasonOf(error)}.`);
        missing.push(path);
      });
    }
    return missing;
  }

  /** Starts the part that has this title, unless it is the current one. */
  async turnTo(title: string, isTitled: boolean): Promise<void> {
    if (isTitled && this.current !== title) await this.write(`${this.current ? '\n' : ''}==> ${title} <==\n`);
    this.current = title;
  }

  /** The file is opened anew each time, since only that makes NFS show what another node wrote. */
  private async copy(path: string, isTitled: boolean): Promise<void> {
    forgetCachedSize(path);
    const file = await open(path);
    try {
      const { size } = await file.stat();
      const before = this.printed.get(path) ?? 0;
      const start = size < before ? 0 : before;
      this.printed.set(path, size);
      if (start === size) return;
      await this.turnTo(path, isTitled);
      for await (const bytes of file.createReadStream({ start, end: size - 1, autoClose: false }))
        await this.write(bytes);
    } finally {
      await file.close();
    }
  }
}
