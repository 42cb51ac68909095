import { createHash } from 'node:crypto';
import { closeSync, constants, openSync, readSync, type Stats, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { DIGEST_LENGTH } from '../base/digest.ts';
import { orUndefined } from '../base/errors.ts';
import { existenceCheck, isCached } from '../base/fresh-files.ts';
import { forgetCachedSize } from '../base/fresh-size.ts';
import { range } from '../base/lists.ts';
import { say } from '../base/voice.ts';
import type { FileStamp } from '../record/entries.ts';

type Piece = [position: number, bytes: number];

/** To read this much as a step starts holds nothing up. */
const SMALL_BYTES = 2 ** 20;
/** A larger file is judged by samples, unless `--reads` names it. */
const HUGE_BYTES = 2 ** 28;
const SAMPLES = { count: 64, bytes: 2 ** 16 };
const SAMPLED = '~';
const NOTICED_BYTES = 2 ** 31;

const buffer = Buffer.allocUnsafeSlow(SMALL_BYTES);

/** Looks at files, and reads each version of one once, however many steps name it. */
export class Stamps {
  private readonly known = new Map<string, FileStamp>();
  private readonly reading = new Map<FileStamp, Promise<void>>();
  private readonly hasCaches = isCached('.');
  private listed = existenceCheck();
  /** While a run decides, nothing of its own writes files. */
  private unchanging?: Map<string, Stats | undefined>;

  /** Looks at each file only once during `work`. */
  atOneMoment<T>(work: () => T): T {
    this.lookAgain();
    this.unchanging = new Map();
    try {
      return work();
    } finally {
      this.unchanging = undefined;
    }
  }

  /** Other nodes may have made files since the last look. */
  lookAgain(): void {
    if (this.hasCaches) this.listed = existenceCheck();
  }

  /** Whether some step has this file as an input. */
  has(path: string): boolean {
    return this.known.has(path);
  }

  /** Nothing where it is not there. */
  stat(path: string): Stats | undefined {
    const stats = this.unchanging?.get(path) ?? orUndefined(() => this.statAfresh(path));
    // A file for each of 100,000 steps is not worth the memory.
    if (this.unchanging && this.unchanging.size < 10_000) this.unchanging.set(path, stats);
    return stats;
  }

  /** What the file holds now. A large one gets its hash from `hashLater`. */
  quick(path: string, stats: Stats): FileStamp {
    const known = this.known.get(path);
    if (known && isUntouched(known, stats)) return known;
    const stamp: FileStamp = [stats.size, timeOf(stats)];
    if (stats.size < SMALL_BYTES) {
      if (msUntilSettled(stats) > 0) stamp[1] = 0;
      stamp[2] = hashOf(path, stats.size, false);
    }
    this.known.set(path, stamp);
    return stamp;
  }

  /** What the file holds now, with its hash, which it reads unless the file is as it was `before`. */
  full(path: string, stats: Stats, mayBeSampled: boolean, before?: FileStamp | null): FileStamp {
    if (before && isUntouched(before, stats)) {
      if (!this.known.has(path)) this.known.set(path, before);
      return before;
    }
    const stamp = this.quick(path, stats);
    const isSampled = stats.size > HUGE_BYTES && (before?.[2]?.startsWith(SAMPLED) ?? mayBeSampled);
    if (stamp[2] && stamp[2].startsWith(SAMPLED) === isSampled) return stamp;
    if (!isSampled && stats.size > NOTICED_BYTES) say(`reading ${path} for --reads`);
    const hashed: FileStamp = [stamp[0], stamp[1], hashOf(path, stats.size, isSampled)];
    this.known.set(path, hashed);
    return hashed;
  }

  /** Whether the file holds what it did. One of another size is not read, and one that cannot be read counts as the same. */
  isSame(path: string, stats: Stats, before: FileStamp): boolean {
    if (before[0] !== stats.size) return false;
    if (!before[2]) return isUntouched(before, stats);
    return orUndefined(() => this.full(path, stats, true, before)[2] === before[2]) ?? true;
  }

  /** The stamp of a large file that was read again, and found to hold what it did. */
  newer(path: string, before?: FileStamp | null): FileStamp | undefined {
    const known = before && before[0] >= SMALL_BYTES ? this.known.get(path) : undefined;
    return known?.[2] && known[2] === before?.[2] && known[1] !== before[1] ? known : undefined;
  }

  /** Fills in a stamp's hash while steps run, and then calls `hashed`. To read a huge file whole would hold up the run's end. */
  hashLater(path: string, stamp: FileStamp, mayBeSampled: boolean, hashed: () => void): void {
    if (stamp[2] || this.reading.has(stamp) || (stamp[0] > HUGE_BYTES && !mayBeSampled)) return;
    const reading = hashInBackground(path, stamp).then((hash) => {
      if (!hash) return;
      stamp[2] = hash;
      hashed();
    });
    this.reading.set(
      stamp,
      reading.catch(() => {}),
    );
  }

  async finishHashing(): Promise<void> {
    await Promise.all(this.reading.values());
  }

  /** On NFS a plain `stat` may be a minute old, and would hide a file that is yet to come. */
  private statAfresh(path: string): Stats | undefined {
    if (this.hasCaches && !this.listed(path)) return undefined;
    if (this.hasCaches) forgetCachedSize(path);
    return statSync(path, { throwIfNoEntry: false });
  }
}

function isUntouched([bytes, time]: FileStamp, stats: Stats): boolean {
  return bytes === stats.size && time === timeOf(stats);
}

/** Two writes within one tick of a file system's clock get one time. Some count whole seconds. */
export function msUntilSettled({ ctimeMs }: Pick<Stats, 'ctimeMs'>): number {
  const tick = ctimeMs % 1000 === 0 ? 1020 : 20;
  const left = ctimeMs + tick - Date.now();
  // A file server's clock may be far ahead.
  return left > 2 * tick ? 0 : Math.max(0, left);
}

/** No program can set a file's ctime. But a copy has a new one, and a large file should not be read again for that. */
function timeOf({ size, ctimeMs, mtimeMs }: Stats): number {
  return Math.floor(size < SMALL_BYTES ? ctimeMs : mtimeMs);
}

function hashOf(path: string, size: number, isSampled: boolean): string {
  const sum = createHash('sha256');
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    for (const [position, bytes] of piecesOf(size, isSampled))
      sum.update(buffer.subarray(0, readSync(descriptor, buffer, 0, bytes, position)));
  } finally {
    closeSync(descriptor);
  }
  return hashText(sum.digest('base64url'), isSampled);
}

