import { constants } from 'node:fs';
import { open } from 'node:fs/promises';
import type { ResultPattern } from '../request/values.ts';

export type Results = Record<string, string>;

/** A longer line is searched in pieces of this length, which overlap. */
const LONGEST_LINE = 2 ** 16;
const OVERLAP = 2 ** 12;
/** A pattern that matches often is found in so short an end of a chunk, and the rest need not be read. */
const END_BYTES = 2 ** 10;
const [NEWLINE, RETURN] = [10, 13];
const NOTHING = Buffer.alloc(0);

/** Keeps the last match of each pattern in some output, a line at a time as grep does. It holds one line a stream. */
export class ResultScanner {
  private readonly found = new Map<string, string>();

  constructor(private readonly patterns: readonly ResultPattern[]) {}

  get results(): Results {
    return Object.fromEntries(this.found);
  }

  /** Each stream has lines of its own. */
  stream(): { write: (chunk: Buffer) => void; end: () => void } {
    let rest = NOTHING;
    return {
      write: (chunk) => {
        const last = lastLineEnd(chunk);
        if (last >= 0) {
          const first = rest.length > 0 ? firstLineEnd(chunk) : 0;
          if (rest.length > 0) this.scan(Buffer.concat([rest, chunk.subarray(0, first)]));
          this.scan(chunk.subarray(first, last));
        }
        rest = Buffer.concat([last < 0 ? rest : NOTHING, chunk.subarray(last + 1)]);
        if (rest.length <= LONGEST_LINE) return;
        this.scan(rest);
        rest = rest.subarray(-OVERLAP);
      },
      end: () => {
        this.scan(rest);
        rest = NOTHING;
      },
    };
  }

  private scan(lines: Buffer): void {
    if (lines.length === 0) return;
    for (const { name, pattern } of this.patterns) {
      const value = lastMatchIn(lines, searchOf(pattern));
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
    const buffer = Buffer.allocUnsafe(Math.min(2 ** 20, Math.max(stat.size, OVERLAP)));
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

interface Search {
  everyMatch: RegExp;
  /** Every match holds it, so lines without it need not be decoded. */
  text: string;
}

const searches = new WeakMap<RegExp, Search>();

function searchOf(pattern: RegExp): Search {
  const search = searches.get(pattern) ?? {
    everyMatch: new RegExp(pattern, `${pattern.flags}g`),
    text: requiredText(pattern),
  };
  searches.set(pattern, search);
  return search;
}

function lastMatchIn(lines: Buffer, search: Search): string | undefined {
  const at = lines.lastIndexOf(search.text);
  if (at < 0) return undefined;
  const end = at + firstLineEnd(lines.subarray(at));
  const cut = end > END_BYTES ? lastLineEnd(lines.subarray(0, end - END_BYTES)) + 1 : 0;
  return (
    lastMatchInText(lines.toString('utf8', cut, end), search) ??
    lastMatchInText(lines.toString('utf8', 0, cut), search)
  );
}

function lastMatchInText(lines: string, { everyMatch, text }: Search): string | undefined {
  for (const line of lines.split(lines.includes('\r') ? /[\r\n]/ : '\n').reverse()) {
    everyMatch.lastIndex = 0;
    if (!line.includes(text) || !everyMatch.test(line)) continue;
    everyMatch.lastIndex = 0;
    const match = [...line.matchAll(everyMatch)].findLast(([whole]) => whole);
    // Slices of a string keep all of it alive.
    if (match) return Buffer.from(match[1] ?? match[0]).toString();
  }
  return undefined;
}

/** The longest run of plain characters that every match must hold, or an empty one. */
export function requiredText({ source, flags }: RegExp): string {
  const TOKEN = /\\(?:[xu][\da-f]*|c.|k<[^>]*>|\d+|.)|\[(?:\\.|[^\]\\])*\]|\{\d+,?\d*\}|./gis;
  const tokens = source.match(TOKEN) ?? [];
  const runs = [''];
  let depth = 0;
  for (const [position, token] of tokens.entries()) {
    depth += Number(token === '(') - Number(token === ')');
    if (/[^m]/.test(flags) || (depth === 0 && token === '|')) return '';
    const [, plain] = /^\\([ -/:-@[-`{-~])$/.exec(token) ?? /^([\w !"#%&',/:;<=>@`~-])$/.exec(token) ?? [];
    const isOptional = /^[?*{]/.test(tokens[position + 1] ?? '');
    if (plain && depth === 0 && !isOptional) runs[runs.length - 1] += plain;
    else runs.push('');
  }
  return runs.reduce((longest, run) => (run.length > longest.length ? run : longest));
}

function lastLineEnd(bytes: Buffer): number {
  const newline = bytes.lastIndexOf(NEWLINE);
  return newline + 1 + bytes.subarray(newline + 1).lastIndexOf(RETURN);
}

/** The length, where there is none. */
function firstLineEnd(bytes: Buffer): number {
  const before = (byte: number, within: Buffer) => {
    const at = within.indexOf(byte);
    return at < 0 ? within : within.subarray(0, at);
  };
  return before(RETURN, before(NEWLINE, bytes)).length;
}
