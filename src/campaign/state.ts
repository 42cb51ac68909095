// When a result stands. --resume, plan, report, status and show all ask `stateOf`.

import { digest } from '../base/digest.ts';
import { maxOf } from '../base/lists.ts';
import { pathsIn } from '../files/outputs.ts';
import type { Follows, Outcome, StepIdentity } from '../record/entries.ts';
import { isSuccess } from '../record/outcomes.ts';
import { startOf } from './add-run.ts';
import { type AttemptIndex, type NewestAttempt, placeOf, type StepAttempts } from './attempts.ts';

/** Whether a step's result stands, and if not, why. */
export type StepState =
  | { kind: 'done' }
  | { kind: 'cancelled' }
  | { kind: 'new' }
  /** Its newest attempt had another command, other options or other values. */
  | { kind: 'changed' }
  /** Its newest attempt did not succeed. With no outcome it is under way, or its run was killed. */
  | { kind: 'unfinished'; outcome?: Outcome }
  | { kind: 'rerun' }
  | { kind: 'damaged' }
  /** Another step has since written one of its outputs. */
  | { kind: 'overwritten'; path: string; by: string }
  /** Paths, and variables with their `$`. */
  | { kind: 'inputs-changed'; inputs: string[] }
  /** Of steps that run in turn: one before it will run, and write a file that it has read. */
  | { kind: 'input-rewritten'; path: string }
  | { kind: 'output-missing'; path: string }
  /** It did not follow the attempts that now stand of the steps that it now comes after. */
  | { kind: 'after-changed' };

/** What a step that comes after this one would follow. */
export interface Predecessor {
  key: string;
  /** Its success, unless that no longer stands. */
  success?: Pick<NewestAttempt, 'claim' | 'launchedAt' | 'isSecondHand'>;
}

/** The steps that a step comes after, taken together. */
export interface Before {
  follows: Follows;
  /** When the last of their successes was launched. It is Infinity where one has none. */
  launchedAt: number;
}

/** What the step's files and variables are now. A report does not look at them. */
export interface Present {
  changedInputs: string[];
  rewrittenInput?: string;
  /** A path in `--writes` that is not there. It is asked only of a step that has succeeded. */
  missingOutput?: () => string | undefined;
}

type Identity = Pick<StepIdentity, 'key' | 'nameKey' | 'fingerprint'>;

const DONE: StepState = { kind: 'done' };
export const NEW: StepState = { kind: 'new' };
const NOTHING_BEFORE: Before = { follows: '', launchedAt: -Infinity };

/** `before` is absent for a step whose record does not say what it comes after. */
export function stateOf(
  step: Identity,
  before: Before | undefined,
  recorded: AttemptIndex,
  present?: Present,
): StepState {
  const attempts = recorded.of(step);
  const { last } = attempts;
  if (isCancelled(attempts)) return { kind: 'cancelled' };
  if (isSuperseded(step, last, recorded)) return { kind: 'changed' };
  if (!last) return NEW;
  if (isReset(last, attempts.reset, recorded)) return { kind: 'rerun' };
  if (last.launchedAt < (attempts.damaged?.at ?? 0)) return { kind: 'damaged' };
  if (!isSuccess(last.outcome)) return { kind: 'unfinished', outcome: last.outcome };
  return (
    (present && changeIn(present)) ??
    overwritingOf(last, recorded) ??
    (before && !hasFollowed(last, before) ? { kind: 'after-changed' } : DONE)
  );
}

/** Under `after-any` some may have no success. */
export function beforeOf(steps: readonly Predecessor[]): Before {
  if (steps.length === 0) return NOTHING_BEFORE;
  return {
    follows: digest<Follows>(
      steps.map(({ key, success }) => (success ? success.claim || key : `not ${key}`)).sort(),
    ),
    launchedAt: maxOf(steps, ({ success }) =>
      success?.isSecondHand ? 0 : (success?.launchedAt ?? Infinity),
    ),
  };
}

/** Where the record did not note them, it is enough that none of them started later. */
export function hasFollowed({ follows = '', launchedAt }: NewestAttempt, before: Before): boolean {
  return follows === null ? before.launchedAt <= launchedAt : follows === before.follows;
}

/** Whether the step, or another with its name, has since run in another form. */
export function isSuperseded(
  step: Identity,
  last: NewestAttempt | undefined,
  { places }: AttemptIndex,
): boolean {
  if (last && last.fingerprint !== step.fingerprint) return true;
  const namesake = step.nameKey ? places.get(step.nameKey) : undefined;
  return namesake !== undefined && namesake.key !== step.key && namesake.at > (last?.launchedAt ?? 0);
}

/** A run from before `--rerun` may launch a step after it. The tasks of an array act on one `--rerun` together. */
function isReset(last: NewestAttempt, reset: StepAttempts['reset'], { runs }: AttemptIndex): boolean {
  if (!reset || (reset.rerunIn !== undefined && last.rerunIn === reset.rerunIn)) return false;
  const run = last.isSecondHand ? undefined : runs.get(last.run);
  return (run ? startOf(run) : last.launchedAt) < reset.at;
}

function isCancelled({ last, dropped, reset }: StepAttempts): boolean {
  const isDropped = dropped?.outcome.cause?.kind === 'cancelled' && dropped.at >= (last?.launchedAt ?? 0);
  const at = isDropped ? dropped.at : last?.outcome?.cause?.kind === 'cancelled' && last.launchedAt;
  return at !== false && at >= (reset?.at ?? 0);
}

function overwritingOf(
  { outputs, run, claim, launchedAt }: NewestAttempt,
  recorded: AttemptIndex,
): StepState | undefined {
  if (!outputs) return undefined;
  const own = recorded.runs.get(run);
  for (const path of outputs.logs ? [...pathsIn(outputs), ...outputs.logs] : pathsIn(outputs)) {
    const writer = recorded.places.get(placeOf(own, path));
    if (!writer || writer.claim === claim || writer.run === run || writer.at <= launchedAt) continue;
    // The steps of one list have a file in common only where they are meant to.
    if (writer.key && own?.list && recorded.runs.get(writer.run)?.list === own.list) continue;
    if (!writer.tag || writer.tag !== outputs.copies?.[path])
      return { kind: 'overwritten', path, by: writer.name };
  }
  return undefined;
}

function changeIn({ changedInputs, rewrittenInput, missingOutput }: Present): StepState | undefined {
  if (changedInputs.length > 0) return { kind: 'inputs-changed', inputs: changedInputs };
  if (rewrittenInput) return { kind: 'input-rewritten', path: rewrittenInput };
  const path = missingOutput?.();
  return path === undefined ? undefined : { kind: 'output-missing', path };
}
