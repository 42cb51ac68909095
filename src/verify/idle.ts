import { sum } from '../base/lists.ts';
import { loadOf } from '../base/load.ts';
import type { Holding } from '../slurm/tres.ts';
import type { Interval } from './overlap.ts';
import { intervalOf, type Span } from './spans.ts';

/** The part of the job's CPU and GPU time that no step held, from 0 to 1. */
export interface Idle {
  cpu?: number;
  gpu?: number;
  /** Otherwise it covers the time from the first step's start to the last one's end. */
  isOfWholeJob?: true;
}

export function idleOf(spans: readonly Span[], window: Interval, job: Holding): Idle {
  const idle = (resource: 'cpus' | 'gpus') => {
    const total = job[resource];
    if (!total || window.end <= window.start || spans.some(({ holding }) => holding[resource] === undefined))
      return undefined;
    const held = spans.flatMap((span) => {
      const [interval, amount = 0] = [intervalOf(span), span.holding[resource]];
      return interval
        ? { start: interval.start, end: interval.running ? window.end : interval.end, amount }
        : [];
    });
    // Steps that share their resources cannot use more than there is.
    const used = sum(loadOf(held), ({ start, end, amount }) => Math.min(amount, total) * (end - start));
    return Math.round(1000 * (1 - used / (total * (window.end - window.start)))) / 1000;
  };
  return { cpu: idle('cpus'), gpu: idle('gpus') };
}
