import { Refusal } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { addTo, sum, unique } from '../base/lists.ts';
import { didYouMean } from '../base/suggest.ts';
import { clipped, number, shown } from '../base/words.ts';
import { globFinder } from './name-globs.ts';
import type { Problems } from './problems.ts';
import type { StepRequest } from './step-request.ts';
import type { FileSweeps } from './sweeps/file-sweeps.ts';
import type { Need, WrittenStep } from './written-step.ts';

export interface Unlinked {
  request: StepRequest;
  written: WrittenStep;
  /** The name before a sweep filled it in. In `after` it stands for all the sweep's steps. */
  family: string;
  /** Its `name` or `-J`, as it was written. */
  chosenName?: string;
  /** Its name with all its values, should the shorter one be taken. */
  fullName: string;
  isNamedInFile: boolean;
  place: string;
  needs: FilledNeed[];
}

type FilledNeed = Need & { glob?: string };

/** Fills in each step's `after` and `afterAny`, and reports unknown names and cycles. */
export function linkSteps(steps: Unlinked[], fileSweeps: FileSweeps, problems: Problems): void {
  if (steps.every(({ needs }) => needs.length === 0)) return;
  const find = needFinder(steps, fileSweeps, problems);
  let links = 0;
  for (const step of steps) {
    const found = step.needs.map((need) => ({ mayFail: need.mayFail, indexes: find(need, step) }));
    links += sum(found, ({ indexes }) => indexes.length);
    if (links > LIMITS.stepFileValues) {
      throw new Refusal(
        `${step.written.place}: after makes over ${number(LIMITS.stepFileValues)} links. Put one step between the two sweeps.`,
      );
    }
    step.request.after = unique(found.flatMap(({ indexes }) => indexes));
    if (!found.some(({ mayFail }) => mayFail)) continue;
    const strict = new Set(found.flatMap(({ mayFail, indexes }) => (mayFail ? [] : indexes)));
    step.request.afterAny = step.request.after.filter((index) => !strict.has(index));
  }
  for (const cycle of cyclesIn(steps.map(({ request }) => request))) {
    const names = [...cycle, ...cycle.slice(0, 1)].map(({ name }) => name).join(' -> ');
    const place = steps[cycle[0]?.index ?? 0]?.needs[0]?.place ?? '';
    problems.add(place, `after makes a cycle: ${clipped(names, 300)}. Remove one of these links.`);
  }
}

/** A name is taken as it stands before it is taken as a glob. A glob passes over the steps of its own written step. */
function needFinder(
  steps: Unlinked[],
  fileSweeps: FileSweeps,
  problems: Problems,
): (need: FilledNeed, step: Unlinked) => number[] {
  const byName = new Map<string, number[]>();
  for (const { request, family } of steps)
    for (const name of new Set([request.name, family])) addTo(byName, name, request.index);
  let matching: ReturnType<typeof globFinder> | undefined;
  const globbed = (glob: string, { written }: Unlinked) => {
    matching ??= globFinder(steps.map(({ request }) => request.name));
    return matching(glob).filter((index) => steps[index]?.written !== written);
  };
  return ({ text, glob, place }, step) => {
    const found = byName.get(text) ?? (glob ? globbed(glob, step) : []);
    if (found.length > 0 || problems.plenty) return found;
    const renamed =
      fileSweeps.isGiven &&
      [...byName.keys()].find((name) => name.startsWith(`${text}-`) && !name.includes('{'));
    if (renamed) throw new Refusal(fileSweeps.renaming(text, renamed));
    problems.add(
      place,
      `no ${glob ? 'other step matches' : 'step is named'} ${shown(text)}.${didYouMean(text, byName.keys())}`,
    );
    return [];
  };
}

type Linked = Pick<StepRequest, 'index' | 'after'>;

export function dependentsOf(steps: readonly Linked[]): number[][] {
  const dependents = steps.map((): number[] => []);
  for (const { index, after } of steps) for (const need of after) dependents[need]?.push(index);
  return dependents;
}

/** The steps in an order that puts each after those it needs. Steps in or behind a cycle are left out. */
export function inDependencyOrder<T extends Linked>(steps: readonly T[]): T[] {
  const dependents = dependentsOf(steps);
  const unmet = steps.map(({ after }) => after.length);
  const order = steps.filter(({ after }) => after.length === 0);
  for (const { index } of order) {
    for (const dependent of dependents[index] ?? []) {
      unmet[dependent] = (unmet[dependent] ?? 0) - 1;
      if (unmet[dependent] === 0 && steps[dependent]) order.push(steps[dependent]);
    }
  }
  return order;
}

function cyclesIn(steps: StepRequest[]): StepRequest[][] {
  const sound = new Set(inDependencyOrder(steps).map(({ index }) => index));
  const seen = new Set<StepRequest>();
  return steps.flatMap((start) => {
    const path: StepRequest[] = [];
    let step: StepRequest | undefined = start;
    while (step && !sound.has(step.index) && !seen.has(step)) {
      seen.add(step);
      path.push(step);
      step = steps[step.after.find((need) => !sound.has(need)) ?? -1];
    }
    return step && path.includes(step) ? [path.slice(path.indexOf(step))] : [];
  });
}
