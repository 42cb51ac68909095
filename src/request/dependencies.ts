import { Refusal } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { unique } from '../base/lists.ts';
import { didYouMean } from '../base/suggest.ts';
import { clipped, number, shown } from '../base/words.ts';
import type { Problems } from './problems.ts';
import type { StepRequest } from './template.ts';
import type { WrittenStep } from './written-step.ts';

export interface Unlinked {
  request: StepRequest;
  written: WrittenStep;
  /** The name before a sweep filled it in. In `after` it stands for all the sweep's steps. */
  family: string;
  /** Its name with all its values, should the shorter one be taken. */
  fullName: string;
  isNamedInFile: boolean;
  place: string;
  needs: WrittenStep['after'];
}

/** Fills in each step's `after`, and reports unknown names and cycles. */
export function linkSteps(steps: Unlinked[], byName: Map<string, number[]>, problems: Problems): void {
  let links = 0;
  for (const { request, needs, written } of steps) {
    const found = needs.flatMap(({ text, place }) => {
      const named = byName.get(text);
      if (!named && !problems.plenty)
        problems.add(place, `no step is named ${shown(text)}.${didYouMean(text, byName.keys())}`);
      return named ?? [];
    });
    links += found.length;
    if (links > LIMITS.stepFileValues) {
      throw new Refusal(
        `${written.place}: after makes over ${number(LIMITS.stepFileValues)} links. Put one step between the two sweeps.`,
      );
    }
    request.after = unique(found);
  }
  for (const cycle of cyclesIn(steps.map(({ request }) => request))) {
    const names = [...cycle, ...cycle.slice(0, 1)].map(({ name }) => name).join(' -> ');
    const place = steps[cycle[0]?.index ?? 0]?.needs[0]?.place ?? '';
    problems.add(place, `after makes a cycle: ${clipped(names, 300)}. Remove one of these links.`);
  }
}

export function dependentsOf(steps: readonly StepRequest[]): number[][] {
  const dependents = steps.map((): number[] => []);
  for (const { index, after } of steps) for (const need of after) dependents[need]?.push(index);
  return dependents;
}

/** The steps in an order that puts each after those it needs. Steps in or behind a cycle are left out. */
export function inDependencyOrder(steps: readonly StepRequest[]): StepRequest[] {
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
