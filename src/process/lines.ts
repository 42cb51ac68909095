import { stripVTControlCharacters } from 'node:util';
import { LIMITS } from '../base/limits.ts';
import { clipped, printable } from '../base/words.ts';

/** Turns a stream into whole lines, each behind a prefix. A line past the limit is broken there. */
export class Prefixer {
  private rest = '';
  private readonly prefix: string;

  constructor(prefix: string) {
    this.prefix = Buffer.from(prefix).toString('latin1');
  }

  /** The lines that `chunk` completes, as latin1 text, which keeps every byte as it is. */
  push(chunk: Buffer): string {
    const end = chunk.lastIndexOf(10);
    const whole = end < 0 ? '' : this.prefixed(this.rest + chunk.toString('latin1', 0, end));
    this.rest = (end < 0 ? this.rest : '') + chunk.toString('latin1', end + 1);
    return this.rest.length >= LIMITS.lineBytes ? whole + this.end() : whole;
  }

  end(): string {
    const last = this.rest && this.prefixed(this.rest);
    this.rest = '';
    return last;
  }

  private prefixed(lines: string): string {
    return `${this.prefix}${lines.split('\n').join(`\n${this.prefix}`)}\n`;
  }
}

const TAIL_BYTES = 2048;
const TAIL_LINES = 5;

/** The end of a step's output, to quote when it fails. */
export class Tail {
  private bytes = Buffer.alloc(0);

  push(chunk: Buffer): void {
    this.bytes = Buffer.concat([this.bytes, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
  }

  lines(): string[] {
    return stripVTControlCharacters(this.bytes.toString())
      .split(/[\r\n]+/)
      .map((line) => clipped(printable(line).trimEnd(), 200))
      .filter(Boolean)
      .slice(-TAIL_LINES);
  }
}
