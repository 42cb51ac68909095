import type { ExitReason } from '../blame.ts';
import { OUT_OF_MEMORY } from '../srun/message-reader.ts';

/** What is known of a worker that ended while it had tasks. */
export interface WorkerFailure {
  host: string;
  wasReady: boolean;
  isAlone: boolean;
  isOutOfMemory: boolean;
  complaint?: string;
}

/** How those tasks end, from how the worker's own step did. */
export function failureOfWorker(exit: ExitReason, failure: WorkerFailure): ExitReason {
  const { code, cause } = exit;
  const { host, wasReady, isAlone, isOutOfMemory, complaint } = failure;
  const interrupted = (reason: string): ExitReason => ({
    code,
    cause: { kind: 'interrupted', reason },
    suspectsNode: true,
  });
  if (cause.kind === 'node-failure') return interrupted(cause.reason);
  if (cause.kind !== 'exited' && cause.kind !== 'scancel') return exit;
  if (!wasReady && cause.kind === 'exited' && cause.signal === undefined) {
    const reason = `its worker on ${host} did not start: ${complaint ?? `it exited with code ${code}`}`;
    return { code, cause: { kind: 'not-executed', reason }, suspectsNode: true };
  }
  if (isAlone && isOutOfMemory) return OUT_OF_MEMORY;
  const how = isOutOfMemory
    ? 'ran out of memory'
    : `was ${cause.kind === 'scancel' ? 'cancelled' : 'killed'}`;
  return interrupted(`its worker on ${host} ${how}${isAlone ? ', though nothing else ran in it' : ''}`);
}
