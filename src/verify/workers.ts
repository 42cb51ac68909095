import { groupBy, maxOf, minOf } from '../base/lists.ts';
import { count, duration } from '../base/words.ts';
import { isPacked } from '../placement/packed.ts';
import type { RecordedAttempt, RunRecord } from '../record/read.ts';
import type { Row } from '../slurm/sacct/row.ts';
import { breach, type Finding } from './findings.ts';
import type { Interval } from './overlap.ts';
import { isSameHost, type JobRows } from './rows.ts';

/** The Slurm step that some packed steps ran in. */
export interface WorkerStep {
  stepId: string;
  host: string;
  attempts: RecordedAttempt[];
  row?: Row;
}

/** sacct counts in whole seconds at either end. */
const ROUNDING_SECONDS = 2;

export function workersOf(run: RunRecord, rows: JobRows): WorkerStep[] {
  const packed = run.attempts.filter((attempt) => isPacked(attempt) && attempt.stepId !== undefined);
  return [...groupBy(packed, ({ stepId = '' }) => stepId)].map(([stepId, attempts]) => {
    const first = attempts[0] as RecordedAttempt;
    return { stepId, host: first.hosts, attempts, row: rows.ofWorker(first, run) };
  });
}

/** Where sacct contradicts what a worker told of its steps. Lengths are compared, so the clocks need not agree. */
export function workerFindings({ stepId, host, attempts, row }: WorkerStep): Finding[] {
  const found = (what: string) => {
    const steps = attempts.slice(0, 100).map(({ name }) => name);
    const worker = `the worker of ${count(attempts.length, 'packed step')}, step ${stepId}`;
    return [breach('wrong-worker', steps, `sacct has ${worker}, ${what}.`)];
  };
  if (row?.hosts && !isSameHost(row.hosts, host)) return found(`on ${row.hosts} instead of ${host}`);
  if (row?.start === undefined || row.end === undefined || row.running) return [];
  const ended = attempts.flatMap(({ ranks: [witness] }) => (witness?.end ? witness : []));
  const busy = maxOf(ended, ({ end = 0 }) => end) - minOf(ended, ({ start }) => start);
  if (busy <= row.end - row.start + ROUNDING_SECONDS) return [];
  return found(`running for ${duration(row.end - row.start)}, and those steps took ${duration(busy)}`);
}

/**
 * Gives the times that a worker took of a packed attempt, moved to costep's clock. A node's clock is set by the
 * report that reached costep soonest.
 */
export function workerClock({ attempts }: RunRecord): (attempt: RecordedAttempt) => Interval | undefined {
  const lags = new Map<string, number>();
  for (const attempt of attempts) {
    const { hosts, begunAt = Infinity, ranks } = attempt;
    if (isPacked(attempt) && ranks[0])
      lags.set(hosts, Math.min(lags.get(hosts) ?? Infinity, begunAt - ranks[0].start));
  }
  return ({ hosts, launchedAt, endedAt = Infinity, ranks: [witness] }) => {
    const lag = lags.get(hosts) ?? Infinity;
    if (witness?.end === undefined || lag === Infinity) return undefined;
    const within = (time: number) => Math.min(endedAt, Math.max(launchedAt, time + lag));
    return { start: within(witness.start), end: within(witness.end), running: false };
  };
}
