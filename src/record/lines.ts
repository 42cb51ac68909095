import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { Refusal } from '../base/errors.ts';
import { isAllowed } from '../base/files.ts';
import { forgetCachedSize } from '../base/fresh-size.ts';
import { LIMITS } from '../base/limits.ts';
import { FORMAT, type Line } from './entries.ts';
import { restore } from './short.ts';

export interface Reading {
  /** Types of line to pass over unparsed, which is most of the work for a large run. */
  skip?: readonly Line['type'][];
  /** Hears the number of each line that is neither whole nor torn. */
  onDamage?: (lineNumber: number) => void;
  /** Hears of each line, damaged or torn, that may have added steps to a run. */
  onLostSteps?: () => void;
}

const OPENING = '{"type":"';
const OTHER_THAN_ADDED =
  /^.{0,2}"type":"(launched|begun|witnessed|ended|waiting|read|refused)"(?!.*"steps":)/;
const CHUNK_BYTES = 2 ** 16;

/** A journal's entries. Refuses a journal of a later format. */
export function* parseLines(texts: Iterable<string>, file: string, reading: Reading = {}): Generator<Line> {
  const skipped = (reading.skip ?? []).map((type) => `${OPENING}${type}"`);
  let lineNumber = 0;
  for (const text of texts) {
    lineNumber++;
    if (!text || skipped.some((opening) => text.startsWith(opening))) continue;
    const line = parsed(text);
    if (line?.type === 'run' && line.format > FORMAT) throw tooNew(file, line.format, line.costep);
    if (line && isSound(line)) yield line;
    else noteUnreadable(text, line !== undefined, lineNumber, reading);
  }
}

function noteUnreadable(text: string, isJson: boolean, lineNumber: number, reading: Reading): void {
  if (isJson || !isTorn(text)) reading.onDamage?.(lineNumber);
  if (!OTHER_THAN_ADDED.test(text)) reading.onLostSteps?.();
}

/** Looks only at the start of the file, since every run that shares a folder asks. */
export function refuseLaterFormat(file: string): void {
  if (!isAllowed(file, constants.R_OK)) return;
  const [descriptor, start] = [openSync(file, 'r'), Buffer.alloc(1024)];
  const text = start.toString('utf8', 0, fstatSync(descriptor).isFile() ? readSync(descriptor, start) : 0);
  closeSync(descriptor);
  const format = Number(/"format": ?(\d+)/.exec(text)?.[1]);
  if (format > FORMAT)
    throw tooNew(file, format, /"costep": ?"([^"]*)"/.exec(text)?.[1] ?? 'of a later release');
}

function tooNew(file: string, format: number, release: string): Refusal {
  return new Refusal(
    `${file} has format ${format}, from costep ${release}. Use that release or a later one.`,
  );
}

/** A file's lines from a given byte on, with little of it in memory at a time. */
export class FileLines implements Iterable<string> {
  /** A byte at or shortly before the start of the line that was last handed out. */
  lineNear: number;

  /** `file` is a path or an open file. `end` moves on to the byte after all that has been read. */
  constructor(
    private readonly file: string | number,
    public end = 0,
  ) {
    this.lineNear = end;
  }

  *[Symbol.iterator](): Generator<string> {
    const { file } = this;
    if (typeof file === 'string') forgetCachedSize(file);
    const descriptor = typeof file === 'string' ? openSync(file, 'r') : file;
    try {
      let pieces: Buffer[] = [];
      for (let chunk = this.next(descriptor); chunk.length > 0; chunk = this.next(descriptor)) {
        const cut = chunk.lastIndexOf('\n');
        pieces.push(cut < 0 ? chunk : chunk.subarray(0, cut));
        if (cut < 0) continue;
        const lines = Buffer.concat(pieces).toString().split('\n');
        pieces = [chunk.subarray(cut + 1)];
        yield* lines;
        this.lineNear = this.end - chunk.length + cut + 1;
      }
      yield Buffer.concat(pieces).toString();
    } finally {
      if (descriptor !== file) closeSync(descriptor);
    }
  }

  private next(descriptor: number): Buffer {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    const bytes = readSync(descriptor, buffer, 0, CHUNK_BYTES, this.end);
    this.end += bytes;
    return buffer.subarray(0, bytes);
  }
}

function parsed(text: string): Line | undefined {
  try {
    const line = JSON.parse(text) ?? undefined;
    if (line) restore(line);
    return line;
  } catch {
    return undefined;
  }
}

/** A crash or a full disk leaves the start of a line, and a node that loses power may leave zeros. */
function isTorn(text: string): boolean {
  const written = text.replaceAll('\0', '').trim();
  return OPENING.startsWith(written.slice(0, OPENING.length)) && !/"at":[\d.]+\}$/.test(written.slice(-40));
}

function isIndex(value: number): boolean {
  return Number.isInteger(value) && value >= 0 && value <= 2 * LIMITS.steps;
}

/** Has what the readers rely on. A type that this release does not know needs only its run and time. */
function isSound(line: Line): boolean {
  if (typeof line.run !== 'string' || typeof line.at !== 'number') return false;
  switch (line.type) {
    case 'run':
    case 'added':
      return (
        Array.isArray(line.steps) &&
        (line.type === 'run' || isIndex(line.from ?? 0)) &&
        line.steps.every((step) => typeof step?.name === 'string' && typeof step.key === 'string')
      );
    case 'launched':
      return typeof line.claim === 'string' && Array.isArray(line.shares) && line.shares.every(Boolean);
    case 'amended':
      return Array.isArray(line.steps) && line.steps.every((step) => typeof step?.key === 'string');
    case 'described':
      return Array.isArray(line.steps) && line.steps.every(Array.isArray);
    case 'written':
      return Array.isArray(line.written);
    case 'emptied':
      return Array.isArray(line.logs);
    case 'hashed':
      return Array.isArray(line.stamp);
    case 'witnessed':
      return Array.isArray(line.ranks) && line.ranks.every(Boolean);
    case 'ended':
      return typeof line.outcome?.state === 'string';
    default:
      return typeof line.type === 'string';
  }
}
