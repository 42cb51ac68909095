import { REPORT_COLUMNS } from '../base/report-columns.ts';
import type { RawOption } from './options/raw.ts';
import type { Problems } from './problems.ts';

/** A step's own `result` replaces one of the same name from its defaults. Two in one place are a problem. */
export function withResultsReplaced(layers: RawOption[][], problems: Problems): RawOption[][] {
  if (!layers.some((layer) => layer.some(isResult))) return layers;
  const last = new Map<string, RawOption>();
  for (const layer of layers) {
    for (const raw of layer.filter(isResult)) {
      if (layer.includes(last.get(nameOf(raw)) as RawOption))
        problems.add(
          raw.place,
          `two results are named ${nameOf(raw)}. Rename one, or join their patterns with |.`,
        );
      last.set(nameOf(raw), raw);
    }
  }
  return layers.map((layer) => layer.filter((raw) => !isResult(raw) || last.get(nameOf(raw)) === raw));
}

/** Each result is a column of the report, beside the report's own columns and those of all the run's `values`. */
export function checkResultNames(
  results: Iterable<RawOption>,
  values: ReadonlySet<string>,
  problems: Problems,
): void {
  for (const raw of results) {
    const name = nameOf(raw);
    const isOwn = REPORT_COLUMNS.some((own) => own === name);
    if (!isOwn && !values.has(name)) continue;
    const whose = isOwn ? 'of its own' : `for the value {${name}}`;
    problems.add(
      raw.place,
      `the report has a column named ${name} ${whose}. Give the result another name, such as final_${name}.`,
    );
  }
}

export function isResult({ name }: RawOption): boolean {
  return name === 'result';
}

function nameOf({ text }: RawOption): string {
  return text.split('=')[0] ?? '';
}
