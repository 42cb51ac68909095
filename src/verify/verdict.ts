import { EXIT } from '../base/errors.ts';
import { maxOf, minOf, sum } from '../base/lists.ts';
import { count } from '../base/words.ts';
import { isPacked } from '../placement/packed.ts';
import type { RunRecord } from '../record/read.ts';
import { sacctCommand } from '../slurm/sacct.ts';
import type { AccountedJob } from '../slurm/sacct-jobs.ts';
import { causeOfTurns } from './causes.ts';
import { delayFindings } from './delays.ts';
import { condensed, type Finding } from './findings.ts';
import { type Idle, idleOf } from './idle.ts';
import { type Concurrency, concurrencyInSeconds, concurrencyOf, type Interval, UNKNOWN } from './overlap.ts';
import { rankFindings } from './ranks.ts';
import { isProbe, isWorkerOf, Rows } from './rows.ts';
import { sharingFindings } from './sharing.ts';
import { accountedSpan, intervalOf, type Span, type Started, startedSpans } from './spans.ts';
import { describeWorkers, type Worker, workerFindings, workersOf } from './workers.ts';

/** All that is known of one job. */
export interface Evidence {
  job: AccountedJob;
  runs?: { record: RunRecord; runningAt?: number }[];
  /** Only the steps of `runs` are judged. The job's others may still explain their delays. */
  onlyRuns?: boolean;
  /** Why sacct's records are missing. */
  fault?: string;
}

export interface JobVerdict extends Concurrency {
  id: string;
  steps: Span[];
  /** Whose times the verdict rests on. */
  clock: 'sacct' | 'costep' | 'workers';
  /** Why the verdict is unknown, or why it rests on another clock than sacct's. */
  note?: string;
  /** The command that would settle it. */
  command?: string;
  idle: Idle;
  findings: Finding[];
  /** Null where there is no plan or no evidence. */
  planHeld: boolean | null;
  /** How many ranks reported, and how many of them a GPU that could be identified. */
  witnesses: { ranks: number; withGpus: number };
}

export interface RunVerdict {
  planHeld: boolean | null;
  hasPlan: boolean;
  findings: Finding[];
  jobs: JobVerdict[];
}

export function judge(evidence: readonly Evidence[]): RunVerdict {
  const jobs = evidence.map(judgeJob);
  const planned = jobs.filter((_, index) => evidence[index]?.runs?.length).map(({ planHeld }) => planHeld);
  const isOpen = planned.length === 0 || planned.includes(null);
  const planHeld = planned.includes(false) ? false : !isOpen || null;
  return { planHeld, hasPlan: planned.length > 0, findings: jobs.flatMap(({ findings }) => findings), jobs };
}

/** The exit code of `costep verify`. */
export function exitCodeFor({ planHeld, hasPlan, jobs }: RunVerdict, expect?: 'overlap' | 'serial'): number {
  const withSteps = jobs.filter(({ steps }) => steps.length > 0).map(({ verdict }) => verdict);
  const wanted = expect === 'overlap' ? ['overlapped'] : ['serial', 'single'];
  if (planHeld === false || (expect && withSteps.some((one) => one !== 'unknown' && !wanted.includes(one))))
    return EXIT.notHeld;
  const isOpen =
    withSteps.length === 0 || withSteps.includes('unknown') || (hasPlan && planHeld === null && !expect);
  return isOpen ? EXIT.cannotTell : 0;
}

function judgeJob({ job, runs = [], onlyRuns, fault }: Evidence): JobVerdict {
  const rows = new Rows(job.steps);
  const records = runs.map(({ record }) => record);
  const started = runs.flatMap(({ record, runningAt }) => startedSpans(record, rows, runningAt));
  const workers = records.flatMap((record) => workersOf(record, rows));
  const ownRows = new Set(records.flatMap((run) => run.attempts.flatMap((one) => rows.of(one, run) ?? [])));
  const others = job.steps
    .filter((row) => !ownRows.has(row) && !isProbe(row) && !isWorkerOf(row, records))
    .map(accountedSpan);
  const judged = [...started, ...(onlyRuns ? [] : others)].sort(
    (a, b) => (a.start ?? 0) - (b.start ?? 0) || (a.attempt?.launchedAt ?? 0) - (b.attempt?.launchedAt ?? 0),
  );
  const timing = workers.length > 0 ? packedTiming(judged, workers, fault) : timingOf(judged, job, fault);
  const findings = condensed([
    // A packed step waits for no one but its worker.
    ...delayFindings(
      started.filter(({ attempt }) => !isPacked(attempt)),
      [...started, ...others],
      job.row,
    ),
    ...workers.flatMap(workerFindings),
    ...started.flatMap(rankFindings),
    ...sharingFindings(started),
    ...(timing.verdict === 'serial' && !onlyRuns && others.length > 1 ? [serialFinding(others, job)] : []),
  ]);
  const hasEvidence =
    started.length > 0 && started.every(({ attempt, row }) => attempt.ranks.length > 0 || row);
  const intervals = timing.steps.flatMap((span) => intervalOf(span) ?? []);
  const window = (!onlyRuns && job.row && intervalOf(job.row)) || hull(intervals);
  const witnesses = (which: (span: Started) => number) => sum(started, which);
  return {
    id: job.id,
    ...timing,
    idle:
      timing.verdict !== 'unknown' && job.row
        ? idleOf(timing.steps, hull([window, hull(intervals)]), job.row.holding)
        : {},
    findings,
    planHeld: findings.some(({ breaksPlan }) => breaksPlan) ? false : hasEvidence || null,
    witnesses: {
      ranks: witnesses(({ attempt }) => attempt.ranks.length),
      withGpus: witnesses(({ attempt }) => attempt.ranks.filter(({ gpus }) => gpus?.length).length),
    },
  };
}

