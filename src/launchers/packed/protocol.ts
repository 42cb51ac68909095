// What costep and a worker say to each other, through the worker's standard streams.
//
// To the worker, in ASCII: `VERB LANE SIZE;` and then SIZE bytes.
//   open LANE                 start a lane, which runs one task at a time
//   pin LANE CPUS             bind it to these CPUs
//   setup LANE BASH           keep this as $w_setup, for its tasks to run
//   run LANE BASH             start a task
//   more LANE STREAM          go on with its output (1) or its standard error (2)
//   end LANE STREAM           write the end mark behind what that stream holds
//   signal NAME TARGET...     signal processes: PID:CLAIM is all those of a task, and any other word is as for kill(1)
//   sweep CLAIM...            kill what these tasks left running
//   sync SERIAL               answer once all the signals so far are reported
//   check SERIAL              answer if every lane lives
//   ack                       nothing: it only carries TCP's acknowledgement
//   leave
//
// From the worker, frames: a mark that no task knows, some words and a newline. Each is one short write, so a frame
// may come in the middle of a piece's bytes but is never cut. TEXT is quoted by bash's `printf %q`.
//   On standard output:  text LANE STREAM TEXT;  piece LANE STREAM NULS TEXT, then raw bytes, then sent;
//                        waits LANE STREAM;  closed LANE STREAM TEXT
//   On standard error:   fact NAME VALUE;  ready DATE CLOCK;  pinned LANE CPUS;  up LANE PID CLOCK;
//                        exit LANE CODE CLOCK CPU_TICKS KILLED_LEFTOVERS [MEMORY_KILLS_BEFORE];
//                        signalled NAME first|all;  left TEXT;  synced SERIAL;  alive SERIAL MEMORY_KILLS;  lost
// slurmstepd writes to the same standard error, so its word that the step is cancelled comes before any exit that follows.
//
// A task's own stream has frames too, which end in a NUL: `flush` means nothing to costep, and `end` answers `end`.

import { isPlainWord } from '../../base/shell.ts';

export type Verb =
  'open' | 'pin' | 'setup' | 'run' | 'more' | 'end' | 'signal' | 'sweep' | 'sync' | 'check' | 'ack' | 'leave';

export type Send = (verb: Verb, text?: string, lane?: number) => void;

interface FrameListener {
  frame: (words: string[]) => void;
  /** All that is no frame, byte for byte. */
  bytes: (bytes: Buffer) => void;
}

/** The bytes with which a frame starts, and the one with which it ends. */
export interface Framing {
  mark: Buffer;
  last: number;
}

const NOTHING = Buffer.alloc(0);

/** Before bash 5, `read -N 0` does not return at once, so no text is empty. */
export function commandText(verb: Verb, text = '', lane = 0): string {
  return `${verb} ${lane} ${text.length || 1};${text || ' '}`;
}

export function workerFraming(secret: string): Framing {
  return { mark: Buffer.from(`\x1e${secret} `), last: 10 };
}

/** Its first byte is in no UTF-8 text. */
export function taskFraming(secret: string): Framing {
  return { mark: Buffer.from(`\xfe${secret} `, 'latin1'), last: 0 };
}

/** Takes the frames out of a stream. */
export class FrameReader {
  private held: Buffer = NOTHING;

  constructor(
    private readonly framing: Framing,
    private readonly listener: FrameListener,
  ) {}

  write(chunk: Buffer): void {
    const { mark, last } = this.framing;
    const data = this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    this.held = NOTHING;
    let from = 0;
    let start = data.indexOf(mark);
    while (start >= 0) {
      const end = data.indexOf(last, start);
      if (end < 0) break;
      if (start > from) this.listener.bytes(data.subarray(from, start));
      this.listener.frame(data.toString('latin1', start + mark.length, end).split(' '));
      from = end + 1;
      start = data.indexOf(mark, from);
    }
    const holdFrom = start >= 0 ? start : this.unfinishedMark(data, from);
    if (holdFrom > from) this.listener.bytes(data.subarray(from, holdFrom));
    if (holdFrom < data.length) this.held = data.subarray(holdFrom);
  }

  /** What looked like the start of a frame was none. */
  end(): void {
    if (this.held.length > 0) this.listener.bytes(this.held);
    this.held = NOTHING;
  }

  private unfinishedMark(data: Buffer, from: number): number {
    const { mark } = this.framing;
    for (let at = Math.max(from, data.length - mark.length + 1); at < data.length; at++) {
      if (data[at] === mark[0] && data.subarray(at).equals(mark.subarray(0, data.length - at))) return at;
    }
    return data.length;
  }
}

/** One word of bash in printable ASCII, which means the same bytes in every locale. */
export function asciiWord(text: string): string {
  if (isPlainWord(text)) return text;
  if (/^[ -&(-~]*$/.test(text)) return `'${text}'`;
  const escaped = Buffer.from(text)
    .toString('latin1')
    .replace(/[^ -&(-[\]-~]/g, (byte) =>
      byte === "'" ? "\\'" : `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`,
    );
  return `$'${escaped}'`;
}

const ESCAPES: Record<string, string> = {
  a: '\x07',
  b: '\b',
  E: '\x1b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
};

/** The bytes that bash's `printf %q` wrote as these words of a frame. */
export function quotedBytes(words: readonly string[]): Buffer {
  const text = words.join(' ');
  if (text === "''") return NOTHING;
  const plain = text.startsWith("$'")
    ? text
        .slice(2, -1)
        .replace(/\\([0-7]{3}|.)/gs, (_, code: string) =>
          code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code),
        )
    : text.replace(/\\(.)/gs, '$1');
  return Buffer.from(plain, 'latin1');
}
