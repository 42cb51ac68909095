// When a result stands. --resume, plan, report and status all ask `stateOf`.
import type { Inputs, Outcome, RecordedStep } from '../record/entries.ts';
import { type AttemptIndex, type NewestAttempt, outputPlace, type StepAttempts } from './attempts.ts';
import { isSameFile } from './file-stamps.ts';
import { digest } from './fingerprint.ts';

/** Whether a step's result stands, and if not, why. */
export type StepState =
  | { kind: 'done' }
  /** It exited 0 soon after a signal. */
  | { kind: 'doubtful' }
  | { kind: 'cancelled' }
  | { kind: 'new' }
  /** Its newest attempt had another command, other options or other values. */
  | { kind: 'changed' }
  /** Its newest attempt did not succeed. With no outcome it is under way, or its run was killed. */
  | { kind: 'unfinished'; outcome?: Outcome }
  | { kind: 'rerun' }
  | { kind: 'damaged' }
  | ({ kind: 'overwritten' } & Overwrite)
  /** Paths, and variables with their `$`. */
  | { kind: 'inputs-changed'; inputs: string[] }
  | { kind: 'output-missing'; path: string }
  /** It did not follow the attempts that now stand of the steps that it now comes after. */
  | { kind: 'after-changed' };

/** An output file, and the name of the step that emptied it. */
export interface Overwrite {
  path: string;
  by: string;
}

/** What the runs have recorded. */
export interface Recorded {
  attempts: AttemptIndex;
  /** The list of steps that a run was a version of, if its record says. */
  sourceOfRun(id: string): string | undefined;
}

/** What a step that comes after this one would follow. */
export interface Predecessor {
  key: string;
  /** Its success, unless that no longer stands. */
  success?: Pick<NewestAttempt, 'claim' | 'launchedAt' | 'isSecondHand'> & { run?: string };
}

/** A step's files and variables as they are now. A report does not look at them. */
export interface Present extends Inputs {
  readsEnv: readonly string[];
  /** A path in `--writes` that is not there. It is asked only of a step that has succeeded. */
  missingOutput?: () => string | undefined;
}

type Identity = Pick<RecordedStep, 'key' | 'nameKey' | 'fingerprint'>;

const DONE: StepState = { kind: 'done' };
const NEW: StepState = { kind: 'new' };

/** `before` is absent for a step whose record does not say what it comes after. */
export function stateOf(
  step: Identity,
  before: readonly Predecessor[] | undefined,
  recorded: Recorded,
  present?: Present,
): StepState {
  const attempts = recorded.attempts.of(step);
  const last = attempts?.last;
  if (attempts && isCancelled(attempts)) return { kind: 'cancelled' };
  if (isSuperseded(step, last, recorded.attempts)) return { kind: 'changed' };
  if (!last) return NEW;
  const { reset } = attempts;
  if (reset && isBefore(last, reset)) return { kind: reset.isForDamage ? 'damaged' : 'rerun' };
  if (last.outcome?.state !== 'succeeded') return { kind: 'unfinished', outcome: last.outcome };
  return (
    overwritingOf(last, recorded) ??
    (present && changeIn(present, last)) ??
    (before && !hasFollowed(last, before) ? { kind: 'after-changed' } : undefined) ??
    (last.outcome.doubtful ? { kind: 'doubtful' } : DONE)
  );
}

export function predecessorOf({ key }: Identity, { kind }: StepState, last?: NewestAttempt): Predecessor {
  if (!last || (kind !== 'done' && kind !== 'doubtful')) return { key };
  const { claim, launchedAt, isSecondHand, run } = last;
  return { key, success: { claim, launchedAt, isSecondHand, run } };
}

/** What an attempt notes of the steps before it. Under `after-any` some may have no success. */
export function followsOf(before: readonly Predecessor[]): string {
  if (before.length === 0) return '';
  return digest(before.map(({ key, success }) => (success ? success.claim || key : `not ${key}`)).sort());
}

