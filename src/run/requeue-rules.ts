import { hasSavedWork } from '../campaign/standing.ts';
import type { Outcome, StopCause } from '../engine/causes.ts';
import type { Tally } from '../report/tally.ts';

export interface RequeueFacts {
  tally: Pick<Tally, 'succeeded' | 'doubtful' | 'shortfalls' | 'unfinished'>;
  stoppedBy?: StopCause;
  /** The job's, as Slurm has it now. */
  state: string;
  /** Both count from when the run was stopped, or else from its end. */
  secondsRun: number;
  secondsLeft: number;
  requeuesLeft: number;
}

export type RequeueDecision =
  | { kind: 'requeue'; steps: number }
  | { kind: 'no-need' }
  | { kind: 'not-running'; state: string }
  | { kind: 'not-for-time' }
  | { kind: 'too-early'; secondsLeft: number }
  | { kind: 'no-progress' }
  | { kind: 'used-up' };

/** The time limit is near within this time of it, or in the last quarter of the time that the run had. */
const NEAR_SECONDS = 15 * 60;

/** Whether a run that has ended should requeue its job. */
export function decideRequeue(facts: RequeueFacts): RequeueDecision {
  const { tally, stoppedBy, state, secondsRun, secondsLeft } = facts;
  const outcomes = [...tally.unfinished].map((step) => tally.shortfalls.get(step)?.outcome);
  const hasSaved = tally.doubtful.length > 0 || outcomes.some((outcome) => outcome && hasSavedWork(outcome));
  const steps = tally.doubtful.length + outcomes.filter(isWorkLeft).length;
  if (steps === 0 || !(stoppedBy || hasSaved)) return { kind: 'no-need' };
  // scancel sends the same SIGTERM as --signal does, and a requeue would bring the job back.
  if (state !== 'RUNNING') return { kind: 'not-running', state };
  if (stoppedBy && (stoppedBy.kind !== 'signal' || stoppedBy.signal === 'SIGINT'))
    return { kind: 'not-for-time' };
  const isOwnStop = stoppedBy?.isForTimeLimit;
  if (!isOwnStop && secondsLeft > Math.max(NEAR_SECONDS, secondsRun / 3))
    return { kind: 'too-early', secondsLeft };
  if (tally.succeeded === 0 && !hasSaved) return { kind: 'no-progress' };
  return facts.requeuesLeft > 0 ? { kind: 'requeue', steps } : { kind: 'used-up' };
}

/** A step that failed by itself is no reason for another job, though that job would try it again. */
function isWorkLeft(outcome?: Outcome): boolean {
  if (!outcome || outcome.cause.kind === 'scancel') return true;
  return outcome.state === 'stopped' && outcome.cause.kind !== 'cancelled';
}
