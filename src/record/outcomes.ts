import type { Outcome } from './entries.ts';

type End = Pick<Outcome, 'cause' | 'doubtful' | 'hasCheckpointed'>;

/** By its `--checkpoint` or its `--unfinished-code`, or as far as can be told without them. */
export function hasSavedWork(end: End): boolean {
  return Boolean(end.hasCheckpointed) || end.cause?.kind === 'saved-work' || hasExitedOnSignal(end);
}

/** A program that exits 0 on a signal has probably saved its work, since one with nothing to save dies of it. */
export function hasExitedOnSignal({ cause, doubtful }: End): boolean {
  return Boolean(doubtful) || (cause?.kind === 'run-stopped' && cause.exitCode === 0);
}

export function isSuccess(outcome?: Outcome): boolean {
  return outcome?.state === 'succeeded';
}
