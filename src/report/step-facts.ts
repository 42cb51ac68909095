// What `report`, `status` and `show` all say of a step's result: its state in words, its times and its error.
import { errorLineOf } from '../base/error-line.ts';
import type { maxOf } from '../base/lists.ts';
import { count, listed, number } from '../base/words.ts';
import { hasGoneWrong, type StepResult } from '../campaign/results.ts';

/** A step's CPU time includes its start-up, which comes before its clock starts and would swamp a shorter step. */
export const LEAST_MEASURED_SECONDS = 1;

export const STATE_WORDS: Record<StepResult['state'], string> = {
  succeeded: 'succeeded',
  failed: 'failed',
  'timed-out': 'timed out',
  stalled: 'stalled',
  stopped: 'stopped',
  skipped: 'skipped',
  'not-started': 'not started',
  running: 'running',
  waiting: 'waiting',
};

/** "24 steps: 22 succeeded, 1 failed and 1 skipped." */
export function summaryOf(results: readonly StepResult[]): string {
  const counts = new Map([...Object.values(STATE_WORDS), 'cancelled'].map((word) => [word, 0]));
  for (const word of results.map(stateWordOf)) counts.set(word, (counts.get(word) ?? 0) + 1);
  return describeCounts(results.length, counts);
}

/** `counts` says how many steps each phrase holds for. */
export function describeCounts(total: number, counts: Iterable<readonly [string, number]>): string {
  const parts = [...counts].flatMap(([words, n]) => (n > 0 ? [`${number(n)} ${words}`] : []));
  return `${count(total, 'step')}${parts.length > 0 ? ': ' : ''}${listed(parts, Infinity)}.`;
}

export function stateWordOf({ state, outcome }: Pick<StepResult, 'state' | 'outcome'>): string {
  return outcome?.cause?.kind === 'cancelled' ? 'cancelled' : (STATE_WORDS[state] ?? state);
}

/** The step's time, with that of the earlier attempts whose saved work it continued. */
export function secondsOf(result: StepResult): number | undefined {
  const own = lastSecondsOf(result);
  return result.caseSeconds ?? (own === undefined ? undefined : own + (result.last?.earlierSeconds ?? 0));
}

export function heldCpuSecondsOf(result: StepResult): number {
  return (result.last?.cpus ?? 0) * (secondsOf(result) ?? 0);
}

/** What a step used is known of its last attempt only. */
export function lastSecondsOf({ last }: StepResult): number | undefined {
  return last?.start === undefined || last.end === undefined ? undefined : Math.max(0, last.end - last.start);
}

/** The least or the greatest figure of the steps' last attempts, if any has one. */
export function extremeOf(
  pick: typeof maxOf,
  steps: StepResult[],
  field: 'start' | 'end' | 'maxRssMiB' | 'maxGpuMiB',
): number | undefined {
  const known = steps.flatMap(({ last }) => last?.[field] ?? []);
  return known.length > 0 ? pick(known, Number) : undefined;
}

/** The part of its CPUs' time that the step used. */
export function efficiencyOf(result: StepResult): number | undefined {
  const { cpuSeconds, cpus = 0 } = result.last ?? {};
  const seconds = lastSecondsOf(result) ?? 0;
  if (cpuSeconds === undefined || cpus === 0 || seconds < LEAST_MEASURED_SECONDS) return undefined;
  return cpuSeconds / (cpus * seconds);
}

export function errorOf(result: StepResult): string | undefined {
  return hasGoneWrong(result) ? errorLineOf(result.last?.lastLines ?? []) : undefined;
}

export function whyNotDone({ outcome }: StepResult): string | undefined {
  if (outcome?.cause?.kind === 'unrecorded') return 'its run ended without recording what became of it';
  return (
    outcome?.detail?.split('\n')[0] ?? (outcome?.state === 'stopped' ? 'the run was stopped' : undefined)
  );
}
