import { fstatSync, statSync } from 'node:fs';
import { Refusal } from '../base/errors.ts';
import { readText, sourceName, splitLines } from '../base/files.ts';
import { LIMITS } from '../base/limits.ts';
import { cutShort } from './command-list.ts';

/** Reads a list, a table or a step file. From a pipe it must end with a line end, unless `isWhole` knows better. */
export async function readInput(path: string, isWhole: (text: string) => boolean): Promise<string> {
  const text = await readText(path, LIMITS.stepFileBytes);
  if (isSaved(path) || isWhole(text)) return text;
  const lines = splitLines(text.trimEnd());
  throw new Refusal(`${sourceName(path)}:${lines.length}: ${cutShort(lines.at(-1) ?? '')}`);
}

/** A saved file often has no last line end. A pipe that has none may have lost its writer. */
export function isSaved(path: string): boolean {
  return Boolean((path === '-' ? fstatSync(0) : statSync(path, { throwIfNoEntry: false }))?.isFile());
}

export function endsWithLine(text: string): boolean {
  return text.slice(Math.max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1).trim() === '';
}

/** JSON that is cut short does not parse, so it needs no line end. */
export function isJsonOrEndsWithLine(text: string): boolean {
  return /^\s*\{/.test(text) || endsWithLine(text);
}
