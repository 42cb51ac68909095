import { Refusal } from '../../base/errors.ts';
import { didYouMean } from '../../base/suggest.ts';
import { emptyValue } from '../filling/empty-values.ts';
import { bracedIn, fillText, placeholdersIn, type Swept } from '../filling/placeholders.ts';
import { type RawOption, settle } from '../options/raw.ts';
import { RUN_OPTIONS } from '../options/table.ts';
import type { Problems } from '../problems.ts';

/** The values of `--set`, over those of a step file's `vars`. */
export class SetValues {
  readonly values: Swept;
  /** `--set 'sed={sed}'` gives no value. It says that `{sed}` is text. */
  readonly literal: ReadonlySet<string>;
  private readonly unused: Set<string>;

  constructor(given: [string, string][] = [], vars: RawOption[], problems: Problems) {
    const inFile = vars.flatMap((raw) => problems.collect(() => settle(RUN_OPTIONS, [raw]).set) ?? []);
    const all = [...new Map([...inFile, ...given])];
    this.literal = new Set(all.flatMap(([name, value]) => (value === `{${name}}` ? name : [])));
    this.values = new Map(all.filter(([name]) => !this.literal.has(name)));
    this.unused = new Set(given.flatMap(([name]) => (this.literal.has(name) ? [] : name)));
  }

  /** Fills in the text of a sweep option, which is read before there is any step. */
  fill(text: string): string {
    const empty = bracedIn(text).find((name) => this.values.get(name) === '');
    if (empty) throw new Refusal(emptyValue(empty));
    this.noteUse(placeholdersIn(text));
    return fillText(text, this.values);
  }

  noteUse(names: Iterable<string>): void {
    for (const name of names) this.unused.delete(name);
  }

  /** A file may have `vars` to spare, but a `--set` that changes nothing is probably misspelt. */
  checkUsed(problems: Problems): void {
    const others = [...this.values.keys()].filter((name) => !this.unused.has(name));
    for (const name of this.unused)
      problems.add(
        `--set ${name}`,
        `it changes nothing, since no step has {${name}}.${didYouMean(name, others)} Drop it, or hand it on as a variable: --env '${name.replace(/\W/g, '_')}={${name}}'.`,
      );
  }
}
