import type { Inputs, Outcome, RecordedStep } from '../record/entries.ts';
import type { Earlier } from './earlier.ts';
import { isSameFile } from './inputs.ts';

/** What the earlier runs say of a step, apart from the steps that it comes after. */
export type Standing =
  | { kind: 'done' }
  | { kind: 'cancelled' }
  | { kind: 'doubtful' }
  /** Paths, and variables with their `$`. */
  | { kind: 'inputs-changed'; inputs: string[] }
  /** It is new, has changed, or did not succeed. */
  | { kind: 'unfinished' };

const DONE: Standing = { kind: 'done' };

/** `step` has its inputs as they are now. Of its variables, those in `readsEnv` count. */
export function standingOf(step: RecordedStep, readsEnv: readonly string[], earlier?: Earlier): Standing {
  const outcome = earlier?.step.outcome;
  if (outcome?.cause?.kind === 'cancelled') return { kind: 'cancelled' };
  if (!earlier || earlier.isOutdated || earlier.step.fingerprint !== step.fingerprint)
    return { kind: 'unfinished' };
  if (outcome?.state !== 'succeeded') return { kind: 'unfinished' };
  if (outcome.doubtful) return { kind: 'doubtful' };
  const inputs = step.files || step.variables ? changedInputs(step, earlier.step, readsEnv) : undefined;
  return inputs?.length ? { kind: 'inputs-changed', inputs } : DONE;
}

/** The variables that differ from when the step ran. A record of an earlier release has none to compare. */
export function changedVariables({ variables = {} }: Inputs, before: Inputs): string[] {
  return Object.keys(variables).filter(
    (name) => (before.variables?.[name] ?? variables[name]) !== variables[name],
  );
}

/** Whether the step goes on from saved work, also after runs that never got to it or were killed. */
export function continuesWork(step: RecordedStep, readsEnv: readonly string[], earlier?: Earlier): boolean {
  if (!earlier || earlier.step.fingerprint !== step.fingerprint) return false;
  const { outcome, continues, files } = earlier.step;
  // A step's files are recorded as it starts, so a run that never got to it has none.
  if (changedInputs(files ? step : { variables: step.variables }, earlier.step, readsEnv).length > 0)
    return false;
  if (outcome && hasSavedWork(outcome)) return true;
  return Boolean(continues) && outcome?.state !== 'succeeded';
}

/** A program that exits 0 on the run's stop has saved its work, since one with nothing to save dies of the signal. */
export function hasSavedWork({ cause, doubtful }: Pick<Outcome, 'cause' | 'doubtful'>): boolean {
  return (
    Boolean(doubtful) ||
    cause?.kind === 'saved-work' ||
    (cause?.kind === 'run-stopped' && cause.exitCode === 0)
  );
}

/** An input of which nothing was recorded counts as changed. */
function changedInputs(
  { files = {}, variables }: Inputs,
  before: Inputs,
  readsEnv: readonly string[],
): string[] {
  return [
    ...Object.keys(files).filter((path) => !isSameFile(files[path], before.files?.[path])),
    ...readsEnv.filter((name) => variables?.[name] !== before.variables?.[name]).map((name) => `$${name}`),
  ];
}
