import { maxOf, minOf, sum } from '../base/lists.ts';
import { loadOf } from '../base/load.ts';
import { toThousandths } from '../base/units.ts';
import type { Row } from '../slurm/sacct/row.ts';
import { intervalOf, intervalsOf, type Span } from './spans.ts';

/** The part of the job's CPU and GPU time that no step held, from 0 to 1. */
export interface Idle {
  cpu?: number;
  gpu?: number;
  /** Otherwise it covers the time from the first step's start to the last one's end. */
  isOfWholeJob?: true;
}

export function idleOf(spans: readonly Span[], job: Row, coversWholeJob: boolean): Idle {
  const isOfWholeJob = (coversWholeJob && intervalOf(job) !== undefined) || undefined;
  const covered = intervalsOf(isOfWholeJob ? [job, ...spans] : spans);
  const [from, to] = [minOf(covered, ({ start }) => start), maxOf(covered, ({ end }) => end)];
  const idle = (resource: 'cpus' | 'gpus') => {
    const total = job.holding[resource];
    if (!total || to <= from || spans.some(({ holding }) => holding[resource] === undefined))
      return undefined;
    const held = spans.flatMap((span) => {
      const [interval, amount = 0] = [intervalOf(span), span.holding[resource]];
      return interval ? { start: interval.start, end: interval.running ? to : interval.end, amount } : [];
    });
    // Steps that share their resources cannot use more than there is.
    const used = sum(loadOf(held), ({ start, end, amount }) => Math.min(amount, total) * (end - start));
    return toThousandths(1 - used / (total * (to - from)));
  };
  return { cpu: idle('cpus'), gpu: idle('gpus'), isOfWholeJob };
}
