import { LIMITS } from '../base/limits.ts';
import type { Sink, Source } from './sinks.ts';

export interface Writer {
  write: (bytes: Buffer) => void;
  end: () => void;
}

/** A progress bar is shown after the first pause, and then ever more rarely, so that a day of it is a short log. */
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 30_000;

/** Writes whole lines behind a prefix, and now and then the newest state of a progress bar. */
export function lineWriter(sink: Sink, prefix: string, source: Source): Writer {
  const prefixer = new Prefixer(prefix);
  let pause = FIRST_PAUSE_MS;
  let timer: NodeJS.Timeout | undefined;
  const redraw = () => {
    timer = undefined;
    const state = prefixer.redraw();
    if (state) pause = Math.min(LONGEST_PAUSE_MS, pause * 1.5);
    sink.write(state, source);
  };
  return {
    write(bytes) {
      sink.write(prefixer.push(bytes), source);
      if (!timer && prefixer.isRedrawn) timer = setTimeout(redraw, pause);
    },
    end() {
      clearTimeout(timer);
      sink.write(prefixer.end());
    },
  };
}

/** Turns a stream into whole lines, each behind a prefix. A line past the limit is broken there. */
export class Prefixer {
  private rest = '';
  /** The state last shown, while the unfinished line is a progress bar. */
  private shown?: string;
  private readonly prefix: string;

  constructor(prefix: string) {
    this.prefix = Buffer.from(prefix).toString('latin1');
  }

  /** The unfinished line has been drawn over with a carriage return, as a progress bar is. */
  get isRedrawn(): boolean {
    return this.rest.includes('\r');
  }

  /** The lines that `chunk` completes, as latin1 text, which keeps every byte as it is. */
  push(chunk: Buffer): string {
    const end = chunk.lastIndexOf(10);
    const whole = end < 0 ? '' : this.finished(this.rest + chunk.toString('latin1', 0, end));
    this.rest = (end < 0 ? this.rest : '') + chunk.toString('latin1', end + 1);
    return this.rest.length >= LIMITS.lineBytes ? whole + this.end() : whole;
  }

  /** The newest state of a progress bar as a line of its own, if it has changed. Older states are dropped. */
  redraw(): string {
    if (!this.isRedrawn) return '';
    const [before = '', last = ''] = statesOf(this.rest).slice(-2);
    // A bar never gets shorter, or it would not cover its last state, so a shorter one has not all arrived.
    const state = last.length < before.length && !this.rest.endsWith('\r') ? before : last || before;
    this.rest = this.rest.slice(Math.max(0, this.rest.lastIndexOf(`\r${state}`)));
    if (state === (this.shown ?? '')) return '';
    this.shown = state;
    return this.prefixed(state);
  }

  end(): string {
    const last = this.rest && this.finished(this.rest);
    this.rest = '';
    return last;
  }

  private finished(lines: string): string {
    const { shown } = this;
    if (shown === undefined) return this.prefixed(lines);
    this.shown = undefined;
    const [bar = '', ...others] = lines.split('\n');
    const state = statesOf(bar).at(-1) ?? shown;
    return [...(state === shown ? [] : [state]), ...others].map((line) => this.prefixed(line)).join('');
  }

  private prefixed(lines: string): string {
    return `${this.prefix}${lines.split('\n').join(`\n${this.prefix}`)}\n`;
  }
}

function statesOf(line: string): string[] {
  return line.split('\r').filter((state) => state.trim());
}
