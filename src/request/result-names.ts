import { REPORT_COLUMNS } from '../base/report-columns.ts';
import type { RawOption } from './options/raw.ts';
import type { Problems } from './problems.ts';

/** A step's own `result` replaces one of the same name from its defaults. Two in one place are a problem. */
export function withResultsReplaced(layers: RawOption[][], problems: Problems): RawOption[][] {
  if (!layers.some((layer) => layer.some(isResult))) return layers;
  return layers.map((layer, level) => {
    const above = layers.slice(level + 1).flatMap((later) => later.filter(isResult).map(nameOf));
    const own = layer.filter(isResult);
    for (const raw of own.filter(
      (one, index) => own.findIndex((other) => nameOf(other) === nameOf(one)) < index,
    ))
      problems.add(
        raw.place,
        `two results are named ${nameOf(raw)}. Rename one, or join their patterns with |.`,
      );
    return layer.filter((raw) => !isResult(raw) || !above.includes(nameOf(raw)));
  });
}

/** Each result is a column of the report, beside the report's own columns and those of all the run's values. */
export class ResultNames {
  private readonly results = new Set<RawOption>();
  private readonly values = new Set<string>();

  /** The options and the names of the values of one written step. */
  add(options: RawOption[], values: string[]): void {
    for (const raw of options.filter(isResult)) this.results.add(raw);
    for (const name of values) this.values.add(name);
  }

  check(problems: Problems): void {
    for (const raw of this.results) {
      const name = nameOf(raw);
      const isOwn = REPORT_COLUMNS.some((own) => own === name);
      if (!isOwn && !this.values.has(name)) continue;
      const whose = isOwn ? 'of its own' : `for the value {${name}}`;
      problems.add(
        raw.place,
        `the report has a column named ${name} ${whose}. Give the result another name, such as final_${name}.`,
      );
    }
  }
}

function isResult({ name }: RawOption): boolean {
  return name === 'result';
}

function nameOf({ text }: RawOption): string {
  return text.split('=')[0] ?? '';
}
