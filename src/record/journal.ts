import {
  closeSync,
  fstatSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  rmSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { now } from '../base/timers.ts';
import type { Entry, Header, Line } from './entries.ts';
import { JOURNAL } from './folders.ts';

/** Disk space held back, so that the ends of running steps can still be recorded on a full disk. */
const RESERVE_BYTES = 256 * 1024;
const RELEASE_BYTES = 8 * 1024;

/** The append-only record of a run. Several runs may append to one file: every line names its run. */
export class Journal {
  readonly file: string;
  /** All that has been recorded, whether or not it reached the disk. */
  readonly lines: Line[] = [];
  /** The first error in writing. From then on no further step should start. */
  fault?: unknown;
  private readonly descriptor: number;
  private readonly reservePath: string;
  private reserve?: number;
  private readonly unwritten: Line[] = [];
  /** An earlier process may have been killed in the middle of a line. */
  private mayBeTorn: boolean;

  /** Throws when the header cannot be written. */
  constructor(
    readonly folder: string,
    readonly run: string,
    header: Header,
  ) {
    mkdirSync(join(folder, 'hostfiles'), { recursive: true, mode: 0o700 });
    this.file = join(folder, JOURNAL);
    this.reservePath = join(folder, `.reserve-${run}`);
    this.descriptor = openSync(this.file, 'a', 0o600);
    this.mayBeTorn = fstatSync(this.descriptor).size > 0;
    try {
      if (header.steps.length > 1) {
        this.reserve = openSync(this.reservePath, 'w', 0o600);
        writeFileSync(this.reserve, Buffer.alloc(RESERVE_BYTES, '.'));
      }
      this.add(header);
      if (this.fault) throw this.fault;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  add(entry: Entry, at = now()): void {
    const line = Object.assign({}, entry, { run: this.run, at });
    this.lines.push(line);
    this.unwritten.push(line);
    this.flush();
  }

  /** Returns the lines that never reached the disk. */
  close(): Line[] {
    this.flush();
    if (this.reserve !== undefined) closeSync(this.reserve);
    rmSync(this.reservePath, { force: true });
    closeSync(this.descriptor);
    return this.unwritten;
  }

  private flush(): void {
    for (let line = this.unwritten[0]; line; line = this.unwritten[0]) {
      const bytes = Buffer.from(`${this.mayBeTorn ? '\n' : ''}${JSON.stringify(line)}\n`);
      try {
        this.mayBeTorn = writeSync(this.descriptor, bytes) < bytes.length;
        if (!this.mayBeTorn) this.unwritten.shift();
      } catch (error) {
        this.fault ??= error;
        if (!this.releaseReserve(bytes.length)) return;
      }
    }
  }

  private releaseReserve(bytes: number): boolean {
    const left = this.reserve === undefined ? 0 : fstatSync(this.reserve).size;
    if (this.reserve === undefined || left === 0) return false;
    ftruncateSync(this.reserve, Math.max(0, left - bytes - RELEASE_BYTES));
    return true;
  }
}
