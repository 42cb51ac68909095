import { Refusal } from '../../base/errors.ts';
import { didYouMean } from '../../base/suggest.ts';
import { listed, shown } from '../../base/words.ts';
import { nameTest } from '../selection.ts';
import type { RunSteps } from './steps.ts';

/** The runs that have steps of this name, each with only those. The name is a glob only when no step has it. */
export async function stepsNamed(name: string, lists: RunSteps[]): Promise<RunSteps[]> {
  const having = (test: (name: string) => boolean) =>
    lists
      .map(({ run, steps }) => ({ run, steps: steps.filter((step) => test(step.name)) }))
      .filter(({ steps }) => steps.length > 0);
  const exact = having((one) => one === name);
  return exact.length > 0 ? exact : having(await nameTest('name', [name]));
}

/** `place` ends the first sentence: "in job 12". */
export function noSuchStep(name: string, place: string, known: ReadonlySet<string>): Refusal {
  const hint = didYouMean(name, known) || ` There are ${listed([...known])}.`;
  return new Refusal(`no step is named ${shown(name)} ${place}.${hint}`);
}
