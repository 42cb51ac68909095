import { unique } from '../../base/lists.ts';
import { listed } from '../../base/words.ts';
import type { RawOption } from '../options/raw.ts';
import { SWEEP_OPTIONS } from '../options/table.ts';
import type { Mentions } from '../written-step.ts';
import { sweepsIn } from './combinations.ts';

/**
 * An `--each` or `--table` beside `-f`. It sweeps every step of the file, where most people
 * mean one value for the whole run, or a table for some of the steps.
 */
export class FileSweeps {
  private readonly flags: RawOption[];
  /** The steps that it multiplies, though they use none of its values. */
  private readonly needless: string[] = [];

  constructor(flags: RawOption[]) {
    this.flags = flags.filter(({ name }) => SWEEP_OPTIONS.has(name));
  }

  get isGiven(): boolean {
    return this.flags.length > 0;
  }

  /** `mentions` leaves out `after`: a step that gathers a sweep names it there. Returns whether the step is swept needlessly. */
  noteStep(name: string, options: RawOption[], mentions: Mentions): boolean {
    const applied = this.flags.filter((raw) => options.includes(raw));
    const isNeedless = applied.some((raw) => !namesOf(raw).some((one) => mentions.has(one)));
    if (isNeedless) this.needless.push(name);
    return isNeedless;
  }

  warning(): string | undefined {
    if (this.needless.length === 0) return undefined;
    const verb = this.needless.length > 1 ? 'use' : 'uses';
    const multiplies = this.flags.some(
      (raw) => (raw.rows?.rows ?? sweepsIn(raw)[0]?.values ?? []).length > 1,
    );
    const effect = multiplies ? 'run once for each of them' : 'be named after them too';
    return `${this.subject()} sweeps every step of the file, so ${listed(this.needless)}, which ${verb} none of its values, will ${effect}. ${this.repair()}`;
  }

  /** Why `after` no longer finds a step. */
  renaming(missing: string, renamed: string): string {
    return `${this.subject()} sweeps every step of the file, so ${missing} is named ${renamed}, and after does not find it. ${this.repair()}`;
  }

  private subject(): string {
    return `${listed(unique(this.flags.map(({ name }) => `--${name}`)))} with -f`;
  }

  private repair(): string {
    const table = this.flags.find(({ name }) => name === 'table');
    if (table) return `Write "table: ${table.text}" in each step that is to run for every row.`;
    const [sweep] = this.flags.flatMap(sweepsIn);
    return `For one value in the whole run, use --set ${sweep?.name}=${sweep?.values[0]}. For several, write each: in the steps that need them.`;
  }
}

function namesOf(raw: RawOption): string[] {
  return raw.rows?.columns ?? sweepsIn(raw).map(({ name }) => name);
}
