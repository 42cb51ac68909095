import { SRUN_MESSAGE_START } from '../slurm/messages.ts';

/** Starts each report of a rank, followed by the claim's ID. No text has this byte. */
export const MARK = '\x1ecostep:';

/** No report or message is longer. Past this, held bytes are the program's after all. */
const LONGEST_LINE = 16_384;

/** srun --label puts the rank in front. */
const REPORT = `(?:^ *\\d+: )?${MARK}([\\w.-]+)\\|([^\\n]*)\\n`;
/** slurmstepd writes into a rank's standard error, perhaps after an unfinished line. From 25.05 it starts with the time. */
const OF_SLURMSTEPD =
  '(?:slurmstepd\\S*|\\[[\\d:.T-]+\\]) error: +(?:\\*\\*\\* |Step(?:Id=| )\\S+ exceeded memory limit)';
/** These match any claim: to compile a pattern for each would take longer than to read a short step's output. */
const PATTERNS = {
  none: new RegExp(REPORT, 'gm'),
  slurmstepd: new RegExp(`${REPORT}|(${OF_SLURMSTEPD}[^\\n]*)\\n`, 'gm'),
  srun: new RegExp(`${REPORT}|((?:${SRUN_MESSAGE_START}|${OF_SLURMSTEPD})[^\\n]*)\\n`, 'gm'),
};

/** Whose messages a stream may carry. */
export type MessageSource = keyof typeof PATTERNS;

export interface FilterListener {
  /** A rank's report, less its mark. */
  report: (fields: string) => void;
  /** A line from srun or slurmstepd. */
  message: (line: string) => void;
  /** All the rest, byte for byte. */
  output: (bytes: Buffer) => void;
}

/** Takes the ranks' reports, and Slurm's own lines, out of a launcher's standard error. */
export class StderrFilter {
  private held = '';
  private readonly mark: string;

  constructor(
    private readonly claim: string,
    private readonly source: MessageSource,
    private readonly listener: FilterListener,
  ) {
    this.mark = `${MARK}${claim}|`;
  }

  write(chunk: Buffer): void {
    // latin1 maps each byte to one character and back.
    const text = this.held + chunk.toString('latin1');
    let from = 0;
    for (let match = this.next(text, 0); match; match = this.next(text, from)) {
      this.pass(text.slice(from, match.index));
      from = match.index + match[0].length;
      const line = Buffer.from(match[2] ?? match[3] ?? '', 'latin1').toString();
      if (match[1] === undefined) this.listener.message(line);
      else this.listener.report(line);
    }
    const holdFrom = this.unfinished(
      text,
      Math.max(from, text.lastIndexOf('\n') + 1, text.length - LONGEST_LINE),
    );
    this.pass(text.slice(from, holdFrom));
    this.held = text.slice(holdFrom);
  }

  end(): void {
    this.pass(this.held);
    this.held = '';
  }

  /** A report under another claim is the program's output like any other. */
  private next(text: string, from: number): RegExpExecArray | null {
    const pattern = PATTERNS[this.source];
    pattern.lastIndex = from;
    let match = pattern.exec(text);
    while (match && (match[1] ?? this.claim) !== this.claim) {
      pattern.lastIndex = match.index + 1;
      match = pattern.exec(text);
    }
    return match;
  }

  /** Where something starts, on the last line, that may yet turn out to be ours. */
  private unfinished(text: string, from: number): number {
    for (let at = text.indexOf(MARK.charAt(0), from); at >= 0; at = text.indexOf(MARK.charAt(0), at + 1)) {
      if (this.mark.startsWith(text.slice(at, at + this.mark.length))) return at;
    }
    const message = this.source === 'srun' ? text.indexOf('srun: ', from) : -1;
    return message < 0 ? text.length : message;
  }

  private pass(text: string): void {
    if (text) this.listener.output(Buffer.from(text, 'latin1'));
  }
}
