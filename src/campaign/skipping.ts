import { inDependencyOrder } from '../request/dependencies.ts';
import type { StepRequest } from '../request/step-request.ts';
import type { NameTest } from './selection.ts';

/**
 * The indexes of the steps that `--skip` names, and of those that come after nothing else. Every other step
 * is changed to come after them no longer.
 */
export function applySkip(steps: readonly StepRequest[], isNamed: NameTest): Set<number> {
  const skipped = new Set<number>();
  const stays = (index: number) => !skipped.has(index);
  for (const step of inDependencyOrder(steps)) {
    if (isNamed(step.name) || (step.after.length > 0 && !step.after.some(stays))) skipped.add(step.index);
    else if (!step.after.every(stays))
      [step.after, step.afterAny] = [step.after.filter(stays), step.afterAny?.filter(stays)];
  }
  return skipped;
}
