import { EXIT } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import { type Attempt, isForClosedPipe } from './attempt.ts';
import type { Outcome, StopCause, StopReason } from './causes.ts';
import type { Ending } from './ports.ts';
import type { RunState } from './run-state.ts';

/** A program that exits this soon after a signal has probably only saved its work. */
const DOUBT_SECONDS = 120;
/** A signal this near the job's end is its warning, however long the program then takes. */
const LAST_SECONDS = 15 * 60;

type Seen = Pick<Attempt, 'step' | 'stopReason' | 'hasFailedFirst'>;

/** What an attempt that ended `at` has come to. One that Slurm ended with its job is unfinished, and has not failed. */
export function outcomeOf(attempt: Attempt, ending: Ending, at: number, run: RunState): Outcome {
  const { stoppedBy, settings } = run;
  const by = stoppedBy && hasEndedWithJob(attempt, ending, stoppedBy) && stoppedBy.kind;
  const stopReason = by && (attempt.stopReason ?? ({ kind: 'run-stopped', by, signal: 'SIGTERM' } as const));
  const seen = stopReason ? { step: attempt.step, stopReason, hasFailedFirst: false } : attempt;
  const wasSignalled = !by && !settings.trustsExits && isSoonAfterSignal(attempt, at, settings.jobEndsAt);
  const outcome = withSavedWork(plainOutcomeOf(seen, ending), ending, wasSignalled);
  // A cancellation that came too late for this attempt still forbids another.
  return attempt.isCancelled && outcome.state !== 'succeeded' ? stopped({ kind: 'cancelled' }) : outcome;
}

/** An attempt that was told to stop, and whose `--checkpoint` has changed, has saved its work, whatever its code. */
function withSavedWork(outcome: Outcome, { code, hasCheckpointed }: Ending, wasSignalled: boolean): Outcome {
  const saved = { state: 'stopped', code, cause: { kind: 'saved-work', code }, hasCheckpointed } as const;
  const { kind } = outcome.cause;
  if (kind === 'completed' && wasSignalled) return { ...saved, doubtful: true };
  if (!hasCheckpointed || outcome.state === 'succeeded') return outcome;
  const wasStopped = kind === 'run-stopped' || (kind === 'exited' && wasSignalled);
  return wasStopped && code !== 0 ? saved : { ...outcome, hasCheckpointed };
}

function isSoonAfterSignal({ signalledAt }: Attempt, now: number, jobEndsAt = Infinity): boolean {
  if (signalledAt === undefined) return false;
  return now - signalledAt <= DOUBT_SECONDS || jobEndsAt - signalledAt <= LAST_SECONDS;
}

/** An attempt succeeds only if it ran to its own end. A failed rank is blamed before costep's own reason to stop. */
function plainOutcomeOf(attempt: Seen, { code, cause }: Ending): Outcome {
  const { step, stopReason, hasFailedFirst } = attempt;
  if (cause.kind === 'output-lost' && !isForClosedPipe(stopReason))
    return { state: 'failed', code: EXIT.cannotWrite, cause };
  if (stopReason?.kind === 'served') return stopped(stopReason);
  const hasSaved = cause.kind === 'exited' && code === step.options['unfinished-code'];
  if (hasSaved) return { state: 'stopped', code, cause: { kind: 'saved-work', code } };
  if (stopReason && !(hasFailedFirst && cause.kind === 'exited')) return stopped(stopReason, code);
  if (cause.kind !== 'completed') return { state: 'failed', code: code || 1, cause };
  if (hasFailedFirst) return { state: 'failed', code: 1, cause: { kind: 'exited', code: 1 } };
  if (step.options.service) return { state: 'failed', code: 1, cause: { kind: 'service-exited' } };
  return { state: 'succeeded', code: 0, cause };
}

/**
 * Whether Slurm has ended the attempt together with its job. It signals the steps before costep or beside it, so
 * they may end before costep has stopped them. Under pre-emption none is known to have run to its own end.
 */
function hasEndedWithJob({ signalledAt }: Attempt, ending: Ending, stop: StopCause): boolean {
  const { code, cause, suspectsNode = false, hasCheckpointed = false } = ending;
  if (stop.kind === 'preempted') return true;
  if (stop.kind !== 'job-ended' && !(stop.kind === 'signal' && stop.signal === 'SIGTERM')) return false;
  // mpirun exits 1 when its ranks or its daemons are killed.
  const isFromOutside =
    code === signalCode('SIGTERM') || suspectsNode || signalledAt !== undefined || hasCheckpointed;
  return cause.kind === 'scancel' || (cause.kind === 'exited' && isFromOutside);
}

export function stopped(cause: StopReason, exitCode?: number): Outcome {
  switch (cause.kind) {
    case 'time-limit':
    case 'launch-timeout':
    case 'not-ready':
      return { state: 'timed-out', code: EXIT.timedOut, cause };
    case 'stalled':
      return { state: 'stalled', code: EXIT.timedOut, cause };
    case 'served':
      return { state: 'succeeded', code: 0, cause };
    case 'cancelled':
    case 'service-lost':
      return { state: 'stopped', code: signalCode('SIGTERM'), cause };
    case 'run-stopped':
      return { state: 'stopped', code: signalCode(cause.signal), cause: { ...cause, exitCode } };
  }
}

/** Whether `--retries` applies. */
export function isRetriable({ state, cause }: Outcome): boolean {
  const wasOnPurpose = cause.kind === 'scancel' && !cause.why;
  return state !== 'succeeded' && state !== 'stopped' && cause.kind !== 'refused' && !wasOnPurpose;
}
