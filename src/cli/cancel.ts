import { Refusal } from '../base/errors.ts';
import { groupBy } from '../base/lists.ts';
import { print } from '../base/output.ts';
import type { StepResult } from '../campaign/results.ts';
import { ownRuns } from '../control/search.ts';
import { names } from '../report/resources.ts';
import { cancelSteps } from '../run/cancel-steps.ts';
import type { Invocation } from './invocation.ts';

export async function cancelCommand({ arguments: patterns, options }: Invocation<'cancel'>): Promise<number> {
  if (patterns.length === 0)
    throw new Refusal('there is no step to cancel. Give its name, as costep status shows it.');
  const search = await ownRuns(options);
  const byEnd = groupBy(await cancelSteps(patterns, search), describeEnd);
  print([...byEnd].map(([end, steps]) => `${end}: ${names(steps, 20)}`));
  return 0;
}

function describeEnd({ outcome }: StepResult): string {
  if (!outcome) return 'Already left out of the run';
  return outcome.cause?.kind === 'cancelled' ? 'Cancelled' : `Had already ended (${outcome.state})`;
}
