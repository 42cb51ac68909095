import { Refusal } from '../base/errors.ts';
import { groupBy, unique } from '../base/lists.ts';
import { didYouMean } from '../base/suggest.ts';
import { listed, shown } from '../base/words.ts';
import { nameTest } from '../campaign/selection.ts';
import { submissionsIn } from '../campaign/submissions.ts';
import type { RunSearch } from './search.ts';
import { type RunSteps, stepsOfRuns } from './steps.ts';

/** The steps of this name in the newest run that has any. */
export async function findSteps(name: string, search: RunSearch): Promise<RunSteps> {
  const known = new Set<string>();
  for await (const list of stepsOfRuns(search.runs(name))) {
    const [found] = await stepsNamed(name, [list]);
    if (found) return found;
    for (const step of list.steps) known.add(step.name);
  }
  if (known.size > 0) throw noSuchStep(name, search.where, known);
  throw new Refusal(`no run of yours ${search.where} has a step of that name. ${howToFind()}`);
}

/** The steps of these names in all live runs, each run once. Each name must match some. */
export async function findLiveSteps(wanted: string[], search: RunSearch): Promise<RunSteps[]> {
  const found = new Map<string, RunSteps[]>();
  const known = new Set<string>();
  const missing = () => wanted.filter((name) => !found.get(name)?.length);
  for await (const group of search.liveGroups()) {
    const lists: RunSteps[] = [];
    for await (const list of stepsOfRuns(group)) lists.push(list);
    for (const name of missing()) found.set(name, await stepsNamed(name, lists));
    if (missing().length === 0) return joinedByRun([...found.values()].flat());
    for (const { name } of lists.flatMap(({ steps }) => steps)) known.add(name);
  }
  if (known.size === 0) throw new Refusal(`no run of yours is going on ${search.where}. ${howToFind()}`);
  throw noSuchStep(missing()[0] ?? '', `${search.where}, so nothing was cancelled`, known);
}

function joinedByRun(lists: RunSteps[]): RunSteps[] {
  return [...groupBy(lists, ({ run }) => run).values()].map((own) => ({
    ...(own[0] as RunSteps),
    steps: unique(own.flatMap(({ steps }) => steps)),
  }));
}

/** The runs that have steps of this name, each with only those. The name is a glob only when no step has it. */
async function stepsNamed(name: string, lists: RunSteps[]): Promise<RunSteps[]> {
  const having = (test: (name: string) => boolean) =>
    lists
      .map((list) => ({ ...list, steps: list.steps.filter((step) => test(step.name)) }))
      .filter(({ steps }) => steps.length > 0);
  const exact = having((one) => one === name);
  return exact.length > 0 ? exact : having(await nameTest('name', [name]));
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
