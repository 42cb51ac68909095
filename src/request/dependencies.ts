import { addTo, groupBy } from '../base/lists.ts';
import type { StepRequest } from './step-request.ts';

type Linked = Pick<StepRequest, 'index' | 'after'>;

/** The steps in an order that puts each after those it needs. Steps in or behind a cycle are left out. */
export function inDependencyOrder<T extends Linked>(steps: readonly T[]): T[] {
  const groupsAfter = new Map<number, { unmet: number; waiting: T[] }[]>();
  const dependents = steps.filter(({ after }) => after.length > 0);
  for (const [after, waiting] of groupBy(dependents, (step) => step.after)) {
    const group = { unmet: after.length, waiting };
    for (const need of after) addTo(groupsAfter, need, group);
  }
  const order = steps.filter(({ after }) => after.length === 0);
  for (const { index } of order)
    for (const group of groupsAfter.get(index) ?? [])
      if (--group.unmet === 0) for (const step of group.waiting) order.push(step);
  return order;
}
