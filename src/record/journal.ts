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
import { errorCode, orUndefined } from '../base/errors.ts';
import { now } from '../base/timers.ts';
import { say } from '../base/voice.ts';
import type { Entry, Header, Line } from './entries.ts';
import { parseJournalLine, readLines } from './lines.ts';
import type { RunRecord } from './read.ts';
import { Replays } from './replay.ts';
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
  /** It stays open after the journal is closed, since the run is judged by its lines. */
  private reader = -1;
  /** Where its first line is in the file. */
  private offset = 0;
  private readonly reservePath: string;
  private reserve?: number;
  private readonly startedAt = now();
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
    private header: Header,
  ) {
    const { host, process, pidNamespace, job, array } = header;
    this.origin = { host, process, pidNamespace, job, array };
    this.folder = dirname(file);
    this.reservePath = join(this.folder, `.reserve-${run}`);
    try {
      this.descriptor = this.open();
      this.reader = openSync(file, 'r');
      this.offset = fstatSync(this.descriptor).size;
      this.isFirstInFile = this.offset === 0;
      this.mayBeTorn = !this.isFirstInFile;
      if (header.steps.length !== 1 || header.partial) this.holdReserve();
      this.add(header, this.startedAt);
      if (this.fault) throw this.fault;
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** All that has been recorded, whether or not it reached the disk. */
  read(): RunRecord {
    const replays = new Replays(this.file, ['described']);
    this.readOwnLines((text) => replays.add(text));
    return Object.assign(replays.records()[0] as RunRecord, { file: this.file });
  }

  add(entry: Entry, at = now()): void {
    this.unwritten.push(textOf(entry, this.run, at));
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
    this.header = { ...this.header, steps: [] };
    const lost = this.isLost ? this.ownLines() : this.unwritten;
    return lost.flatMap((text) => parseJournalLine(text, this.file) ?? []);
  }

  /** The open file can still be read once it is deleted, unless that was done on another node. */
  private readOwnLines(visit: (text: string) => void): void {
    const mark = `"run":"${this.run}"`;
    const end = orUndefined(() =>
      readLines(this.reader, this.offset, (text) => text.includes(mark, text.length - 80) && visit(text)),
    );
    if (end === undefined) visit(textOf(this.header, this.run, this.startedAt));
    for (const text of this.unwritten) visit(text);
  }

  private ownLines(): string[] {
    const lines: string[] = [];
    this.readOwnLines((text) => lines.push(text));
    return lines;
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
      const bytes = Buffer.from(this.mayBeTorn ? `\n${text}\n` : `${text}\n`);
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
      const [text, descriptor] = [`${this.ownLines().join('\n')}\n`, this.open()];
      const reader = openSync(this.file, 'r');
      for (const one of [this.descriptor, this.reader]) closeQuietly(one);
      [this.descriptor, this.reader, this.offset] = [descriptor, reader, fstatSync(descriptor).size];
      writeFileSync(descriptor, this.offset > 0 ? `\n${text}` : text);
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

function textOf(entry: Entry, run: string, at: number): string {
  return JSON.stringify(Object.assign(shortened(entry, at), { run, at }));
}

/** Closing a file that NFS no longer has fails, and there is nothing left to save in it. */
function closeQuietly(descriptor: number): void {
  orUndefined(() => closeSync(descriptor));
}
