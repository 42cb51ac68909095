import { fstatSync, statSync } from 'node:fs';
import { Refusal } from '../base/errors.ts';
import { readText, sourceName, splitLines } from '../base/files.ts';
import { LIMITS } from '../base/limits.ts';
import { cutShort, endsInBackslash } from './command-list.ts';

/** Reads a list of commands, or as `data` a table or a step file. From a pipe it must have come whole. */
export async function readInput(path: string, kind: 'commands' | 'data'): Promise<string> {
  const text = await readText(path, LIMITS.stepFileBytes);
  if (isSaved(path) || isWhole(text, kind)) return text;
  const lines = splitLines(text.trimEnd());
  throw new Refusal(`${sourceName(path)}:${lines.length}: ${cutShort(lines.at(-1) ?? '')}`);
}

/** A saved file often has no last line end. A pipe that has none may have lost its writer. */
export function isSaved(path: string): boolean {
  return Boolean((path === '-' ? fstatSync(0) : statSync(path, { throwIfNoEntry: false }))?.isFile());
}

function isWhole(text: string, kind: 'commands' | 'data'): boolean {
  const endsWithLine = text.slice(Math.max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1).trim() === '';
  // JSON that is cut short does not parse, so it needs no line end.
  if (kind === 'data') return endsWithLine || /^\s*\{/.test(text);
  return endsWithLine && !endsInBackslash(text.replace(/\r?\n$/, ''));
}
