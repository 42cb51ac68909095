import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { StringDecoder } from 'node:string_decoder';
import { Refusal } from '../base/errors.ts';
import { isAllowed } from '../base/files.ts';
import { FORMAT, type Line } from './entries.ts';
import { restore } from './short.ts';

export interface Reading {
  /** Types of line to pass over unparsed, which is most of the work for a large run. */
  skip?: readonly Line['type'][];
  /** Hears the number of each line that is neither whole nor torn. */
  onDamage?: (lineNumber: number) => void;
}

const OPENING = '{"type":"';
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
    else if (line || !isTorn(text)) reading.onDamage?.(lineNumber);
  }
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

/** A file's lines, with little of it in memory at a time. */
export function* linesOf(file: string): Generator<string> {
  const descriptor = openSync(file, 'r');
  try {
    const [buffer, decoder] = [Buffer.allocUnsafe(CHUNK_BYTES), new StringDecoder()];
    let rest = '';
    for (let bytes = readSync(descriptor, buffer); bytes > 0; bytes = readSync(descriptor, buffer)) {
      const lines = decoder.write(buffer.subarray(0, bytes)).split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      yield* lines;
    }
    yield rest;
  } finally {
    closeSync(descriptor);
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

/** Has what the readers rely on. A type that this release does not know needs only its run and time. */
function isSound(line: Line): boolean {
  if (typeof line.run !== 'string' || typeof line.at !== 'number') return false;
  switch (line.type) {
    case 'run':
    case 'added':
      return (
        Array.isArray(line.steps) &&
        line.steps.every((step) => typeof step?.name === 'string' && typeof step.key === 'string')
      );
    case 'launched':
      return typeof line.claim === 'string' && Array.isArray(line.shares) && line.shares.every(Boolean);
    case 'witnessed':
      return Array.isArray(line.ranks) && line.ranks.every(Boolean);
    case 'ended':
      return typeof line.outcome?.state === 'string';
    default:
      return typeof line.type === 'string';
  }
}
