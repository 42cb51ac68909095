import { lineage } from '../base/step-names.ts';
import { duration } from '../base/words.ts';
import { isPacked } from '../placement/packed.ts';
import type { Row } from '../slurm/sacct/row.ts';
import { causeOfTurns, type Shim } from './causes.ts';
import { breach, type Finding } from './findings.ts';
import { concurrencyOf } from './overlap.ts';
import { intervalOf, intervalsOf, type Span, type Started } from './spans.ts';

/** Launches take up to this long on a busy node, so shorter delays prove nothing. */
const HELD_UP_SECONDS = 1.5;
/** Where Slurm did not turn a step away and it was slow to follow, only a wait this long behind one other step shows that it had to. */
const UNSEEN_WAIT_SECONDS = 2.5;
const LATE_SECONDS = 5;
/** Steps that costep had room for within this time of each other were meant to start together. */
const TOGETHER_SECONDS = 0.5;
/** Two launches can be this far apart by chance, so shorter steps may miss each other with nothing amiss. */
const SHORTEST_TELLING_SECONDS = 1.5;
/** Explaining a delay means looking at every other step, so only this many are explained. */
const MOST_EXPLAINED = 100;

const START_WITH_COSTEP = 'Start that step with costep too, so that both are placed.';
const LAUNCHER_CAUSES =
  'A slow prolog, a wrapper round srun that takes a lock, or an option handed on to the launcher can do that.';

/**
 * Judges whether steps began when costep had room for them. `others` are the job's steps that costep did not start.
 * With `areTooShort`, steps that missed each other were too short to show whether anything kept them apart.
 */
export function judgeStarts(
  started: readonly Started[],
  others: readonly Span[],
  job: Row | undefined,
  shims: Shim[],
): { findings: Finding[]; areTooShort: boolean } {
  // A packed step waits for no one but its worker.
  const launched = started.filter(({ attempt }) => !isPacked(attempt));
  const all = [...started, ...others];
  const delays = launched
    .filter((span) => delayOf(span) > HELD_UP_SECONDS)
    .sort((a, b) => delayOf(b) - delayOf(a))
    .slice(0, MOST_EXPLAINED)
    .flatMap((span) => {
      const blocker = all.findLast((other) => other !== span && heldUp(other, span));
      if (!blocker) return late(span, launched);
      if (blocker.attempt) return serialised(blocker, span);
      return serialised(blocker, span, causeOfTurns(blocker, span, job, shims) ?? START_WITH_COSTEP);
    });
  if (delays.some(({ breaksPlan }) => breaksPlan) || haveAnyMet(started))
    return { findings: delays, areTooShort: false };

  // No launcher stands between costep and a local step.
  const inOrder = launched
    .filter(({ attempt }) => attempt.launcher !== 'local')
    .sort((a, b) => a.own.start - b.own.start);
  const turns = inOrder.slice(1).map((next, index) => ({ first: inOrder[index] as Started, next }));
  const needless = turns.filter(({ first, next }) => secondsAwaited(first, next) >= SHORTEST_TELLING_SECONDS);
  return {
    findings: [...delays, ...needless.map(({ first, next }) => serialised(first, next))],
    areTooShort: turns.some(
      ({ first, next }) => wereDueTogether(first, next) && next.attempt.due < first.own.end,
    ),
  };
}

function haveAnyMet(started: readonly Started[]): boolean {
  const rows = started.flatMap(({ row }) => (row && !row.hasJobsStart ? row : []));
  const clocks = [started.map(({ own }) => own), intervalsOf(rows)];
  return clocks.some((intervals) => concurrencyOf(intervals).peakConcurrency > 1);
}

function serialised(blocker: Span, span: Started, cause = LAUNCHER_CAUSES): Finding {
  const message = `${span.name} was to run beside ${blocker.name}, but began only after that ended, ${duration(delayOf(span))} late. ${cause}`;
  return breach('serialised', [blocker.name, span.name], message);
}

function late(span: Started, started: readonly Started[]): Finding[] {
  if (delayOf(span) < LATE_SECONDS) return [];
  const message = `${span.name} began ${duration(delayOf(span))} after costep had room for it. A slow prolog, a busy controller or a slow file system can do that.`;
  // A site that is slow to start every step alike still runs them side by side.
  const breaksPlan = started.some(
    (other) => isCompanion(other, span) && delayOf(span) - delayOf(other) >= LATE_SECONDS,
  );
  return [{ code: 'late-start', message, steps: [span.name], breaksPlan }];
}

function delayOf({ attempt, own }: Started): number {
  return Math.max(own.start, attempt.witnessedAt ?? 0) - attempt.due;
}

/** How long `first` ran while costep had room for `next` too. */
function secondsAwaited(first: Started, next: Started): number {
  return first.own.end - Math.max(first.own.start, next.attempt.due);
}

function wereDueTogether({ attempt: other }: Span, { attempt }: Started): boolean {
  return other !== undefined && Math.abs(other.due - attempt.due) < TOGETHER_SECONDS;
}

/** Whether one run meant to start both at once. */
function isCompanion(other: Span, span: Started): boolean {
  const run = span.attempt.claim.replace(/\d+$/, '');
  return Boolean(other.attempt?.claim.startsWith(run)) && wereDueTogether(other, span);
}

/** Whether `span` had to wait for the end of `other`, and was not merely slow to start. */
function heldUp(other: Span, span: Started): boolean {
  const { attempt, own } = span;
  const interval = other.own ?? intervalOf(other);
  if (!interval || interval.running || interval.end > own.start + 0.1) return false;
  if (lineage(attempt.claim).includes(other.attempt?.claim ?? '')) return false;
  // sacct rounds an end down.
  const end = other.own ? interval.end : interval.end + 0.999;
  const secondsInTheWay = end - Math.max(interval.start, attempt.due);
  const wasTurnedAway = attempt.launchedAt - attempt.due > 1;
  if (wasTurnedAway) return secondsInTheWay >= HELD_UP_SECONDS * 0.6;
  const gap = own.start - end;
  const isPlannedBeside = isCompanion(other, span);
  if (isPlannedBeside && secondsInTheWay >= HELD_UP_SECONDS && gap < secondsInTheWay / 2) return true;
  // srun is never left to queue, so of the others only mpirun's steps can have waited for a stranger.
  const mayHaveWaited = isPlannedBeside || !['srun', 'local'].includes(attempt.launcher);
  return mayHaveWaited && secondsInTheWay >= UNSEEN_WAIT_SECONDS && gap < secondsInTheWay;
}
