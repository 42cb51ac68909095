import { lineage } from '../base/step-names.ts';
import { duration } from '../base/words.ts';
import type { Row } from '../slurm/sacct-row.ts';
import { causeOfTurns } from './causes.ts';
import type { Finding } from './findings.ts';
import { intervalOf, type Span, type Started } from './spans.ts';

/** Launches take up to this long on a busy node, so shorter delays prove nothing. */
const HELD_UP_SECONDS = 1.5;
const LATE_SECONDS = 5;
/** Steps that costep had room for within this time of each other were meant to start together. */
const TOGETHER_SECONDS = 0.5;
/** Explaining a delay means looking at every other step, so only this many are explained. */
const MOST_EXPLAINED = 100;

/** Steps that began long after costep had room for them. `all` has the job's other steps too. */
export function delayFindings(started: readonly Started[], all: readonly Span[], job?: Row): Finding[] {
  const delayOf = ({ attempt, own }: Started) => Math.max(own.start, attempt.witnessedAt ?? 0) - attempt.due;
  const delayed = started.filter((span) => delayOf(span) > HELD_UP_SECONDS);
  return delayed
    .sort((a, b) => delayOf(b) - delayOf(a))
    .slice(0, MOST_EXPLAINED)
    .flatMap((span): Finding[] => {
      const { name, attempt } = span;
      const isCompanion = (other: Span) =>
        other.attempt?.claim.startsWith(attempt.claim.replace(/\d+$/, '')) &&
        Math.abs(other.attempt.due - attempt.due) < TOGETHER_SECONDS;
      // srun is never left to queue. Only a step that Slurm turned away, or mpirun's, can have waited for a stranger.
      const mayHaveQueued =
        attempt.launchedAt - attempt.due > 1 || !['srun', 'local'].includes(attempt.launcher);
      const blocker = all.findLast(
        (other) => other !== span && (mayHaveQueued || isCompanion(other)) && ranBefore(other, span),
      );
      if (blocker) {
        const cause = blocker.attempt
          ? 'A slow prolog, or an option handed on to the launcher, can do that.'
          : (causeOfTurns(blocker, span, job) ?? 'Start that step with costep too, so that both are placed.');
        const message = `${name} was to run beside ${blocker.name}, but began only after that ended, ${duration(delayOf(span))} late. ${cause}`;
        return [{ code: 'serialised', message, steps: [blocker.name, name], breaksPlan: true }];
      }
      if (delayOf(span) < LATE_SECONDS) return [];
      const message = `${name} began ${duration(delayOf(span))} after costep had room for it. A slow prolog, a busy controller or a slow file system can do that.`;
      // A site that is slow to start every step alike still runs them side by side.
      const breaksPlan = started.some(
        (other) => isCompanion(other) && delayOf(span) - delayOf(other) >= LATE_SECONDS,
      );
      return [{ code: 'late-start', message, steps: [name], breaksPlan }];
    });
}

/** Whether `other` ran for much of the time that `span` was held up, and ended before it began. */
function ranBefore(other: Span, { attempt, own }: Started): boolean {
  const interval = other.own ?? intervalOf(other);
  if (!interval || interval.running || lineage(attempt.claim).includes(other.attempt?.claim ?? ''))
    return false;
  // sacct rounds an end down.
  const end = other.own ? interval.end : interval.end + 0.999;
  return (
    interval.end <= own.start + 0.1 && end - Math.max(interval.start, attempt.due) >= HELD_UP_SECONDS * 0.6
  );
}
