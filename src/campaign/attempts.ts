import { OutputPattern } from '../base/output-pattern.ts';
import type { Amendment, Fingerprint, Outcome, StepIdentity, StepKey, Usage } from '../record/entries.ts';
import type { Liveness } from '../record/liveness.ts';
import type { RecordedAttempt, RunRecord } from '../record/read.ts';

/** A run without its steps. */
export interface RunSummary
  extends Omit<RunRecord, 'steps' | 'attempts' | 'interrupted' | 'changes' | 'descriptions'> {
  attempts: number;
  liveness: Liveness;
}

/** What is kept of a step's newest attempt. */
export interface NewestAttempt
  extends Usage,
    Pick<RecordedAttempt, 'follows' | 'inputs' | 'outputs' | 'earlierSeconds' | 'lag' | 'asked'>,
    Pick<RecordedAttempt, 'claim' | 'launcher' | 'stepId' | 'output' | 'outputPattern' | 'lastLines'>,
    Pick<StepIdentity, 'name' | 'nameKey' | 'fingerprint' | 'untemplated' | 'resultPatterns'> {
  run: string;
  /** By the campaign's clock, as are all times that order attempts. `start` and `end` are by the node's. */
  launchedAt: number;
  rerunIn?: string;
  /** Absent until it has ended, and for good if its run was killed. */
  outcome?: Outcome;
  /** Its run meant to start the step again. */
  retried?: true;
  /** Its own record is gone, and it is known only from a later run that found it done. */
  isSecondHand?: true;
  nodes: string;
  ranks: number;
  cpus: number;
  gpus: number;
  mostRanksOnNode: number;
  start?: number;
  end?: number;
  /** What the patterns that the step had then matched. */
  results?: Record<string, string>;
}

/** All that the runs have recorded of one step. */
export interface StepAttempts {
  /** How often it was started. */
  count: number;
  last?: NewestAttempt;
  /** The newest end that it met with no attempt under way: it was skipped, cancelled or given up. */
  dropped?: { run: string; at: number; fingerprint: Fingerprint; outcome: Outcome };
  /** By `--rerun`, the attempts of earlier runs do not count, but for those that had the same `rerunIn`. */
  reset?: { at: number; rerunIn?: string };
  /** Nor do attempts before a run whose record is damaged. */
  damaged?: { at: number };
  amended?: Amendment & { at: number };
}

/** The attempt that last took a row's name, or wrote a path. A log that was emptied has a run and no attempt. */
export interface Occupant {
  key?: StepKey;
  claim?: string;
  name: string;
  run: string;
  at: number;
  /** Of a template's copy. */
  tag?: string;
}

const NO_ATTEMPTS: StepAttempts = { count: 0 };

/** The attempts of any number of runs, by step. They can be added in any order. */
export class AttemptIndex {
  readonly steps = new Map<StepKey, StepAttempts>();
  /** By `nameKey`, and by `placeOf` a path. */
  readonly places = new Map<string, Occupant>();
  /** When each place last changed while a step that names it ran. */
  readonly written = new Map<string, number>();

  /** The indexes of one campaign have `runs` in common. */
  constructor(readonly runs = new Map<string, RunSummary>()) {}

  merge({ steps, places, written }: AttemptIndex): void {
    for (const [key, attempts] of steps) this.add(key, attempts);
    for (const [place, occupant] of places) this.occupy(place, occupant);
    for (const [place, at] of written) this.noteWritten(place, at);
  }

  add(key: StepKey, more: StepAttempts): void {
    const known = this.steps.get(key);
    this.steps.set(key, known ? combined(known, more) : more);
  }

  occupy(place: string, occupant: Occupant): void {
    if (occupant.at >= (this.places.get(place)?.at ?? 0)) this.places.set(place, occupant);
  }

  noteWritten(place: string, at: number): void {
    this.written.set(place, Math.max(at, this.written.get(place) ?? 0));
  }

  /** With its newest attempt as later runs have amended it. */
  of({ key }: Pick<StepIdentity, 'key'>): StepAttempts {
    const own = this.steps.get(key) ?? NO_ATTEMPTS;
    const { amended } = own;
    if (!amended || (own.last && own.last.claim !== amended.claim && own.last.launchedAt > amended.at))
      return own;
    const former = amended.formerKey ? this.steps.get(amended.formerKey) : undefined;
    const last = [former?.last, own.last].find((one) => one?.claim === amended.claim);
    if (!last) return own;
    return { ...own, count: own.count + (former?.count ?? 0), last: withAmendment(last, amended) };
  }

  /** The attempt that an occupant stands for, unless its step has run again since. */
  attemptOf({ key, claim }: Occupant): NewestAttempt | undefined {
    const last = key && this.of({ key }).last;
    return last?.claim === claim ? last : undefined;
  }
}

/** A path of a run's records, as all runs of the campaign can compare it. */
export function placeOf(run: Pick<RunSummary, 'cwd' | 'firstCwd'> | undefined, path: string): string {
  return path.startsWith('/') ? path : `${run?.firstCwd ?? run?.cwd ?? ''}/${path}`;
}

function withAmendment(
  attempt: NewestAttempt,
  { name, fingerprint, inputs, outputs }: Amendment,
): NewestAttempt {
  const amended = { ...attempt, name, fingerprint, inputs, outputs };
  const [from, to] = [attempt.outputs?.streams?.[0], outputs?.streams?.[0]];
  const pattern = attempt.outputPattern ?? attempt.output;
  if (!from || !to || from === to || !pattern?.endsWith(from)) return amended;
  const outputPattern = pattern.slice(0, -from.length) + to;
  const [output] = new OutputPattern(outputPattern).paths(1, [attempt.nodes]);
  return { ...amended, output, outputPattern };
}

function combined(a: StepAttempts, b: StepAttempts): StepAttempts {
  return {
    count: a.count + b.count,
    last: a.last && b.last ? newer(a.last, b.last) : (a.last ?? b.last),
    dropped: later(a.dropped, b.dropped),
    reset: later(a.reset, b.reset),
    damaged: later(a.damaged, b.damaged),
    amended: later(a.amended, b.amended),
  };
}

function later<T extends { at: number }>(a?: T, b?: T): T | undefined {
  return a && b && b.at > a.at ? b : (a ?? b);
}

function newer(a: NewestAttempt, b: NewestAttempt): NewestAttempt {
  if (isCopyOf(b, a)) return completed(a, b);
  if (isCopyOf(a, b)) return completed(b, a);
  const [first, second] = b.launchedAt >= a.launchedAt ? [a, b] : [b, a];
  const endOf = ({ end, lag = 0 }: NewestAttempt) => end && end + lag;
  // Two versions of a step ran at once, and the one that ended last has left its files.
  const hasOutlasted =
    first.fingerprint !== second.fingerprint && (endOf(first) ?? 0) > (endOf(second) ?? Infinity);
  return hasOutlasted ? first : second;
}

/** A copy with no claim does not say which attempt its run found done. */
function isCopyOf(copy: NewestAttempt, attempt: NewestAttempt): boolean {
  if (!copy.isSecondHand || attempt.outcome?.state !== 'succeeded') return false;
  if (copy.claim) return copy.claim === attempt.claim;
  return copy.fingerprint === attempt.fingerprint && copy.launchedAt >= attempt.launchedAt;
}

/** The run that found it done has noted what it followed, which the attempt's own record may lack. */
function completed(attempt: NewestAttempt, { follows }: NewestAttempt): NewestAttempt {
  return attempt.follows === null && follows !== null ? { ...attempt, follows } : attempt;
}
