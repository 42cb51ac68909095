import type { StepProcess } from './ports.ts';

/** When a step last showed progress, and where each of its processes stood then. */
export interface Baseline {
  at: number;
  processes: Map<string, StepProcess>;
}

/** A process that polls a lock, or wakes for a timer, stays under this part of a core. */
const IDLE_SHARE = 0.01;
const CLOCK_NOISE_SECONDS = 0.035;

export function hasComputed(baseline: Baseline, processes: StepProcess[], now: number): boolean {
  const noise = Math.max(CLOCK_NOISE_SECONDS, IDLE_SHARE * (now - baseline.at));
  return processes.some(
    (one) => one.cpuSeconds - (baseline.processes.get(keyOf(one))?.cpuSeconds ?? 0) > noise,
  );
}

export function hasWritten(baseline: Baseline, processes: StepProcess[]): boolean {
  return processes.some((one) => one.written > (baseline.processes.get(keyOf(one))?.written ?? 0));
}

export function baselineAt(at: number, processes: StepProcess[]): Baseline {
  return { at, processes: new Map(processes.map((process) => [keyOf(process), process])) };
}

function keyOf({ host, pid, startTick }: StepProcess): string {
  return `${host} ${pid} ${startTick}`;
}
