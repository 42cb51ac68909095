import { Refusal } from '../base/errors.ts';
import { groupBy, unique } from '../base/lists.ts';
import { didYouMean } from '../base/suggest.ts';
import { listed, shown } from '../base/words.ts';
import type { StepResult } from '../campaign/results.ts';
import { nameTest } from '../campaign/selection.ts';
import { submissionsIn } from '../campaign/submissions.ts';
import type { RunSearch } from './search.ts';
import { type RunSteps, stepsOfRuns } from './steps.ts';

/** The steps of this name in the newest run that has any. */
export async function findSteps(name: string, search: RunSearch): Promise<RunSteps> {
  const known = new Set<string>();
  for await (const list of stepsOfRuns(search.runs(name))) {
    const steps = await stepsNamed(name, list.steps);
    if (steps.length > 0) return { ...list, steps };
    for (const step of list.steps) known.add(step.name);
  }
  if (known.size > 0) throw noSuchStep(name, search.where, known);
  throw new Refusal(`no run of yours ${search.where} has a step of that name. ${howToFind()}`);
}

/** The live runs that have steps of these names, each with only those steps. Each name must match some. */
export async function findLiveSteps(wanted: string[], search: RunSearch): Promise<RunSteps[]> {
  const found: RunSteps[] = [];
  const known = new Set<string>();
  let missing = wanted;
  for await (const group of search.liveGroups()) {
    const listOf = new Map<StepResult, RunSteps>();
    for await (const list of stepsOfRuns(group)) for (const step of list.steps) listOf.set(step, list);
    const all = [...listOf.keys()];
    const matches = await Promise.all(missing.map((name) => stepsNamed(name, all)));
    for (const [list, steps] of groupBy(unique(matches.flat()), (step) => listOf.get(step) as RunSteps))
      found.push({ ...list, steps });
    missing = missing.filter((_, index) => matches[index]?.length === 0);
    if (missing.length === 0) return found;
    for (const { name } of all) known.add(name);
  }
  if (known.size === 0) throw new Refusal(`no run of yours is going on ${search.where}. ${howToFind()}`);
  throw noSuchStep(missing[0] ?? '', `${search.where}, so nothing was cancelled`, known);
}

/** The name is a glob only when no step has it. */
async function stepsNamed(name: string, steps: StepResult[]): Promise<StepResult[]> {
  const exact = steps.filter((step) => step.name === name);
  if (exact.length > 0) return exact;
  const matches = await nameTest('name', [name]);
  return steps.filter((step) => matches(step.name));
}

function noSuchStep(name: string, place: string, known: ReadonlySet<string>): Refusal {
  const hint = didYouMean(name, known) || ` There are ${listed([...known])}.`;
  return new Refusal(`no step is named ${shown(name)} ${place}.${hint}`);
}

function howToFind(): string {
  return submissionsIn('.').length > 0
    ? 'A job that is still pending has no run yet: see costep status.'
    : 'Work from the folder that the run started in, or name its job with --job or its record with --run.';
}
