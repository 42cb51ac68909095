import { appendFileSync, closeSync, fstatSync, openSync, readSync, rmSync, statSync } from 'node:fs';
import { orUndefined } from '../base/errors.ts';
import { writeAtomically } from '../base/files.ts';
import { parseJson } from '../base/json.ts';
import type { LedgerLine } from './accounts.ts';

/** A file of JSON lines that several processes append to under a lock, and each follows without one. */
export class SharedLog {
  /** How many lines, and items in them, the file holds. */
  entries = 0;
  /** While it is open, no new file can get its inode number. */
  private opened?: { descriptor: number; inode: number; offset: number };

  constructor(readonly file: string) {}

  /** As of the last `read`. */
  get exists(): boolean {
    return this.opened !== undefined;
  }

  /** Whether the file is still the one that was last read. */
  get isCurrent(): boolean {
    return statSync(this.file, { throwIfNoEntry: false })?.ino === this.opened?.inode;
  }

  /** The lines since the last call. Of a file that has been replaced or deleted, its last ones come first. */
  read(): { lines: LedgerLine[]; isNewFile: boolean } {
    if (this.isCurrent) return { lines: this.rest(), isNewFile: false };
    const last = this.rest();
    this.open();
    return { lines: [...last, ...this.rest()], isNewFile: true };
  }

  /** Only straight after `read`, under the lock. The line end in front closes a line torn by `kill -9`. */
  append(line: LedgerLine): void {
    appendFileSync(this.file, `\n${JSON.stringify(line)}\n`, { mode: 0o600 });
    this.skip([line]);
  }

  replace(lines: LedgerLine[]): void {
    writeAtomically(this.file, lines.map((line) => `${JSON.stringify(line)}\n`).join(''), 0o600);
    this.open();
    this.skip(lines);
  }

  remove(): void {
    rmSync(this.file, { force: true });
    this.close();
  }

  close(): void {
    if (this.opened) closeSync(this.opened.descriptor);
    [this.opened, this.entries] = [undefined, 0];
  }

  private open(): void {
    this.close();
    // There is no ledger while no process holds or wants anything.
    const descriptor = orUndefined(() => openSync(this.file, 'r'));
    if (descriptor !== undefined) this.opened = { descriptor, inode: fstatSync(descriptor).ino, offset: 0 };
  }

  private skip(lines: LedgerLine[]): void {
    if (this.opened) this.opened.offset = fstatSync(this.opened.descriptor).size;
    this.count(lines);
  }

  private count(lines: LedgerLine[]): void {
    for (const { added, removed } of lines) this.entries += 1 + added.length + removed.length;
  }

  private rest(): LedgerLine[] {
    if (!this.opened) return [];
    const { descriptor, offset } = this.opened;
    const bytes = Buffer.allocUnsafe(Math.max(0, fstatSync(descriptor).size - offset));
    if (bytes.length === 0) return [];
    const whole = bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, offset)).lastIndexOf(10) + 1;
    this.opened.offset += whole;
    const texts = bytes.toString('utf8', 0, whole).split('\n').filter(Boolean);
    const lines = texts.flatMap((text) => parseJson<LedgerLine>(text) ?? []);
    this.count(lines);
    return lines;
  }
}
