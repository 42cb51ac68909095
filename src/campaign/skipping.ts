import { oncePerList } from '../base/lists.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { StepRequest } from '../request/step-request.ts';
import type { NameTest } from './selection.ts';

/**
 * The indexes of the steps that `--skip` names, and of those that come after nothing else. Every other step
 * is changed to come after them no longer.
 */
export function applySkip(steps: readonly StepRequest[], isNamed: NameTest): Set<number> {
  const skipped = new Set<number>();
  const staying = oncePerList((indexes: number[]) => indexes.filter((index) => !skipped.has(index)));
  for (const step of inDependencyOrder(steps)) {
    const after = staying(step.after);
    if (isNamed(step.name) || (step.after.length > 0 && after.length === 0)) skipped.add(step.index);
    else if (after.length < step.after.length)
      [step.after, step.afterAny] = [after, step.afterAny && staying(step.afterAny)];
  }
  return skipped;
}
