import { firstIndex, maxOf, minOf } from '../base/lists.ts';
import { toThousandths } from '../base/units.ts';

export type Overlap = 'overlapped' | 'partial' | 'serial' | 'single' | 'unknown';

/** Half open. The `end` of a running step is the last moment at which it is known to have run. */
export interface Interval {
  start: number;
  end: number;
  running?: boolean;
}

export interface Concurrency {
  verdict: Overlap;
  peakConcurrency: number;
  /** How long all the steps ran at once. */
  commonSeconds: number;
}

export const UNKNOWN: Concurrency = { verdict: 'unknown', peakConcurrency: 0, commonSeconds: 0 };

export function concurrencyOf(intervals: readonly Interval[]): Concurrency {
  if (intervals.length === 0) return UNKNOWN;
  const peak = peakOf(intervals);
  const asOf = maxOf(intervals, ({ end }) => end);
  const common =
    minOf(intervals, ({ end, running }) => (running ? asOf : end)) - maxOf(intervals, ({ start }) => start);
  const commonSeconds = Math.max(0, toThousandths(common));
  return { verdict: overlapOf(intervals.length, peak), peakConcurrency: peak, commonSeconds };
}

/**
 * As `concurrencyOf`, for sacct's whole seconds. A step that starts and ends in one second may or may not
 * have met its neighbours, so steps that short are called serial only beside two that clearly were.
 */
export function concurrencyInSeconds(intervals: readonly Interval[]): Concurrency {
  const plain = concurrencyOf(intervals);
  if (plain.verdict !== 'serial' || intervals.filter(({ start, end }) => end - start >= 2).length >= 2)
    return plain;
  const widened = intervals.map((one) =>
    one.start === one.end ? { ...one, start: one.start - 0.25, end: one.end + 0.25 } : one,
  );
  return peakOf(widened) > 1 ? { ...plain, verdict: 'unknown' } : plain;
}

function overlapOf(steps: number, peak: number): Overlap {
  if (steps === 1) return 'single';
  if (peak === steps) return 'overlapped';
  return peak > 1 ? 'partial' : 'serial';
}

/** At one moment, ends come first, then steps of no length, each by itself, and then starts. */
function peakOf(intervals: readonly Interval[]): number {
  // Typed arrays, since a run may have 100,000 steps.
  const sorted = (key: 'start' | 'end', counts: (one: Interval) => boolean) =>
    Float64Array.from(intervals.filter(counts), (one) => one[key]).sort();
  const isInstant = ({ start, end, running }: Interval) => start === end && !running;
  const starts = sorted('start', (one) => !isInstant(one));
  const ends = sorted('end', (one) => !isInstant(one) && !one.running);
  const endedBy = (time: number) => firstIndex(ends, (end) => end > time);
  let peak = 0;
  for (const [before, time] of starts.entries()) peak = Math.max(peak, before + 1 - endedBy(time));
  for (const time of sorted('start', isInstant))
    peak = Math.max(peak, firstIndex(starts, (start) => start >= time) - endedBy(time) + 1);
  return peak;
}
