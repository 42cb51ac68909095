import { Refusal } from '../../base/errors.ts';
import { addTo, groupBy, maxOf, minOf, sum, unique } from '../../base/lists.ts';
import { didYouMean } from '../../base/suggest.ts';
import { listed, printable, shown } from '../../base/words.ts';
import { hasGoneWrong, isDone, type StepResult } from '../../campaign/results.ts';
import { extremeOf, secondsOf, whyNotDone } from '../step-facts.ts';
import { cellIn, keysIn } from './columns.ts';

/** These describe one step, and so no case. */
export const NOT_OF_A_CASE = ['name', 'job', 'step_id', 'nodes', 'ranks', 'cpu_efficiency', 'output'];

/**
 * One row for each combination of the values that `list` names, made of all the steps that have it. A step that has
 * only some of the values, such as a mesh for every seed, adds its values, results and state to each case that it fits.
 */
export function casesOf(results: readonly StepResult[], list: string): StepResult[] {
  const names = namesIn(list, results);
  const valuesOf = ({ values }: StepResult) => names.map((name) => cellIn(values, name));
  const byValues = groupBy(results, (result) => JSON.stringify(valuesOf(result)));
  const kinds = [...byValues.values()].map((steps) => ({ steps, values: valuesOf(steps[0] as StepResult) }));
  const whole = kinds.filter(({ values }) => !values.includes(undefined));
  if (whole.length === 0) throw new Refusal(`--by: no step has all of ${listed(names, 9)}. Name fewer.`);
  // A mask says which of the values some steps have: "10" is the first of two.
  const masks = kinds.map(({ values }) => values.map((value) => Number(value !== undefined)).join(''));
  const partial = unique(masks).filter((mask) => mask.includes('0') && mask.includes('1'));
  const titleOf = resultTitles(results);
  return whole.map(({ steps, values }) => {
    const keyFor = (mask: string) => JSON.stringify(values.map((one, at) => (mask[at] === '1' ? one : null)));
    const shared = partial.flatMap((mask) => byValues.get(keyFor(mask)) ?? []);
    return caseOf(values.join('-'), steps, shared, titleOf);
  });
}

function namesIn(list: string, results: readonly StepResult[]): string[] {
  const known = keysIn(results, 'values');
  return (known.has(list) ? [list] : list.split(',')).map((word) => {
    const name = [word.trim(), word.trim().replace(/^each\./, '')].find((one) => known.has(one));
    if (name !== undefined) return name;
    const choices =
      known.size > 0 ? `There are ${listed([...known].map(printable), 20)}.` : 'They have none.';
    throw new Refusal(
      `--by: the steps have no value ${shown(word)}.${didYouMean(word, known) || ` ${choices}`}`,
    );
  });
}

type TitleOf = (step: StepResult, name: string) => string | undefined;

/** A result that several written steps found gets a column for each: `nvt.energy` and `md.energy`. */
function resultTitles(results: readonly StepResult[]): TitleOf {
  const finders = new Map<string, Set<string>>();
  for (const { last, written } of results)
    for (const name in last?.results) finders.set(name, (finders.get(name) ?? new Set()).add(written));
  return ({ written }, name) => {
    const steps = finders.get(name) ?? new Set();
    if (steps.size < 2) return name;
    return steps.has(written) ? `${written}.${name}` : undefined;
  };
}

/** The step that stands in the case's way gives its state, and otherwise the last one. */
function caseOf(name: string, own: StepResult[], shared: StepResult[], titleOf: TitleOf): StepResult {
  const all = [...shared, ...own];
  const open = all.filter((step) => !isDone(step));
  const telling = (open.find(hasGoneWrong) ??
    open.find(({ state }) => state === 'running') ??
    open[0] ??
    all.at(-1)) as StepResult;
  const { values, patterns, results } = cellsOf(all, titleOf);
  const last = telling.last ?? all.findLast((step) => step.last)?.last;
  const reason = whyNotDone(telling);
  return {
    ...telling,
    name,
    values: Object.fromEntries([...values].map(([key, cells]) => [key, unique(cells).join('; ')])),
    resultPatterns: Object.fromEntries(patterns),
    outcome: telling.outcome && { ...telling.outcome, detail: reason && `${telling.name}: ${reason}` },
    attempts: sum(own, (step) => step.attempts),
    caseSeconds: own.some((step) => step.last) ? sum(own, (step) => secondsOf(step) ?? 0) : undefined,
    last: last && {
      ...last,
      results: Object.fromEntries([...results].map(([key, cells]) => [key, cells.join('; ')])),
      start: extremeOf(minOf, own, 'start'),
      end: telling.last?.end && extremeOf(maxOf, own, 'end'),
      maxGpuMiB: extremeOf(maxOf, own, 'maxGpuMiB'),
      maxRssMiB: extremeOf(maxOf, own, 'maxRssMiB'),
    },
  };
}

function cellsOf(all: StepResult[], titleOf: TitleOf) {
  const [values, results] = [new Map<string, string[]>(), new Map<string, string[]>()];
  const patterns = new Map<string, string>();
  for (const step of all) {
    for (const [key, value] of Object.entries(step.values ?? {})) addTo(values, key, value);
    for (const [key, pattern] of Object.entries(step.resultPatterns ?? {})) {
      const [title, value] = [titleOf(step, key), cellIn(step.last?.results, key)];
      if (title) patterns.set(title, pattern);
      if (title && value !== undefined) addTo(results, title, value);
    }
  }
  return { values, patterns, results };
}
