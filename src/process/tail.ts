import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { errorLineOf } from '../base/error-line.ts';
import { now } from '../base/timers.ts';
import { clipped, printable } from '../base/words.ts';

export type Stream = 'out' | 'err';

const TAIL_BYTES = 4096;
const TAIL_LINES = 5;
/** A program that fails writes its error first, and then, as it exits, the output that it had buffered. */
const FLUSH_SECONDS = 1;
/** XLA follows the line on its lack of memory with pages about its buffers. */
const EXHAUSTED = Buffer.from('RESOURCE_EXHAUSTED');
const NOTHING: { bytes: Buffer; at: number; exhausted?: string } = { bytes: Buffer.alloc(0), at: 0 };

/** The end of some output, to quote when its step fails. */
export class Tail {
  constructor(private readonly ends: Record<Stream, typeof NOTHING> = { out: NOTHING, err: NOTHING }) {}

  push(chunk: Buffer, stream: Stream): void {
    if (chunk.length === 0) return;
    const bytes = Buffer.concat([this.ends[stream].bytes, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
    const { at, exhausted } = this.ends[stream];
    const earlier = now() - at <= FLUSH_SECONDS ? exhausted : undefined;
    this.ends[stream] = {
      bytes,
      at: now(),
      exhausted: stream === 'err' ? (exhaustedIn(chunk) ?? earlier) : undefined,
    };
  }

  /** As it is now, whatever comes later. */
  copy(): Tail {
    return new Tail({ ...this.ends });
  }

  lines(): string[] {
    return lastOf(this.allLines());
  }

  /** Standard error comes last, unless the other stream went on well after it. What matches `omitted` is left out. */
  allLines(omitted?: RegExp): string[] {
    const { out, err } = this.ends;
    const ends = out.at - err.at > FLUSH_SECONDS ? [err, out] : [out, err];
    return ends.flatMap(({ bytes, exhausted = '' }) => {
      if (bytes.length === 0) return [];
      const text = `${bytes.includes(EXHAUSTED) ? '' : exhausted}\n${textOf(bytes)}`;
      return linesOf(omitted ? text.replace(omitted, '') : text);
    });
  }
}

/** The few that are quoted of a failure. An error stays among them, though more lines came after it. */
export function lastWithError(lines: string[]): string[] {
  const error = errorLineOf(lines) ?? '';
  const isAmongLast = lines.length === 0 || lines.slice(-TAIL_LINES).includes(error);
  const others = lines.filter((line) => !error.includes(line.trim()));
  return lastOf(isAmongLast ? lines : [error, ...others.slice(1 - TAIL_LINES)]);
}

/** The few that are quoted, fit for a terminal. */
function lastOf(lines: string[]): string[] {
  return lines
    .slice(-TAIL_LINES)
    .map((line) => clipped(printable(line).trimEnd(), 200))
    .filter(Boolean);
}

/** None for a file that is on another node, or is no plain one. */
export function lastLinesOfFile(path: string): string[] {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stat = fstatSync(descriptor);
    const bytes = Buffer.alloc(stat.isFile() ? Math.min(stat.size, TAIL_BYTES) : 0);
    readSync(descriptor, bytes, 0, bytes.length, stat.size - bytes.length);
    return lastWithError(linesOf(textOf(bytes)));
  } catch {
    return [];
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

function exhaustedIn(chunk: Buffer): string | undefined {
  const at = chunk.lastIndexOf(EXHAUSTED);
  return at < 0
    ? undefined
    : chunk.toString('utf8', chunk.lastIndexOf('\n', at) + 1, at + 200).split('\n')[0];
}

/** A full tail starts in the middle of a line, which is dropped unless it is the only one. */
function textOf(bytes: Buffer): string {
  const text = bytes.toString();
  return bytes.length < TAIL_BYTES ? text : text.replace(/^[^\r\n]*[\r\n]+(?=\s*\S)/, '');
}

function linesOf(text: string): string[] {
  return stripVTControlCharacters(text)
    .split(/[\r\n]+/)
    .filter((line) => line.trim());
}
