import { minOf } from '../base/lists.ts';

/** A pattern that matches often is found in so short an end of the lines, and the rest need not be read. */
const END_BYTES = 2 ** 10;
/** Which byte is rare in some output is worked out anew after this many searches, from this much of it. */
const SAMPLE = { everySearches: 64, bytes: 2 ** 12 };
/** Tried on many lines at once, such a pattern could miss a match, or take very long. */
const LOOKS_PAST_LINE = /\[\^|\(\?<?!|\\[DW]|\[[^\]]*\\[sn]/;
const [NEWLINE, RETURN] = [10, 13];

/** Finds the last match of one pattern in whole lines, a line at a time as grep does. */
export class LineSearch {
  private readonly everyMatch: RegExp;
  private readonly isLineBound: boolean;
  /** Every match holds it, so lines without it need not be decoded. */
  private readonly text: string;
  /** The end of `text` from its rarest byte on. A search is fast while it seldom meets its first byte. */
  private rareEnd: string;
  private searches = 0;

  constructor(private readonly pattern: RegExp) {
    this.everyMatch = new RegExp(pattern, `${pattern.flags}g`);
    this.isLineBound = !LOOKS_PAST_LINE.test(pattern.source);
    this.text = requiredText(pattern);
    this.rareEnd = this.text;
  }

  /** The match's first group, or else all of it. */
  lastIn(lines: Buffer): string | undefined {
    if (++this.searches % SAMPLE.everySearches === 0) this.sample(lines.subarray(0, SAMPLE.bytes));
    const at = lines.includes(this.rareEnd) ? lines.lastIndexOf(this.text) : -1;
    if (at < 0) return undefined;
    const end = at + firstLineEnd(lines.subarray(at));
    const cut = end > END_BYTES ? lastLineEnd(lines.subarray(0, end - END_BYTES)) + 1 : 0;
    return (
      this.lastInText(lines.toString('utf8', cut, end)) ?? this.lastInText(lines.toString('utf8', 0, cut))
    );
  }

  private lastInText(lines: string): string | undefined {
    if (this.isLineBound && !this.pattern.test(lines)) return undefined;
    for (const line of lines.split(lines.includes('\r') ? /[\r\n]/ : '\n').reverse()) {
      if (!this.pattern.test(line)) continue;
      const match = [...line.matchAll(this.everyMatch)].findLast(([whole]) => whole);
      // A slice of a string would keep all of it alive.
      if (match) return Buffer.from(match[1] ?? match[0]).toString();
    }
    return undefined;
  }

  private sample(bytes: Buffer): void {
    const counts = new Uint16Array(256);
    for (const byte of bytes) counts[byte] = (counts[byte] ?? 0) + 1;
    const own = [...Buffer.from(this.text)].map((byte) => counts[byte] ?? 0);
    this.rareEnd = this.text.slice(own.indexOf(minOf(own, (count) => count)));
  }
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

/** -1 where there is none. */
export function lastLineEnd(bytes: Buffer): number {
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
