import { foldHosts } from '../base/hostlist.ts';
import { sum, unique } from '../base/lists.ts';
import { withoutClaim } from '../base/step-names.ts';
import type { State } from '../record/entries.ts';
import type { RecordedAttempt, RunRecord } from '../record/read.ts';
import type { Row } from '../slurm/sacct/row.ts';
import type { Holding } from '../slurm/tres.ts';
import type { Interval } from './overlap.ts';
import type { JobRows } from './rows.ts';
import { workerClock } from './workers.ts';

/** One step as it ran: what sacct and costep's record say of it, joined. */
export interface Span extends Row {
  name: string;
  /** From when the steps that it comes after had ended. sacct cannot see this. */
  waitSeconds?: number;
  attempt?: RecordedAttempt;
  /** By costep's own clock, or for a packed step by its worker's. */
  own?: Interval;
  /** Absent when sacct has no record of it. */
  row?: Row;
}

/** A step that costep started and heard from. */
export interface Started extends Span {
  attempt: RecordedAttempt;
  own: Interval;
  ranks: number;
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
export function startedSpans(run: RunRecord, rows: JobRows, runningAt?: number): Started[] {
  const readySince = new Map<number, number>();
  const byWorker = workerClock(run);
  // An attempt that was cut short and queued again has no recorded end, but sacct has one.
  const interrupted = run.interrupted.filter((attempt) => rows.of(attempt, run)?.end);
  return [...interrupted, ...run.attempts].flatMap((attempt) => {
    const row = rows.of(attempt, run);
    const since = readySince.get(attempt.step) ?? run.startedAt;
    readySince.set(attempt.step, attempt.endedAt ?? since);
    const own = byWorker(attempt) ?? ownInterval(attempt, row, run, runningAt);
    return own ? startedSpan(attempt, row, run, own, attempt.waitedSeconds ?? own.start - since) : [];
  });
}

function ownInterval(
  { begunAt, launchedAt, endedAt, outcome }: RecordedAttempt,
  row: Row | undefined,
  run: RunRecord,
  runningAt?: number,
): Interval | undefined {
  const start = begunAt ?? (row && launchedAt);
  if (start === undefined) return undefined;
  const running = !outcome && (row?.running ?? runningAt !== undefined);
  return { start, end: Math.max(start, endedAt ?? row?.end ?? runningAt ?? run.lastAt), running };
}

function startedSpan(
  attempt: RecordedAttempt,
  row: Row | undefined,
  { job, series }: RunRecord,
  own: Interval,
  waitSeconds: number,
): Started {
  const { claim, outcome, shares, stepId } = attempt;
  // sacct may not have heard of the end yet.
  const current = row?.running && outcome ? undefined : row;
  const ranks = sum(shares, (share) => share.ranks);
  // sacct takes the signal that ends a service for a failure.
  const hasWrongState = row?.isCutAtResize || outcome?.cause?.kind === 'served';
  return {
    id: row?.id ?? (job && stepId ? `${job.id}.${stepId}` : claim),
    name: attempt.name,
    start: (current ?? own).start,
    end: (current ?? own).end,
    running: Boolean(own.running),
    state: (!hasWrongState && current?.state) || ownState(attempt, own),
    exitCode: outcome?.code ?? row?.exitCode,
    hosts: shares.length === 1 ? shares[0]?.host : foldHosts(shares.map(({ host }) => host)),
    ranks,
    holding: claimedBy(attempt, ranks, series === undefined ? undefined : row),
    waitSeconds,
    attempt,
    own,
    row: current,
  };
}

function ownState({ outcome }: RecordedAttempt, { running }: Interval): string {
  // sacct too calls every exit code but 0 a failure.
  if (outcome?.cause?.kind === 'saved-work') return outcome.code === 0 ? 'COMPLETED' : 'FAILED';
  if (outcome) return STATES[outcome.state] ?? 'FAILED';
  return running ? 'RUNNING' : 'UNKNOWN';
}

/**
 * sacct charges a shared step with all that it can see, and 20.11 miscounts any step's GPUs. An srun line may hold
 * more CPUs than its ranks ask for, which its `lineRow` shows.
 */
function claimedBy({ hold, shares, cpusPerRank }: RecordedAttempt, ranks: number, lineRow?: Row): Holding {
  if (hold === 'none') return { cpus: 0, gpus: 0 };
  const gpus = sum(shares, (share) => unique(share.gpus).length);
  const cores = sum(shares, (share) => share.cores.length);
  const accounted = (hold === 'exclusive' && lineRow?.holding.cpus) || 0;
  return { cpus: Math.max(ranks * cpusPerRank, cores, accounted), gpus, nodes: shares.length };
}

export function intervalOf({ start, end, running }: Row): Interval | undefined {
  const last = end ?? (running ? start : undefined);
  return start === undefined || last === undefined || last < start
    ? undefined
    : { start, end: last, running };
}

/** Leaves out the steps that lack a start or an end. */
export function intervalsOf(steps: readonly Row[]): Interval[] {
  return steps.flatMap((step) => intervalOf(step) ?? []);
}

export function endedBadly({ state, exitCode, running }: Span): boolean {
  return !running && (Boolean(exitCode) || !/^(COMPLETED|RESIZING|UNKNOWN|)$/.test(state ?? ''));
}
