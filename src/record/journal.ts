import {
  closeSync,
  fdatasync,
  fstatSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { errorCode } from '../base/errors.ts';
import { now } from '../base/timers.ts';
import { say } from '../base/voice.ts';
import { JournalCopy } from './copy.ts';
import type { Entry, Header, Line } from './entries.ts';
import { parseLines } from './lines.ts';
import { shortened } from './short.ts';

/** Disk space held back, so that the ends of running steps can still be recorded on a full disk. */
const RESERVE_BYTES = 256 * 1024;
const RELEASE_BYTES = 8 * 1024;
/** How often to look whether the file is still there. Each look is a request to a shared file server. */
const CHECK_SECONDS = 1;
const FULL = ['ENOSPC', 'EDQUOT'];

/** The append-only record of a run. Several runs on one node may append to one file: every line names its run. */
export class Journal {
  readonly folder: string;
  /** Where the run is. */
  readonly origin: Pick<Header, 'host' | 'process' | 'pidNamespace' | 'job' | 'array'>;
  readonly isFirstInFile: boolean;
  /** Called once a deleted file has been written again. */
  onRestored?: () => void;
  /** The first error in writing. From then on no further step should start. */
  fault?: unknown;
  private descriptor = -1;
  private readonly copy = new JournalCopy();
  private readonly reservePath: string;
  private reserve?: number;
  private readonly unwritten: string[] = [];
  /** An earlier process may have been killed in the middle of a line. */
  private mayBeTorn = false;
  /** The file is gone, and has yet to be written again. */
  private isLost = false;
  private hasUnsyncedLines = false;
  private syncing = Promise.resolve();
  private readonly checks = setInterval(() => {
    this.restoreIfLost();
    void this.sync();
  }, CHECK_SECONDS * 1000).unref();

  /** Throws when the header cannot be written. */
  constructor(
    readonly file: string,
    readonly run: string,
    header: Header,
  ) {
    const { host, process, pidNamespace, job, array } = header;
    this.origin = { host, process, pidNamespace, job, array };
    this.folder = dirname(file);
    this.reservePath = join(this.folder, `.reserve-${run}`);
    try {
      this.descriptor = this.open();
      this.isFirstInFile = fstatSync(this.descriptor).size === 0;
      this.mayBeTorn = !this.isFirstInFile;
      if (header.steps.length !== 1 || header.partial) this.holdReserve();
      this.add(header);
      if (this.fault) throw this.fault;
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** All that has been recorded, whether or not it reached the disk. */
  get lines(): Iterable<Line> {
    return parseLines(this.texts(), this.file);
  }

  add(entry: Entry, at = now()): void {
    const text = `${JSON.stringify(Object.assign(shortened(entry, at), { run: this.run, at }))}\n`;
    this.copy.add(text);
    this.unwritten.push(text);
    this.hasUnsyncedLines = true;
    this.flush();
  }

  /** Settles once other nodes can read all that has been added. */
  sync(): Promise<void> {
    if (!this.hasUnsyncedLines) return this.syncing;
    this.hasUnsyncedLines = false;
    this.syncing = new Promise((done) =>
      fdatasync(this.descriptor, (error) => {
        // NFS reports a full disk only here.
        if (error && FULL.includes(error.code ?? '')) this.fault ??= error;
        done();
      }),
    );
    return this.syncing;
  }

  /** Returns the lines that never reached the disk. */
  close(): Line[] {
    this.flush();
    this.restoreIfLost();
    this.release();
    return [...(this.isLost ? this.lines : parseLines(this.unwritten, this.file))];
  }

  private *texts(): Generator<string> {
    for (const piece of this.copy.pieces()) yield* piece.split('\n');
  }

  private open(): number {
    mkdirSync(join(this.folder, 'hostfiles'), { recursive: true, mode: 0o700 });
    return openSync(this.file, 'a', 0o600);
  }

  private holdReserve(): void {
    this.reserve = openSync(this.reservePath, 'w', 0o600);
    writeFileSync(this.reserve, Buffer.alloc(RESERVE_BYTES, '.'));
  }

  private release(): void {
    clearInterval(this.checks);
    // NFS writes a file out as it is closed.
    this.hasUnsyncedLines = false;
    if (this.descriptor >= 0) closeQuietly(this.descriptor);
    if (this.reserve === undefined) return;
    closeQuietly(this.reserve);
    rmSync(this.reservePath, { force: true });
  }

  private flush(): void {
    for (let text = this.unwritten[0]; text; text = this.unwritten[0]) {
      const bytes = Buffer.from(this.mayBeTorn ? `\n${text}` : text);
      try {
        this.mayBeTorn = writeSync(this.descriptor, bytes) < bytes.length;
        if (!this.mayBeTorn) this.unwritten.shift();
      } catch (error) {
        // NFS answers so for a file that was deleted on another node. The next check restores it.
        if (errorCode(error) === 'ESTALE') return;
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

  private restoreIfLost(): void {
    if (!this.isLost && this.isInPlace()) return;
    this.isLost = true;
    try {
      const descriptor = this.open();
      closeQuietly(this.descriptor);
      this.descriptor = descriptor;
      if (fstatSync(descriptor).size > 0) writeFileSync(descriptor, '\n');
      for (const piece of this.copy.pieces()) writeFileSync(descriptor, piece);
    } catch (error) {
      // `rm -r` may still be at work.
      if (errorCode(error) !== 'ENOENT') this.fault ??= error;
      return;
    }
    this.isLost = false;
    this.mayBeTorn = false;
    this.unwritten.length = 0;
    say(`${this.file} was deleted, and has been written again`);
    this.onRestored?.();
  }

  private isInPlace(): boolean {
    try {
      return statSync(this.file, { bigint: true }).ino === fstatSync(this.descriptor, { bigint: true }).ino;
    } catch (error) {
      return !['ENOENT', 'ENOTDIR', 'ESTALE'].includes(errorCode(error) ?? '');
    }
  }
}

/** Closing a file that NFS no longer has fails, and there is nothing left to save in it. */
function closeQuietly(descriptor: number): void {
  try {
    closeSync(descriptor);
  } catch {}
}
