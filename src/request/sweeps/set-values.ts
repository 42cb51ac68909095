import { didYouMean } from '../../base/suggest.ts';
import { fillText, type Swept } from '../filling/placeholders.ts';
import { type RawOption, settle } from '../options/raw.ts';
import { RUN_OPTIONS } from '../options/table.ts';
import type { Problems } from '../problems.ts';

/** The values of `--set`, over those of a step file's `vars`. */
export class SetValues {
  readonly values: Swept;
  private readonly unused: Set<string>;

  constructor(given: [string, string][] = [], vars: RawOption[], problems: Problems) {
    const inFile = vars.flatMap((raw) => problems.collect(() => settle(RUN_OPTIONS, [raw]).set) ?? []);
    this.values = new Map([...inFile, ...given]);
    this.unused = new Set(given.map(([name]) => name));
  }

  /** Fills in the text of a sweep option, which is read before there is any step. */
  fill(text: string): string {
    return fillText(text, this.values, (value, name) => {
      this.unused.delete(name);
      return value;
    });
  }

  noteUse(names: Iterable<string>): void {
    for (const name of names) this.unused.delete(name);
  }

  /** A file may have `vars` to spare, but a `--set` that changes nothing is probably misspelt. */
  warnOfUnused(problems: Problems): void {
    const others = [...this.values.keys()].filter((name) => !this.unused.has(name));
    for (const name of this.unused)
      problems.warn(`--set ${name} changes nothing, since no step has {${name}}.${didYouMean(name, others)}`);
  }
}
