import type { Outcome, StopCause } from '../../engine/causes.ts';
import { hasSavedWork } from '../../record/outcomes.ts';
import type { Tally } from '../../report/tally.ts';

type Leftovers = Pick<Tally, 'shortfalls' | 'unfinished'>;

export interface RequeueFacts {
  tally: Leftovers;
  /** The steps that succeeded while the run went on, in whichever job. */
  succeeded: number;
  stoppedBy?: StopCause;
  stopOn?: NodeJS.Signals;
  /** The job's, as Slurm has it now. */
  state: string;
  isPreempted?: boolean;
  /** Both count from when the run was stopped, or else from its end. */
  secondsRun: number;
  secondsLeft: number;
  requeuesLeft: number;
}

export type RequeueDecision =
  | { kind: 'requeue'; steps: number }
  /** It is requeued too, whatever its progress, and that does not count against `--max-requeues`. */
  | { kind: 'preempted'; steps: number }
  | { kind: 'no-need' }
  | { kind: 'not-running'; state: string }
  | { kind: 'not-for-time' }
  | { kind: 'too-early'; secondsLeft: number }
  | { kind: 'no-progress' }
  | { kind: 'used-up' };

/** What a stopped run needs after its grace: to close its record, write its page and ask Slurm. */
export const CLOSING_SECONDS = 15;
/** The time limit is near within this time of it, or in the last quarter of the time that the run had. */
const NEAR_SECONDS = 15 * 60;

/** Whether a run that has ended should requeue its job. */
export function decideRequeue(facts: RequeueFacts): RequeueDecision {
  const { tally, stoppedBy, state } = facts;
  const outcomes = outcomesOf(tally);
  const hasSaved = outcomes.some((outcome) => outcome && hasSavedWork(outcome));
  const lacksTime = outcomes.some((outcome) => outcome?.cause.kind === 'needs-time');
  const steps = outcomes.filter(isWorkLeft).length;
  if (steps === 0 || !(stoppedBy || hasSaved || lacksTime)) return { kind: 'no-need' };
  // scancel sends the same SIGTERM as --signal does, and a requeue would bring the job back.
  if (state !== 'RUNNING') return { kind: 'not-running', state };
  if (stoppedBy && !mayBeSlurms(stoppedBy, facts.stopOn)) return { kind: 'not-for-time' };
  if (facts.isPreempted || stoppedBy?.kind === 'preempted') return { kind: 'preempted', steps };
  if (!isTimeUp(facts, lacksTime)) return { kind: 'too-early', secondsLeft: facts.secondsLeft };
  if (facts.succeeded === 0 && !hasSaved) return { kind: 'no-progress' };
  return facts.requeuesLeft > 0 ? { kind: 'requeue', steps } : { kind: 'used-up' };
}

/** Whether no step is left that another job of the same array would start. */
export function isCampaignOver(tally: Leftovers, stoppedBy?: StopCause): boolean {
  const hasEnded = (outcome?: Outcome) => !isWorkLeft(outcome) && outcome?.state !== 'not-started';
  return stoppedBy?.kind === 'fail-fast' || outcomesOf(tally).every(hasEnded);
}

function outcomesOf({ unfinished, shortfalls }: Leftovers): (Outcome | undefined)[] {
  return [...unfinished].map((step) => shortfalls.get(step)?.outcome);
}

function mayBeSlurms(stop: StopCause, stopOn?: NodeJS.Signals): boolean {
  return (
    stop.kind === 'preempted' ||
    (stop.kind === 'signal' && (stop.signal !== 'SIGINT' || stop.signal === stopOn))
  );
}

/** A step's `--needs-time` says that the job is over, however long it could still run. */
function isTimeUp({ stoppedBy, secondsRun, secondsLeft }: RequeueFacts, lacksTime: boolean): boolean {
  const isOwnEnd = stoppedBy ? stoppedBy.kind === 'signal' && stoppedBy.isForTimeLimit : lacksTime;
  return isOwnEnd || secondsLeft <= Math.max(NEAR_SECONDS, secondsRun / 3);
}

/** A step that failed by itself is no reason for another job, though that job would try it again. */
function isWorkLeft(outcome?: Outcome): boolean {
  if (!outcome || outcome.cause.kind === 'scancel' || outcome.cause.kind === 'needs-time') return true;
  return outcome.state === 'stopped' && outcome.cause.kind !== 'cancelled';
}
