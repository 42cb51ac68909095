import type { StepProcess } from './ports.ts';

/** When a step last showed progress, and where each of its processes stood then. */
export interface Baseline {
  at: number;
  processes: Map<string, StepProcess>;
}

/** A process that polls a lock, or wakes for a timer, stays under this part of a core. */
const IDLE_SHARE = 0.01;
const CLOCK_NOISE_SECONDS = 0.035;

/** Whether any process has computed since the baseline, or written, where that is the only sign of output. */
export function hasProgressed(
  baseline: Baseline,
  processes: StepProcess[],
  now: number,
  countsWrites: boolean,
): boolean {
  const noise = Math.max(CLOCK_NOISE_SECONDS, IDLE_SHARE * (now - baseline.at));
  return processes.some((process) => {
    const before = baseline.processes.get(keyOf(process));
    return (
      process.cpuSeconds - (before?.cpuSeconds ?? 0) > noise ||
      (countsWrites && process.written > (before?.written ?? 0))
    );
  });
}

export function baselineAt(at: number, processes: StepProcess[]): Baseline {
  return { at, processes: new Map(processes.map((process) => [keyOf(process), process])) };
}

function keyOf({ host, pid, startTick }: StepProcess): string {
  return `${host} ${pid} ${startTick}`;
}
