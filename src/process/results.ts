import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import { now } from '../base/timers.ts';
import type { ResultPattern } from '../request/options/values.ts';
import { LineSearch, lastLineEnd } from './line-search.ts';

export type Results = Record<string, string>;

/** Output is searched in batches of this size. A longer line is searched in pieces, which overlap. */
const BATCH_BYTES = 2 ** 17;
const OVERLAP_BYTES = 2 ** 12;
const FAST_SECONDS = 0.01;

/** What a stream has written, and has yet to be searched. */
interface Batch {
  bytes: Buffer;
  length: number;
  /** When it last had no room. */
  fullAt: number;
}

const searches = new WeakMap<RegExp, LineSearch>();

/** Keeps the last match of each `--result` pattern in some output. It holds one batch a stream. */
export class ResultScanner {
  private readonly found = new Map<string, string>();
  /** The only one that may hold whole lines, so that lines are searched in the order in which they came. */
  private newest?: Batch;

  constructor(private readonly patterns: readonly ResultPattern[]) {}

  get results(): Results {
    if (this.newest) this.searchWholeLines(this.newest);
    return Object.fromEntries(this.found);
  }

  /** Each stream has lines of its own. */
  stream(): { write: (chunk: Buffer) => void; end: () => void } {
    const batch = { bytes: Buffer.alloc(0), length: 0, fullAt: 0 };
    return {
      write: (chunk) => {
        this.turnTo(batch);
        for (let at = 0; at < chunk.length; ) {
          if (batch.length === batch.bytes.length) this.makeRoom(batch);
          const copied = chunk.copy(batch.bytes, batch.length, at);
          batch.length += copied;
          at += copied;
        }
      },
      end: () => {
        this.turnTo(batch);
        this.search(batch.bytes.subarray(0, batch.length));
        batch.length = 0;
      },
    };
  }

  private turnTo(batch: Batch): void {
    if (this.newest && this.newest !== batch) this.searchWholeLines(this.newest);
    this.newest = batch;
  }

  /** Only a fast writer or a long line gets a large batch, since thousands of steps may be writing. */
  private makeRoom(batch: Batch): void {
    const isFast = now() - batch.fullAt < FAST_SECONDS;
    batch.fullAt = now();
    if (!isFast || batch.length === BATCH_BYTES) this.searchWholeLines(batch);
    if (batch.length < batch.bytes.length) return;
    if (batch.length < BATCH_BYTES) {
      batch.bytes = Buffer.concat([batch.bytes], Math.max(2 ** 9, 4 * batch.length));
      return;
    }
    this.search(batch.bytes);
    keepFrom(batch, BATCH_BYTES - OVERLAP_BYTES);
  }

  private searchWholeLines(batch: Batch): void {
    const end = lastLineEnd(batch.bytes.subarray(0, batch.length)) + 1;
    this.search(batch.bytes.subarray(0, end));
    keepFrom(batch, end);
  }

  private search(lines: Buffer): void {
    if (lines.length === 0) return;
    for (const { name, pattern } of this.patterns) {
      if (!searches.has(pattern)) searches.set(pattern, new LineSearch(pattern));
      const value = searches.get(pattern)?.lastIn(lines);
      if (value !== undefined) this.found.set(name, value);
    }
  }
}

/** Throws a system error if the file cannot be read. A device or a named pipe has no results. */
export async function resultsInFile(path: string, patterns: readonly ResultPattern[]): Promise<Results> {
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const scanner = new ResultScanner(patterns);
  const stream = scanner.stream();
  try {
    const stat = await file.stat();
    const buffer = Buffer.allocUnsafe(Math.min(2 ** 20, Math.max(stat.size, OVERLAP_BYTES)));
    while (stat.isFile()) {
      const { bytesRead } = await file.read(buffer);
      if (bytesRead === 0) break;
      stream.write(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
  stream.end();
  return scanner.results;
}

/** The ranks' own files have no order among them, so each result is the first file's that has it. */
export async function resultsInRanksFiles(
  paths: readonly string[],
  patterns: readonly ResultPattern[],
  read: typeof resultsInFile,
): Promise<Results> {
  const results: Results[] = [];
  let wanted = patterns;
  for (const path of paths) {
    if (wanted.length === 0) break;
    const found = await read(path, wanted);
    results.push(found);
    wanted = wanted.filter(({ name }) => !Object.hasOwn(found, name));
  }
  return Object.fromEntries(results.flatMap(Object.entries));
}

function keepFrom(batch: Batch, start: number): void {
  batch.bytes.copyWithin(0, start, batch.length);
  batch.length -= start;
}