/** Nothing if the file changes meanwhile. */
async function hashInBackground(path: string, stamp: FileStamp): Promise<string | undefined> {
  const [file, sum, chunk] = [await open(path), createHash('sha256'), Buffer.allocUnsafe(SMALL_BYTES)];
  const isSampled = stamp[0] > HUGE_BYTES;
  try {
    for (const [position, bytes] of piecesOf(stamp[0], isSampled))
      sum.update(chunk.subarray(0, (await file.read(chunk, 0, bytes, position)).bytesRead));
    return isUntouched(stamp, await file.stat()) ? hashText(sum.digest('base64url'), isSampled) : undefined;
  } finally {
    await file.close();
  }
}

/** The samples are spread evenly, from the file's first bytes to its last. */
function piecesOf(size: number, isSampled: boolean): Piece[] {
  if (!isSampled) return range(Math.ceil(size / SMALL_BYTES)).map((at) => [at * SMALL_BYTES, SMALL_BYTES]);
  const stride = (size - SAMPLES.bytes) / (SAMPLES.count - 1);
  return range(SAMPLES.count).map((at) => [Math.round(at * stride), SAMPLES.bytes]);
}

function hashText(hash: string, isSampled: boolean): string {
  return (isSampled ? SAMPLED : '') + hash.slice(0, DIGEST_LENGTH);
}
