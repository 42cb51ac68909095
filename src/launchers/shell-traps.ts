import type { StepRequest } from '../request/template.ts';

/** The launchers add the traps. To be deleted with its last caller. */
export function shellTrapper(_stopOn?: NodeJS.Signals): <T extends StepRequest>(step: T) => T {
  return (step) => step;
}
