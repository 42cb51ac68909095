import { createWriteStream, fstatSync, mkdirSync, openSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Readable, Writable } from 'node:stream';

/** Where output goes. While it is full, its sources are paused, so a slow reader slows the steps. */
export class Sink {
  private readonly paused = new Set<Readable>();
  private isBroken = false;

  constructor(
    private readonly stream: Writable,
    onError: (error: Error) => void,
  ) {
    stream.on('drain', () => this.resumeAll());
    stream.on('error', (error) => {
      if (!this.isBroken) onError(error);
      this.isBroken = true;
      this.resumeAll();
    });
  }

  /** Text is latin1. After an error, all is dropped. */
  write(data: Buffer | string, source?: Readable): void {
    if (this.isBroken || data.length === 0 || this.stream.write(data, 'latin1') || !source) return;
    source.pause();
    this.paused.add(source);
  }

  close(): Promise<void> {
    return new Promise((done) => this.stream.end(() => done()));
  }

  private resumeAll(): void {
    for (const source of this.paused) source.resume();
    this.paused.clear();
  }
}

/** costep's own output streams, and the files of one run. */
export class Sinks {
  readonly out: Sink;
  readonly err: Sink;
  private readonly emptied = new Set<string>();

  constructor(onError: (error: Error) => void) {
    this.err = new Sink(process.stderr, onError);
    // Two streams into one pipe would cut into each other's lines.
    this.out = sharesOutput() ? this.err : new Sink(process.stdout, onError);
  }

  openFile(path: string, append: boolean, onError: (error: Error) => void): Sink {
    this.prepare(path, append);
    return new Sink(createWriteStream(path, { fd: openSync(path, 'a'), highWaterMark: 2 ** 18 }), onError);
  }

  /** Empties a file once in a run, however many steps and ranks go on to append to it. */
  prepare(path: string, append: boolean): void {
    mkdirSync(dirname(path), { recursive: true });
    if (!append && !this.emptied.has(path)) writeFileSync(path, '');
    this.emptied.add(path);
  }
}

/** Whether standard output and standard error lead to the same place, as after `2>&1`. */
export function sharesOutput(): boolean {
  const [out, err] = [fstatSync(1), fstatSync(2)];
  return out.dev === err.dev && out.ino === err.ino;
}
