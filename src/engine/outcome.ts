import { EXIT } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import { type Attempt, isForClosedPipe } from './attempt.ts';
import type { Outcome, StopCause, StopReason } from './causes.ts';
import type { Ending } from './ports.ts';

/** A program that exits this soon after a signal has probably only saved its work. */
const DOUBT_SECONDS = 120;
/** A signal this near the job's end is its warning, however long the program then takes. */
const LAST_SECONDS = 15 * 60;

type Seen = Pick<Attempt, 'step' | 'stopReason' | 'hasFailedFirst' | 'signalledAt'>;

/** An attempt that was told to stop, and whose `--checkpoint` has changed, has saved its work, whatever its code. */
export function outcomeOf(attempt: Seen, ending: Ending, now: number, jobEndsAt = Infinity): Outcome {
  const outcome = plainOutcomeOf(attempt, ending);
  const { code, hasCheckpointed } = ending;
  const wasSignalled = isSoonAfterSignal(attempt, now, jobEndsAt);
  const saved = { state: 'stopped', code, cause: { kind: 'saved-work', code }, hasCheckpointed } as const;
  const { kind } = outcome.cause;
  if (kind === 'completed' && wasSignalled) return { ...saved, doubtful: true };
  if (!hasCheckpointed || outcome.state === 'succeeded') return outcome;
  const wasStopped = kind === 'run-stopped' || (kind === 'exited' && wasSignalled);
  return wasStopped && code !== 0 ? saved : { ...outcome, hasCheckpointed };
}

function isSoonAfterSignal({ signalledAt }: Seen, now: number, jobEndsAt: number): boolean {
  return (
    signalledAt !== undefined &&
    (now - signalledAt <= DOUBT_SECONDS || jobEndsAt - signalledAt <= LAST_SECONDS)
  );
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
export function hasEndedWithJob({ signalledAt }: Seen, ending: Ending, stop: StopCause): boolean {
  const { code, cause, suspectsNode = false } = ending;
  if (stop.kind === 'preempted') return true;
  if (stop.kind !== 'job-ended' && !(stop.kind === 'signal' && stop.signal === 'SIGTERM')) return false;
  // mpirun exits 1 when its ranks or its daemons are killed.
  const isFromOutside =
    code === signalCode('SIGTERM') ||
    suspectsNode ||
    signalledAt !== undefined ||
    Boolean(ending.hasCheckpointed);
  return cause.kind === 'scancel' || (cause.kind === 'exited' && isFromOutside);
}

/** Such a step is unfinished, and has not failed. */
export function outcomeWithJob(attempt: Seen, ending: Ending, now: number, by: StopCause['kind']): Outcome {
  const stopReason = attempt.stopReason ?? { kind: 'run-stopped', by, signal: 'SIGTERM' };
  return outcomeOf({ step: attempt.step, stopReason, hasFailedFirst: false }, ending, now);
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
