import { WORKER_NAME } from '../base/step-names.ts';

/** The launcher of packed steps, as the journal names it. */
export const PACKED = 'packed';

const WORKER_PREFIX = `${WORKER_NAME}~`;

export function isPacked({ launcher }: { launcher: string }): boolean {
  return launcher === PACKED;
}

/** The name of a run's workers in Slurm. */
export function workerName(runId: string): string {
  return `${WORKER_PREFIX}${runId}`;
}

export function isWorkerName(stepName: string): boolean {
  return stepName.startsWith(WORKER_PREFIX);
}
