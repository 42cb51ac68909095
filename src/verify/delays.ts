import { lineage } from '../base/step-names.ts';
import { duration } from '../base/words.ts';
import type { Row } from '../slurm/sacct/row.ts';
import { causeOfTurns, type Shim } from './causes.ts';
import type { Finding } from './findings.ts';
import { intervalOf, type Span, type Started } from './spans.ts';

/** Launches take up to this long on a busy node, so shorter delays prove nothing. */
const HELD_UP_SECONDS = 1.5;
/** Where Slurm did not turn a step away and it was slow to follow, only a wait this long behind one other step shows that it had to. */
const UNSEEN_WAIT_SECONDS = 2.5;
const LATE_SECONDS = 5;
/** Steps that costep had room for within this time of each other were meant to start together. */
export const TOGETHER_SECONDS = 0.5;
/** Explaining a delay means looking at every other step, so only this many are explained. */
const MOST_EXPLAINED = 100;

/** Steps that began long after costep had room for them. `all` has the job's other steps too. */
export function delayFindings(
  started: readonly Started[],
  all: readonly Span[],
  job?: Row,
  shims?: readonly Shim[],
): Finding[] {
  return started
    .filter((span) => delayOf(span) > HELD_UP_SECONDS)
    .sort((a, b) => delayOf(b) - delayOf(a))
    .slice(0, MOST_EXPLAINED)
    .flatMap((span) => {
      const blocker = all.findLast((other) => other !== span && heldUp(other, span));
      return blocker ? [serialised(blocker, span, job, shims)] : late(span, started);
    });
}

export function serialised(blocker: Span, span: Started, job?: Row, shims?: readonly Shim[]): Finding {
  const cause = blocker.attempt
    ? 'A slow prolog, a wrapper round srun that takes a lock, or an option handed on to the launcher can do that.'
    : (causeOfTurns(blocker, span, job, shims) ??
      'Start that step with costep too, so that both are placed.');
  const message = `${span.name} was to run beside ${blocker.name}, but began only after that ended, ${duration(delayOf(span))} late. ${cause}`;
  return { code: 'serialised', message, steps: [blocker.name, span.name], breaksPlan: true };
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

function isCompanion({ attempt: other }: Span, { attempt }: Started): boolean {
  const run = attempt.claim.replace(/\d+$/, '');
  return Boolean(other?.claim.startsWith(run) && Math.abs(other.due - attempt.due) < TOGETHER_SECONDS);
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
