import { range, unique } from './lists.ts';
import { quote } from './shell.ts';

/** Values by the letter of their field. */
export type Facts = Record<string, string | number | undefined>;

const FIELD = /%(\d{0,2})(.)/g;
/** What a rank knows of itself, in bash. */
const IN_SHELL: Record<string, string> = { t: '$COSTEP_RANK', n: '${SLURM_NODEID:-0}', s: '$SLURM_STEP_ID' };

/** A file name with srun's fields in it, such as `logs/%x.%3t`. */
export class OutputPattern {
  constructor(readonly text: string) {}

  /** The value of `-o` or `-e`. As in srun, one backslash turns every field off. */
  static written(text: string): OutputPattern {
    if (text.includes('\\')) return OutputPattern.literal(text.replaceAll('\\', ''));
    if (!text.includes('J')) return new OutputPattern(text);
    return new OutputPattern(
      text.replace(FIELD, (whole, width, letter) => (letter === 'J' ? `%${width}j.%s` : whole)),
    );
  }

  static literal(path: string): OutputPattern {
    return new OutputPattern(path.replaceAll('%', '%%'));
  }

  /** Whether a value of `-o` or `-e` is a file, and not one of srun's words or a rank to listen to. */
  static namesFile(text: string | undefined): text is string {
    return text !== undefined && !/^(all|none|-|\d+)$/i.test(text);
  }

  /** There is a file for each rank or node. The ranks open those themselves, as Slurm has them do. */
  get perRank(): boolean {
    return this.has('tnN');
  }

  /** Whether it has a field with any of these letters. */
  has(letters: string): boolean {
    if (!this.text.includes('%')) return false;
    return [...this.text.matchAll(FIELD)].some(([, , letter = '']) => letters.includes(letter));
  }

  /** With the fields filled in of which `facts` know. */
  fill(facts: Facts): OutputPattern {
    const text = this.text.replace(FIELD, (whole, width: string, letter: string) => {
      const value = facts[letter];
      if (value === undefined) return whole;
      return String(value).padStart(/^\d+$/.test(String(value)) ? Number(width) : 0, '0');
    });
    return new OutputPattern(text);
  }

  path(facts: Facts = {}): string {
    return this.text.includes('%') ? this.fill({ ...facts, '%': '%' }).text : this.text;
  }

  /** Every file that so many ranks on these hosts may have written, whichever rank ran where. */
  paths(ranks: number, hosts: readonly string[], stepId?: string): string[] {
    const nodes = this.has('nN') ? hosts : [''];
    const paths = range(this.has('t') ? ranks : 1).flatMap((t) =>
      nodes.map((host, n) => this.path({ t, n, N: host.split('.')[0], s: stepId })),
    );
    return unique(paths);
  }

  /** The path as a word of bash, for a rank to work out. */
  get inShell(): string {
    const parts = this.text.split(/(%\d{0,2}.)/).map((part, index) => {
      const [, width, letter = ''] = (index % 2 && /^%(\d*)(.)$/.exec(part)) || [];
      if (letter === 'N') return '"${host%%.*}"';
      if (!IN_SHELL[letter]) return part && quote(letter === '%' ? '%' : part);
      return width ? `"$(printf %0${Number(width)}d ${IN_SHELL[letter]})"` : `"${IN_SHELL[letter]}"`;
    });
    return parts.join('');
  }
}
