// What costep and a worker say to each other, through the input and output of the worker's srun.
//
// To the worker, a line of ASCII each:
//   open LANE                 start a lane, which runs one task at a time
//   pin LANE CPUS             bind it to these CPUs
//   setup LANE BASH           run this in front of each of its tasks
//   run LANE BASH             start a task
//   more LANE STREAM          send the next piece of its output (1) or its standard error (2)
//   flush LANE STREAM TEXT    write TEXT behind what that stream holds
//   signal NAME PID:CLAIM...  signal all the processes of these tasks
//   check SERIAL              answer if every lane lives
//
// From the worker, frames: a mark that no task knows, some words and a newline. Each is one short write, so a frame
// may come in the middle of a task's bytes but is never cut.
//   On standard output:  piece LANE STREAM FIRST_BYTE, then the other bytes, then sent WAITS;  closed LANE STREAM
//   On standard error:   fact NAME VALUE;  ready DATE CLOCK;  pinned LANE CPUS;  up LANE PID CLOCK;
//                        exit LANE CODE CLOCK;  alive SERIAL MEMORY_KILLS;  lost
// slurmstepd writes to the same standard error, so its word that the step is cancelled comes before any exit that follows.

export type Stream = 1 | 2;

export interface FrameListener {
  frame: (words: string[]) => void;
  /** All that is no frame, byte for byte. */
  bytes: (bytes: Buffer) => void;
}

const NOTHING = Buffer.alloc(0);

/** Takes the frames out of one of a worker's streams. */
export class FrameReader {
  private readonly mark: Buffer;
  private held: Buffer = NOTHING;

  constructor(
    secret: string,
    private readonly listener: FrameListener,
  ) {
    this.mark = Buffer.from(`\x1e${secret} `);
  }

  write(chunk: Buffer): void {
    const data = this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    let from = 0;
    let start = data.indexOf(this.mark);
    while (start >= 0) {
      const end = data.indexOf(10, start);
      if (end < 0) break;
      if (start > from) this.listener.bytes(data.subarray(from, start));
      this.listener.frame(data.toString('latin1', start + this.mark.length, end).split(' '));
      from = end + 1;
      start = data.indexOf(this.mark, from);
    }
    const holdFrom = start >= 0 ? start : this.unfinishedMark(data, from);
    if (holdFrom > from) this.listener.bytes(data.subarray(from, holdFrom));
    this.held = holdFrom < data.length ? data.subarray(holdFrom) : NOTHING;
  }

  private unfinishedMark(data: Buffer, from: number): number {
    for (let at = Math.max(from, data.length - this.mark.length + 1); at < data.length; at++) {
      if (data[at] === this.mark[0] && data.subarray(at).equals(this.mark.subarray(0, data.length - at)))
        return at;
    }
    return data.length;
  }
}

/** One word of bash in printable ASCII, which means the same bytes in every locale. */
export function asciiWord(text: string): string {
  if (/^[\w.,:+@%/=-]+$/.test(text)) return text;
  if (/^[ -&(-~]*$/.test(text)) return `'${text}'`;
  const escaped = Buffer.from(text)
    .toString('latin1')
    .replace(/[^ -&(-[\]-~]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`);
  return `$'${escaped}'`;
}

/** bash writes times with the locale's decimal mark. */
export function secondsOf(clock = ''): number {
  return Number(clock.replace(',', '.'));
}
