import { open } from 'node:fs/promises';
import { errorCode, Refusal, reasonOf } from '../base/errors.ts';

/** Prints files as they grow, as `tail -f` does. */
export class FileFollower {
  private readonly printed = new Map<string, number>();
  private current?: string;

  constructor(private readonly write: (bytes: Buffer | string) => Promise<void>) {}

  /** Prints what is new in each file, under its name if there are several. Returns those that are not there. */
  async catchUp(paths: string[]): Promise<string[]> {
    const missing: string[] = [];
    for (const path of paths) {
      await this.copy(path, paths.length > 1).catch((error) => {
        if (!errorCode(error) || errorCode(error) === 'EPIPE') throw error;
        if (errorCode(error) !== 'ENOENT') throw new Refusal(`cannot read ${path}: ${reasonOf(error)}.`);
        missing.push(path);
      });
    }
    return missing;
  }

  /** The file is opened anew each time, since only that makes NFS show what another node wrote. */
  private async copy(path: string, isOneOfSeveral: boolean): Promise<void> {
    const file = await open(path);
    try {
      const { size } = await file.stat();
      const before = this.printed.get(path) ?? 0;
      const start = size < before ? 0 : before;
      this.printed.set(path, size);
      if (start === size) return;
      if (isOneOfSeveral && this.current !== path)
        await this.write(`${this.current ? '\n' : ''}==> ${path} <==\n`);
      this.current = path;
      for await (const bytes of file.createReadStream({ start, end: size - 1, autoClose: false }))
        await this.write(bytes);
    } finally {
      await file.close();
    }
  }
}