/** Whether the step goes on from saved work, also after runs that were killed. */
export function continuesWork(
  step: Identity,
  state: StepState,
  present: Present,
  last?: NewestAttempt,
): boolean {
  if (!last || last.fingerprint !== step.fingerprint) return false;
  if (state.kind !== 'unfinished' && state.kind !== 'doubtful') return false;
  // A step's files are recorded as it starts, so an attempt that Slurm never started may have none.
  if (changedInputs(last.files ? present : { ...present, files: undefined }, last).length > 0) return false;
  return Boolean(last.continues) || (last.outcome !== undefined && hasSavedWork(last.outcome));
}

/** A program that exits 0 on the run's stop has saved its work, since one with nothing to save dies of the signal. */
export function hasSavedWork({ cause, doubtful }: Pick<Outcome, 'cause' | 'doubtful'>): boolean {
  return (
    Boolean(doubtful) ||
    cause?.kind === 'saved-work' ||
    (cause?.kind === 'run-stopped' && cause.exitCode === 0)
  );
}

/** The variables that differ from when the step ran. One that the record does not have counts as unchanged. */
export function changedVariables({ variables = {} }: Inputs, before: Inputs): string[] {
  return Object.keys(variables).filter(
    (name) => (before.variables?.[name] ?? variables[name]) !== variables[name],
  );
}

/** The later step that has emptied this attempt's output file. With a `source`, only the steps from there count. */
export function overwriteOf(
  last: NewestAttempt,
  { places }: AttemptIndex,
  source?: string,
): Overwrite | undefined {
  const path = last.outputs ?? last.output;
  const writer = path && places.get(source ? outputPlace(source, path) : path);
  if (!path || !writer || writer.run === last.run || writer.at <= last.launchedAt) return undefined;
  return { path, by: writer.name };
}

function isCancelled({ last, dropped, reset }: StepAttempts): boolean {
  const isDropped = dropped?.outcome.cause?.kind === 'cancelled' && dropped.at >= (last?.launchedAt ?? 0);
  const at = isDropped ? dropped.at : last?.outcome?.cause?.kind === 'cancelled' && last.launchedAt;
  return at !== false && at >= (reset?.at ?? 0);
}

function isSuperseded(step: Identity, last: NewestAttempt | undefined, { places }: AttemptIndex): boolean {
  if (last && last.fingerprint !== step.fingerprint) return true;
  const namesake = step.nameKey ? places.get(step.nameKey) : undefined;
  return namesake !== undefined && namesake.key !== step.key && namesake.at > (last?.launchedAt ?? 0);
}

/** The tasks of an array start at different times, and `--rerun` acts once for all of them. */
function isBefore(last: NewestAttempt, { at, job }: NonNullable<StepAttempts['reset']>): boolean {
  return last.launchedAt < at && (job === undefined || last.rerunIn !== job);
}

function overwritingOf(last: NewestAttempt, { attempts, sourceOfRun }: Recorded): StepState | undefined {
  const source = sourceOfRun(last.run);
  const found = source ? overwriteOf(last, attempts, source) : undefined;
  return found && { kind: 'overwritten', ...found };
}

function changeIn(present: Present, last: NewestAttempt): StepState | undefined {
  const inputs = changedInputs(present, last);
  if (inputs.length > 0) return { kind: 'inputs-changed', inputs };
  const path = present.missingOutput?.();
  return path === undefined ? undefined : { kind: 'output-missing', path };
}

/** An input of which nothing was recorded counts as changed: the step did not name it then. */
function changedInputs({ files = {}, variables, readsEnv }: Present, before: Inputs): string[] {
  return [
    ...Object.keys(files).filter((path) => !isSameFile(files[path], before.files?.[path])),
    ...readsEnv.filter((name) => variables?.[name] !== before.variables?.[name]).map((name) => `$${name}`),
  ];
}

/** Where the record did not note them, it is enough that none of them started later. */
function hasFollowed(last: NewestAttempt, before: readonly Predecessor[]): boolean {
  if (last.follows !== undefined) return last.follows === followsOf(before);
  return before.every(
    ({ success }) => success && (success.isSecondHand || success.launchedAt <= last.launchedAt),
  );
}
