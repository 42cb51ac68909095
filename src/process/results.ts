import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import type { ResultPattern } from '../request/options/values.ts';
import type { Writer } from './lines.ts';

export type Results = Record<string, string>;

/** A longer line is searched in pieces, which overlap. */
const LINE_BYTES = 2 ** 17;
const OVERLAP_BYTES = 2 ** 12;
/** Tried on many lines at once, such a pattern could miss a match, or take very long. */
const LOOKS_PAST_LINE = /\[\^|\(\?<?!|\\[DW]|\[[^\]]*\\[sn]/;

/** Keeps the last match of each `--result` pattern in some output, a line at a time as grep does. */
export class ResultScanner {
  private readonly found = new Map<string, string>();

  constructor(readonly patterns: readonly ResultPattern[]) {}

  get results(): Results {
    return Object.fromEntries(this.found);
  }

  /** Each stream has lines of its own. */
  stream(): Writer {
    let rest: Buffer = Buffer.alloc(0);
    return {
      write: (chunk) => {
        const bytes = Buffer.concat([rest, chunk]);
        const end = Math.max(bytes.lastIndexOf('\n'), bytes.lastIndexOf('\r')) + 1;
        const isLong = bytes.length - end >= LINE_BYTES;
        this.search(bytes.toString('utf8', 0, isLong ? bytes.length : end));
        rest = bytes.subarray(isLong ? -OVERLAP_BYTES : end);
      },
      end: () => this.search(rest.toString()),
    };
  }

  private search(text: string): void {
    for (const { name, pattern } of this.patterns) {
      const value = lastMatch(pattern, text);
      // A slice of a string would keep all of it alive.
      if (value !== undefined) this.found.set(name, Buffer.from(value).toString());
    }
  }
}

/** The match's first group, or else all of it. */
function lastMatch(pattern: RegExp, text: string): string | undefined {
  if (!LOOKS_PAST_LINE.test(pattern.source) && !pattern.test(text)) return undefined;
  for (const line of text.split(text.includes('\r') ? /[\r\n]/ : '\n').reverse()) {
    if (!pattern.test(line)) continue;
    const match = [...line.matchAll(new RegExp(pattern, `${pattern.flags}g`))].findLast(([whole]) => whole);
    if (match) return match[1] ?? match[0];
  }
  return undefined;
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