type Timing = Concurrency & Pick<JobVerdict, 'steps' | 'clock' | 'note' | 'command'>;

/** sacct has no row for a packed step, so the others are put on costep's clock too. */
function packedTiming(spans: Span[], workers: Worker[], fault?: string): Timing {
  const steps = spans.map((span) => (span.row ? { ...span, ...span.own } : span));
  const concurrency = concurrencyOf(steps.flatMap((span) => span.own ?? intervalOf(span) ?? []));
  return { ...concurrency, steps, clock: 'workers', note: describeWorkers(workers, fault) };
}

/** sacct decides, unless it has missed steps, or an overlap that was too short for it. */
function timingOf(steps: Span[], job: AccountedJob, fault?: string): Timing {
  const unknown = (note: string, command?: string): Timing => ({
    ...UNKNOWN,
    steps,
    clock: 'sacct',
    note,
    command,
  });
  const command = sacctCommand(job.hasCutIds ? 'JOB_ID' : job.id.replace(/_\[.*/, ''));
  if (job.hasCutIds) return unknown('the job IDs are cut too short to tell the steps apart', command);
  if (steps.length === 0)
    return unknown(
      fault ?? 'no job step is recorded; the job ran no srun, or sacct was given -X',
      fault ? undefined : command,
    );
  const intervals = steps.flatMap((span) => intervalOf(span) ?? []);
  if (intervals.length < steps.length)
    return unknown("the columns do not give each step's start and end", command);

  const misdated = "sacct dates the steps of mpirun from the job's start";
  // The job's first step cannot have begun after any other.
  if (steps.some(({ row, own }) => row?.hasJobsStart && !own && row !== job.steps[0]))
    return unknown(misdated);

  const accounted = concurrencyInSeconds(intervals);
  const byOwnClock = steps.map((span) => ({ ...span, ...span.own }));
  const own = concurrencyOf(byOwnClock.flatMap((span) => intervalOf(span) ?? []));
  const onOwnClock = (note: string): Timing => ({ ...own, steps: byOwnClock, clock: 'costep', note });
  const unrecorded = steps.filter(({ row }) => !row).length;
  if (unrecorded > 0) return onOwnClock(fault ?? `sacct has no record of ${count(unrecorded, 'step')}`);
  if (steps.some(({ row, own }) => row?.hasJobsStart && own)) return onOwnClock(misdated);
  const seesMore = accounted.verdict === 'unknown' || own.peakConcurrency > accounted.peakConcurrency;
  if (seesMore && steps.every((span) => span.own))
    return onOwnClock("sacct's whole seconds are too coarse for these steps");
  const note =
    accounted.verdict === 'unknown'
      ? 'the steps are shorter than the whole seconds that sacct counts in'
      : undefined;
  return { ...accounted, steps, clock: 'sacct', note };
}

function serialFinding(steps: Span[], job: AccountedJob): Finding {
  const inOrder = steps.toSorted((a, b) => (a.start ?? 0) - (b.start ?? 0));
  const lasting = inOrder.filter(({ start = 0, end = 0, running }) => running || end > start);
  const suspects = lasting.length > 1 ? lasting : inOrder;
  let cause: string | undefined;
  for (let i = 1; i < suspects.length && !cause; i++)
    cause = causeOfTurns(suspects[i - 1] as Span, suspects[i] as Span, job.row);
  cause ??=
    job.row?.holding.memoryMiB === undefined
      ? `To see what each held, run: ${sacctCommand(job.id)}`
      : 'None held so much that the next had to wait. Check that the script starts each srun with & and ends with wait.';
  const message = `the ${steps.length} steps of job ${job.id} ran one after the other. ${cause}`;
  return {
    code: 'serialised',
    message,
    steps: inOrder.slice(0, 100).map(({ name }) => name),
    breaksPlan: false,
  };
}

function hull(intervals: Interval[]): Interval {
  return { start: minOf(intervals, ({ start }) => start), end: maxOf(intervals, ({ end }) => end) };
}
