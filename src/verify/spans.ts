import { foldHosts } from '../base/hostlist.ts';
import { sum, unique } from '../base/lists.ts';
import { withoutClaim } from '../base/step-names.ts';
import type { State } from '../record/entries.ts';
import type { Attempt, RunRecord } from '../record/read.ts';
import type { Row } from '../slurm/sacct-row.ts';
import type { Interval } from './overlap.ts';

/** One step as it ran: what sacct and costep's record say of it, joined. */
export interface Span extends Row {
  name: string;
  /** From when it was asked for. sacct cannot see this. */
  waitSeconds?: number;
  attempt?: Attempt;
  /** By costep's own clock. */
  own?: Interval;
  /** Absent when sacct has no record of it. */
  row?: Row;
}

/** A step that costep started and heard from. */
export interface Started extends Span {
  attempt: Attempt;
  own: Interval;
}

const STATES: Partial<Record<State, string>> = {
  succeeded: 'COMPLETED',
  'timed-out': 'TIMEOUT',
  stalled: 'CANCELLED',
  stopped: 'CANCELLED',
};

export function accountedSpan(row: Row): Span {
  return { ...row, row, name: withoutClaim(row.name ?? '') || row.id };
}

/** The steps that a run started. `runningAt` is the time now, if the run is still going. */
export function startedSpans(
  run: RunRecord,
  rows: ReadonlyMap<string | undefined, Row>,
  runningAt?: number,
): Started[] {
  const readySince = new Map<number, number>();
  return run.attempts.flatMap((attempt) => {
    const { claim, begunAt, endedAt, outcome, shares } = attempt;
    const row = rows.get(claim);
    const since = readySince.get(attempt.step) ?? run.startedAt;
    readySince.set(attempt.step, endedAt ?? since);
    const start = begunAt ?? (row && attempt.launchedAt);
    if (start === undefined) return [];
    const running = !outcome && (row?.running ?? runningAt !== undefined);
    const own = { start, end: Math.max(start, endedAt ?? row?.end ?? runningAt ?? run.lastAt), running };
    const claimed = {
      cpus: sum(shares, ({ ranks }) => ranks) * attempt.cpusPerRank,
      gpus: sum(shares, ({ gpus }) => unique(gpus).length),
      nodes: shares.length,
    };
    const ownState = outcome ? (STATES[outcome.state] ?? 'FAILED') : running ? 'RUNNING' : 'UNKNOWN';
    const isCurrent = row !== undefined && !(row.running && outcome);
    return {
      ...(isCurrent ? { start: row.start, end: row.end, running, row } : own),
      id: row?.id ?? (run.job && attempt.stepId ? `${run.job.id}.${attempt.stepId}` : claim),
      name: attempt.name,
      state: (isCurrent && row.state) || ownState,
      exitCode: outcome?.code ?? row?.exitCode,
      hosts: foldHosts(shares.map(({ host }) => host)),
      ranks: sum(shares, ({ ranks }) => ranks),
      // sacct charges a shared step with all that it can see, and 20.11 miscounts any step's GPUs.
      holding: attempt.hold === 'none' ? { cpus: 0, gpus: 0 } : claimed,
      waitSeconds: attempt.waitedSeconds ?? start - since,
      attempt,
      own,
    };
  });
}

export function intervalOf({ start, end, running }: Row): Interval | undefined {
  const last = end ?? (running ? start : undefined);
  return start === undefined || last === undefined || last < start
    ? undefined
    : { start, end: last, running };
}

export function hasFailed({ state, exitCode, running }: Span): boolean {
  return !running && (Boolean(exitCode) || !/^(COMPLETED|UNKNOWN|)$/.test(state ?? ''));
}
