import {
  appendFileSync,
  closeSync,
  fstatSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';

interface WithItems {
  added: unknown[];
  removed: unknown[];
}

/** A file of JSON lines that several processes append to under a lock, and each follows without one. */
export class SharedLog<Line extends WithItems> {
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
  read(): { lines: Line[]; isNewFile: boolean } {
    if (this.isCurrent) return { lines: this.rest(), isNewFile: false };
    const last = this.rest();
    this.open();
    return { lines: [...last, ...this.rest()], isNewFile: true };
  }

  /** Only straight after `read`, under the lock. The line end in front closes a line torn by `kill -9`. */
  append(line: Line): void {
    appendFileSync(this.file, `\n${JSON.stringify(line)}\n`, { mode: 0o600 });
    this.skip([line]);
  }

  replace(lines: Line[]): void {
    writeFileSync(`${this.file}.new`, lines.map((line) => `${JSON.stringify(line)}\n`).join(''), {
      mode: 0o600,
    });
    renameSync(`${this.file}.new`, this.file);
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
    try {
      const descriptor = openSync(this.file, 'r');
      this.opened = { descriptor, inode: fstatSync(descriptor).ino, offset: 0 };
    } catch {
      // There is no ledger while no process holds or wants anything.
    }
  }

  private skip(lines: Line[]): void {
    if (this.opened) this.opened.offset = fstatSync(this.opened.descriptor).size;
    this.count(lines);
  }

  private count(lines: Line[]): void {
    for (const { added, removed } of lines) this.entries += 1 + added.length + removed.length;
  }

  private rest(): Line[] {
    if (!this.opened) return [];
    const { descriptor, offset } = this.opened;
    const bytes = Buffer.allocUnsafe(Math.max(0, fstatSync(descriptor).size - offset));
    if (bytes.length === 0) return [];
    const whole = bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, offset)).lastIndexOf(10) + 1;
    this.opened.offset += whole;
    const lines = bytes
      .toString('utf8', 0, whole)
      .split('\n')
      .filter(Boolean)
      .flatMap(parse<Line>);
    this.count(lines);
    return lines;
  }
}

function parse<Line>(text: string): Line[] {
  try {
    return [JSON.parse(text)];
  } catch {
    return [];
  }
}
