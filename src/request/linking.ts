import { Refusal } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { addTo, oncePerObject, remembered, sum, unique } from '../base/lists.ts';
import { didYouMean } from '../base/suggest.ts';
import { clipped, number, shown } from '../base/words.ts';
import { inDependencyOrder } from './dependencies.ts';
import { globFinder } from './name-globs.ts';
import type { RawOption } from './options/raw.ts';
import type { Problems } from './problems.ts';
import type { StepRequest } from './step-request.ts';
import { renamedBySweep } from './sweeps/checks.ts';
import type { Need, WrittenStep } from './written-step.ts';

export interface Unlinked {
  request: StepRequest;
  written: WrittenStep;
  /** The name before a sweep filled it in. In `after` it stands for all the sweep's steps. */
  family: string;
  /** Its `name` or `-J`, as it was written. */
  chosen?: RawOption;
  /** Its name with all its values, should the shorter one be taken. */
  fullName: string;
  needs: FilledNeed[];
}

type FilledNeed = Need & { glob?: string };

/** Where its name was chosen, or else where it was written. */
export function placeOfName({ chosen, written }: Unlinked): string {
  return chosen?.place ?? written.place;
}

/** Fills in each step's `after` and `afterAny`, and reports unknown names and cycles. `sweepFlag` sweeps the whole file. */
export function linkSteps(steps: Unlinked[], sweepFlag: RawOption | undefined, problems: Problems): void {
  if (steps.every(({ needs }) => needs.length === 0)) return;
  const find = needFinder(steps, sweepFlag, problems);
  const linksOf = linkSharer();
  for (const step of steps) {
    if (step.needs.length === 0) continue;
    const found = step.needs.map((need) => ({ mayFail: need.mayFail, indexes: find(need, step) }));
    Object.assign(step.request, linksOf(found, step.written.place));
  }
  for (const cycle of cyclesIn(steps.map(({ request }) => request))) {
    const names = [...cycle, ...cycle.slice(0, 1)].map(({ name }) => name).join(' -> ');
    const place = steps[cycle[0]?.index ?? 0]?.needs[0]?.place ?? '';
    problems.add(place, `after makes a cycle: ${clipped(names, 300)}. Remove one of these links.`);
  }
}

/** Steps to wait for, as one item of `after` or `after-any` finds them. */
interface Found {
  mayFail: boolean;
  indexes: readonly number[];
}

/** A step that is found both ways must succeed. */
export function joinLinks(found: Found[]): Pick<StepRequest, 'after' | 'afterAny'> {
  const after = unique(found.flatMap(({ indexes }) => indexes));
  const strict = new Set(found.flatMap(({ mayFail, indexes }) => (mayFail ? [] : indexes)));
  return strict.size < after.length
    ? { after, afterAny: after.filter((index) => !strict.has(index)) }
    : { after };
}

/** Returns a `joinLinks` that gives the same lists for the same finds, and holds them to the limit. */
function linkSharer() {
  const shared = new Map<string, ReturnType<typeof joinLinks>>();
  let [lists, links] = [0, 0];
  const idOf = oncePerObject(() => lists++);
  return (found: Found[], place: string) => {
    const key = found.map(({ mayFail, indexes }) => `${idOf(indexes)}${mayFail ? '?' : ''}`).join();
    if (!shared.has(key)) links += sum(found, ({ indexes }) => indexes.length);
    if (links > LIMITS.links)
      throw new Refusal(
        `${place}: after makes more than the limit of ${number(LIMITS.links)} links, since each step waits for a long list of its own. Let one step wait for what the lists have in common, and name that step here.`,
      );
    return remembered(shared, key, () => joinLinks(found));
  };
}

/** A name is taken as it stands before it is taken as a glob. A glob passes over the steps of its own written step. */
function needFinder(
  steps: Unlinked[],
  sweepFlag: RawOption | undefined,
  problems: Problems,
): (need: FilledNeed, step: Unlinked) => readonly number[] {
  const byName = new Map<string, number[]>();
  for (const { request, family } of steps)
    for (const name of new Set([request.name, family])) addTo(byName, name, request.index);
  let matching: ReturnType<typeof globFinder> | undefined;
  const withoutOwn = oncePerObject((matches: readonly number[]) => {
    const owners = new Set(matches.map((index) => steps[index]?.written));
    const others = oncePerObject((own: WrittenStep) =>
      matches.filter((index) => steps[index]?.written !== own),
    );
    return (own: WrittenStep) => (owners.has(own) ? others(own) : matches);
  });
  const globbed = (glob: string, { written }: Unlinked) => {
    matching ??= globFinder(steps.map(({ request }) => request.name));
    return withoutOwn(matching(glob))(written);
  };
  return ({ text, glob, place }, step) => {
    const found = byName.get(text) ?? (glob ? globbed(glob, step) : []);
    if (found.length > 0 || problems.plenty) return found;
    const renamed =
      sweepFlag && [...byName.keys()].find((name) => name.startsWith(`${text}-`) && !name.includes('{'));
    if (renamed) throw new Refusal(renamedBySweep(sweepFlag, text, renamed));
    const fault = glob ? 'no other step matches' : 'no step is named';
    problems.add(place, `${fault} ${shown(text)}.${didYouMean(text, byName.keys())}`);
    return [];
  };
}

function cyclesIn(steps: StepRequest[]): StepRequest[][] {
  const sound = new Set(inDependencyOrder(steps).map(({ index }) => index));
  const seen = new Set<StepRequest>();
  const firstUnsound = oncePerObject((after: number[]) => after.find((need) => !sound.has(need)));
  return steps.flatMap((start) => {
    const path: StepRequest[] = [];
    let step: StepRequest | undefined = start;
    while (step && !sound.has(step.index) && !seen.has(step)) {
      seen.add(step);
      path.push(step);
      step = steps[firstUnsound(step.after) ?? -1];
    }
    return step && path.includes(step) ? [path.slice(path.indexOf(step))] : [];
  });
}
