import { OutputPattern } from '../base/output-pattern.ts';
import type {
  Amendment,
  Asked,
  Fingerprint,
  Outcome,
  Start,
  StepIdentity,
  StepKey,
  Usage,
} from '../record/entries.ts';

/** What is kept of a step's newest attempt. */
export interface NewestAttempt
  extends Usage,
    Pick<Start, 'follows' | 'inputs' | 'outputs' | 'earlierSeconds'>,
    Pick<StepIdentity, 'name' | 'nameKey' | 'fingerprint' | 'untemplated' | 'resultPatterns'> {
  run: string;
  claim: string;
  /** By the campaign's clock, as are all times that order attempts. `start` and `end` are by the node's. */
  launchedAt: number;
  lag?: number;
  rerunIn?: string;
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
  outputPattern?: string;
  lastLines?: string[];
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

/** The attempts of any number of runs, by step. They can be added in any order. */
export class AttemptIndex {
  readonly steps = new Map<string, StepAttempts>();
  /** By `nameKey`, and by `placeOf` a path. */
  readonly places = new Map<string, Occupant>();
  /** When each place last changed while a step that names it ran. */
  readonly written = new Map<string, number>();

  static of(indexes: readonly AttemptIndex[]): AttemptIndex {
    const [only] = indexes;
    if (only && indexes.length === 1) return only;
    const merged = new AttemptIndex();
    for (const { steps, places, written } of indexes) {
      for (const [key, attempts] of steps) merged.add(key, attempts);
      for (const [place, occupant] of places) merged.occupy(place, occupant);
      for (const [place, at] of written) merged.noteWritten(place, at);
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
            damaged: later(known.damaged, more.damaged),
            amended: later(known.amended, more.amended),
          }
        : more,
    );
  }

  occupy(place: string, occupant: Occupant): void {
    if (occupant.at >= (this.places.get(place)?.at ?? 0)) this.places.set(place, occupant);
  }

  noteWritten(place: string, at: number): void {
    this.written.set(place, Math.max(at, this.written.get(place) ?? 0));
  }

  /** With its newest attempt as later runs have amended it. */
  of({ key }: Pick<StepIdentity, 'key'>): StepAttempts | undefined {
    const own = this.steps.get(key);
    const amended = own?.amended;
    if (
      !own ||
      !amended ||
      (own.last && own.last.claim !== amended.claim && own.last.launchedAt > amended.at)
    )
      return own;
    const former = amended.formerKey ? this.steps.get(amended.formerKey) : undefined;
    const last = [former?.last, own.last].find((one) => one?.claim === amended.claim);
    return last
      ? { ...own, count: own.count + (former?.count ?? 0), last: withAmendment(last, amended) }
      : own;
  }
}

/** A path of a run's records, as all runs of the campaign can compare it. */
export function placeOf({ firstCwd, cwd = '' }: { firstCwd?: string; cwd?: string }, path: string): string {
  return path.startsWith('/') ? path : `${firstCwd ?? cwd}/${path}`;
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
