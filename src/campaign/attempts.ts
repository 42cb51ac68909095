import type { Asked, Inputs, Outcome, RecordedStep, Usage } from '../record/entries.ts';

/** What is kept of a step's newest attempt. */
export interface NewestAttempt extends Inputs, Usage {
  run: string;
  claim: string;
  launchedAt: number;
  /** The step as it was then. */
  name: string;
  nameKey?: string;
  fingerprint: string;
  /** A hash of the attempts that it came after: "" for none, and absent where its record did not note them. */
  follows?: string;
  rerunIn?: string;
  continues?: true;
  /** Absent until it has ended, and for good if its run was killed. */
  outcome?: Outcome;
  /** Its run meant to start the step again. */
  retried?: true;
  /** Its own record is gone, and it is known only from a later run that found it done. */
  isSecondHand?: true;
  launcher: string;
  stepId?: string;
  nodes: string;
  ranks: number;
  cpus: number;
  gpus: number;
  mostRanksOnNode: number;
  asked?: Asked;
  start?: number;
  end?: number;
  /** Its output file, and with %t, %n or %N left in, the files of all its ranks. */
  output?: string;
  outputs?: string;
  lastLines?: string[];
  /** What the patterns that the step had then matched. */
  results?: Record<string, string>;
  resultPatterns?: Record<string, string>;
}

/** All that the runs have recorded of one step. */
export interface StepAttempts {
  /** How often it was started. */
  count: number;
  last?: NewestAttempt;
  /** The newest end that it met with no attempt under way: it was skipped, cancelled or given up. */
  dropped?: { run: string; at: number; fingerprint: string; outcome: Outcome };
  /** Attempts before this time do not count, because of `--rerun` in that job or a damaged record. */
  reset?: { at: number; job?: string; isForDamage?: true };
}

/** The step that last took a row's name, or emptied an output file. */
export interface Occupant {
  key: string;
  name: string;
  run: string;
  at: number;
}

/** The attempts of any number of runs, by step. They can be added in any order. */
export class AttemptIndex {
  readonly steps = new Map<string, StepAttempts>();
  /** By `nameKey`, by `outputPlace`, and by the output file alone. */
  readonly places = new Map<string, Occupant>();

  static of(indexes: readonly AttemptIndex[]): AttemptIndex {
    const [only] = indexes;
    if (only && indexes.length === 1) return only;
    const merged = new AttemptIndex();
    for (const { steps, places } of indexes) {
      for (const [key, attempts] of steps) merged.add(key, attempts);
      for (const [place, occupant] of places) merged.occupy(place, occupant);
    }
    return merged;
  }

  add(key: string, more: StepAttempts): void {
    const known = this.steps.get(key);
    this.steps.set(
      key,
      known
        ? {
            count: known.count + more.count,
            last: known.last && more.last ? newer(known.last, more.last) : (known.last ?? more.last),
            dropped: later(known.dropped, more.dropped),
            reset: later(known.reset, more.reset),
          }
        : more,
    );
  }

  occupy(place: string, occupant: Occupant): void {
    if (occupant.at >= (this.places.get(place)?.at ?? 0)) this.places.set(place, occupant);
  }

  of({ key }: Pick<RecordedStep, 'key'>): StepAttempts | undefined {
    return this.steps.get(key);
  }
}

/** Steps of different sources that write one file would each make the other run again, for ever. */
export function outputPlace(source: string, file: string): string {
  return `${source}\n${file}`;
}

function later<T extends { at: number }>(a?: T, b?: T): T | undefined {
  return a && b && b.at > a.at ? b : (a ?? b);
}

function newer(a: NewestAttempt, b: NewestAttempt): NewestAttempt {
  if (isCopyOf(b, a)) return completed(a, b);
  if (isCopyOf(a, b)) return completed(b, a);
  const [first, second] = b.launchedAt >= a.launchedAt ? [a, b] : [b, a];
  // Two versions of a step ran at once, and the one that ended last has left its files.
  const hasOutlasted =
    first.fingerprint !== second.fingerprint && (first.end ?? 0) > (second.end ?? Infinity);
  return hasOutlasted ? first : second;
}

/** A record with no `list` does not say which attempt it found done. */
function isCopyOf(copy: NewestAttempt, attempt: NewestAttempt): boolean {
  if (!copy.isSecondHand || attempt.outcome?.state !== 'succeeded') return false;
  if (copy.claim) return copy.claim === attempt.claim;
  return copy.fingerprint === attempt.fingerprint && copy.launchedAt >= attempt.launchedAt;
}

/** The run that found it done has noted what the attempt's own record may lack. */
function completed(attempt: NewestAttempt, { follows, variables, files }: NewestAttempt): NewestAttempt {
  const addsNothing = (attempt.follows !== undefined || follows === undefined) && !variables && !files;
  if (addsNothing) return attempt;
  return {
    ...attempt,
    follows: attempt.follows ?? follows,
    variables: attempt.variables ?? variables,
    files: files ? { ...attempt.files, ...files } : attempt.files,
  };
}
