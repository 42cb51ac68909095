import { createWriteStream, fstatSync, mkdirSync, openSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { isatty } from 'node:tty';

/** Where output comes from. */
export interface Source {
  pause(): void;
  resume(): void;
  isPaused(): boolean;
}

type OnError = (error: Error, path: string) => void;

/** Where output goes. While it is full, its sources are paused, so a slow reader slows the steps. */
export class Sink {
  /** The first error. From then on all is dropped. */
  error?: Error;
  private readonly paused = new Set<Source>();

  constructor(
    readonly path: string,
    private readonly stream: Writable,
    private readonly onError: OnError,
  ) {
    stream.on('drain', () => this.resumeAll());
    stream.on('error', (error) => this.fail(error));
  }

  /** Text is latin1. */
  write(data: Buffer | string, source?: Source): void {
    if (this.error || data.length === 0 || this.stream.write(data, 'latin1', this.written) || !source) return;
    source.pause();
    this.paused.add(source);
  }

  /** Settles once all that was written so far has left costep, or has failed to. */
  flushed(): Promise<void> {
    return new Promise((done) => {
      if (this.error) done();
      else this.stream.write('', () => done());
    });
  }

  /** A file system may report a full disk only when the file is closed. */
  async close(): Promise<void> {
    await finished(this.stream.end()).catch((error) => this.fail(error));
  }

  private readonly written = (error?: Error | null) => {
    if (error) this.fail(error);
  };

  private fail(error: Error): void {
    if (this.error) return;
    this.error = error;
    this.onError(error, this.path);
    this.resumeAll();
  }

  private resumeAll(): void {
    for (const source of this.paused) source.resume();
    this.paused.clear();
  }
}

/** costep's own output streams. */
export class Sinks {
  readonly out: Sink;
  readonly err: Sink;

  constructor(onError: OnError) {
    // Two streams into one pipe would cut into each other's lines.
    const isShared = sharesOutput();
    this.err = new Sink(isShared ? 'standard output' : 'standard error', ownStream(process.stderr), onError);
    this.out = isShared ? this.err : new Sink('standard output', ownStream(process.stdout), onError);
  }
}

export function fileSink(path: string, append: boolean, onError: OnError): Sink {
  prepareFile(path, append);
  return new Sink(
    path,
    createWriteStream(path, { fd: openSync(path, 'a'), highWaterMark: 2 ** 18 }),
    onError,
  );
}

/** Makes a file ready for those that append to it. */
export function prepareFile(path: string, append: boolean): void {
  mkdirSync(dirname(path), { recursive: true });
  if (!append) writeFileSync(path, '');
}

/** Whether standard output and standard error lead to the same place, as after `2>&1`. */
export function sharesOutput(): boolean {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  return out.dev === err.dev && out.ino === err.ino;
}

/** Whether one of costep's own streams leads to a file or a device, and not to a terminal or another program. */
export function canFill(descriptor: number): boolean {
  const target = fstatSync(descriptor);
  return target.isFile() || (target.isCharacterDevice() && !isatty(descriptor));
}

/** Into a file, Node's own stream takes a write that a full disk cut short for a whole one. */
function ownStream(stream: Writable & { fd: number }): Writable {
  if (!canFill(stream.fd)) return stream;
  return new Writable({
    write(bytes: Buffer, _encoding, done) {
      try {
        writeFileSync(stream.fd, bytes);
      } catch (error) {
        return done(error as Error);
      }
      done();
    },
  });
}
