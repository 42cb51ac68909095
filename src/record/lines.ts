import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { Refusal } from '../base/errors.ts';
import { isAllowed } from '../base/files.ts';
import { forgetCachedSize } from '../base/fresh-size.ts';
import { LIMITS } from '../base/limits.ts';
import { FORMAT, type Line } from './entries.ts';
import { restore } from './short.ts';

const OPENING = '{"type":"';
const CHUNK_BYTES = 2 ** 16;

/**
 * Gives `visit` a file's lines from a byte on, each with a byte at or shortly before its start. Little of the file is in
 * memory at a time. `file` is a path or an open file. Returns the byte after the last.
 */
export function readLines(
  file: string | number,
  from: number,
  visit: (text: string, near: number) => void,
): number {
  if (typeof file === 'string') forgetCachedSize(file);
  const descriptor = typeof file === 'string' ? openSync(file, 'r') : file;
  let [near, end] = [from, from];
  let pieces: Buffer[] = [];
  try {
    for (let chunk = chunkAt(descriptor, end); chunk.length > 0; chunk = chunkAt(descriptor, end)) {
      const cut = chunk.lastIndexOf('\n');
      pieces.push(cut < 0 ? chunk : chunk.subarray(0, cut));
      if (cut >= 0) {
        for (const text of Buffer.concat(pieces).toString().split('\n')) visit(text, near);
        pieces = [chunk.subarray(cut + 1)];
        near = end + cut + 1;
      }
      end += chunk.length;
    }
    visit(Buffer.concat(pieces).toString(), near);
    return end;
  } finally {
    if (descriptor !== file) closeSync(descriptor);
  }
}

/** Nothing where it is torn or damaged. Refuses a journal of a later format. */
export function parseJournalLine(text: string, file: string): Line | undefined {
  const line = parsed(text);
  if (line?.type === 'run' && line.format > FORMAT) throw tooNew(file, line.format, line.costep);
  return line && isSound(line) ? line : undefined;
}

/** A crash or a full disk leaves the start of a line, and a node that loses power may leave zeros. */
export function isTorn(text: string): boolean {
  const written = text.replaceAll('\0', '').trim();
  const isStart = OPENING.startsWith(written.slice(0, OPENING.length));
  return isStart && !/"at":[\d.]+\}$/.test(written.slice(-40)) && !parsed(text);
}

/** Looks only at the start of the file, since every run that shares a folder asks. */
export function refuseLaterFormat(file: string): void {
  if (!isAllowed(file, constants.R_OK)) return;
  const descriptor = openSync(file, 'r');
  const text = fstatSync(descriptor).isFile() ? chunkAt(descriptor, 0, 1024).toString() : '';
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

function chunkAt(descriptor: number, position: number, bytes = CHUNK_BYTES): Buffer {
  const buffer = Buffer.allocUnsafe(bytes);
  return buffer.subarray(0, readSync(descriptor, buffer, 0, bytes, position));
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
