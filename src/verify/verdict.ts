import { EXIT } from '../base/errors.ts';
import { maxOf, minOf, sum, unique } from '../base/lists.ts';
import { claimInStepName } from '../base/step-names.ts';
import { driversIn } from '../drivers/inner-runs.ts';
import { isPacked } from '../placement/packed.ts';
import type { RunRecord } from '../record/read.ts';
import type { AccountedJob } from '../slurm/sacct/jobs.ts';
import { sacctCommand } from '../slurm/sacct/query.ts';
import type { Row } from '../slurm/sacct/row.ts';
import { causeOfTurns, isMpiDaemon, mpirunCause, type Shim } from './causes.ts';
import { delayFindings } from './delays.ts';
import { condensed, type Finding } from './findings.ts';
import { type Idle, idleOf } from './idle.ts';
import type { Interval } from './overlap.ts';
import { hasRankEvidence, rankFindings } from './ranks.ts';
import { isProbe, isWorkerOf, Rows } from './rows.ts';
import { sharingFindings } from './sharing.ts';
import { accountedSpan, intervalOf, type Span, type Started, startedSpans } from './spans.ts';
import { packedTiming, type Timing, timingOf } from './timing.ts';
import { type Turns, turnsOf } from './together.ts';
import { workerFindings, workersOf } from './workers.ts';

/** All that is known of one job. */
export interface Evidence {
  job: AccountedJob;
  runs?: { record: RunRecord; runningAt?: number }[];
  /** Only the steps of `runs` are judged. The job's others may still explain their delays. */
  onlyRuns?: boolean;
  /** The shims that are known to have been on in the job, beside those that `runs` show. */
  shims?: readonly Shim[];
  /** Why sacct's records are missing. */
  fault?: string;
}

export interface JobVerdict extends Timing {
  id: string;
  idle: Idle;
  findings: Finding[];
  /** Null where there is no plan or no evidence. */
  planHeld: boolean | null;
  /** Why a plan is neither confirmed nor refuted. */
  planDoubt?: 'no-evidence' | 'too-short';
  /** How many ranks reported, and how many of them a whole GPU that could be identified. Only a variable keeps `unseen` of those to it. */
  witnesses: { ranks: number; withGpus: number; unseen: number };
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

function judgeJob({ job, runs = [], onlyRuns, shims = [], fault }: Evidence): JobVerdict {
  const rows = new Rows(job.steps);
  const records = runs.map(({ record }) => record);
  const drivers = driversIn(records);
  const started = runs
    .flatMap(({ record, runningAt }) => startedSpans(record, rows, runningAt))
    .filter(({ attempt }) => !drivers.has(attempt.claim));
  const workers = records.flatMap((record) => workersOf(record, rows));
  const ownRows = new Set(records.flatMap((run) => run.attempts.flatMap((one) => rows.of(one, run) ?? [])));
  // A line of a list makes a step for each of its mpiruns, all named after its claim.
  const claims = new Set(started.map(({ attempt }) => attempt.claim));
  const isOwn = (row: Row) => ownRows.has(row) || claims.has(claimInStepName(row.name ?? '') ?? '');
  const others = job.steps
    .filter((row) => !isOwn(row) && !isProbe(row) && !isWorkerOf(row, records))
    .map(accountedSpan);
  const judged = [...started, ...(onlyRuns ? [] : others)].sort(
    (a, b) => (a.start ?? 0) - (b.start ?? 0) || (a.attempt?.launchedAt ?? 0) - (b.attempt?.launchedAt ?? 0),
  );
  const timing = workers.length > 0 ? packedTiming(judged, workers, fault) : timingOf(judged, job, fault);
  // A packed step waits for no one but its worker.
  const launched = started.filter(({ attempt }) => !isPacked(attempt));
  const shimsOn = unique([...shims, ...shimsOf(records)]);
  const delays = delayFindings(launched, [...started, ...others], job.row, shimsOn);
  const turns = turnsOf(started);
  const isSerial = timing.verdict === 'serial' && !onlyRuns && others.length > 1;
  const findings = condensed([
    ...delays,
    ...(delays.some(({ breaksPlan }) => breaksPlan) ? [] : turns.findings),
    ...workers.flatMap(workerFindings),
    ...started.flatMap(rankFindings),
    ...sharingFindings(started),
    ...(isSerial ? [serialFinding(others, job, shimsOn)] : []),
  ]);
  const intervals = timing.steps.flatMap((span) => intervalOf(span) ?? []);
  // A run cannot know how long its job will last, and `verify` is to give the figure that the run gave.
  const wholeJob = runs.length === 0 && job.row && intervalOf(job.row);
  const window = hull([...(wholeJob ? [wholeJob] : []), hull(intervals)]);
  const witnesses = (which: (span: Started) => number) => sum(started, which);
  return {
    id: job.id,
    ...timing,
    idle:
      timing.verdict !== 'unknown' && job.row
        ? { ...idleOf(timing.steps, window, job.row.holding), isOfWholeJob: wholeJob ? true : undefined }
        : {},
    findings,
    ...planAnswer(started, findings, turns),
    witnesses: {
      ranks: witnesses(({ attempt }) => attempt.ranks.length),
      withGpus: witnesses(ranksWithWholeGpus),
      unseen: witnesses((span) =>
        span.attempt.hold === 'shared' && !span.attempt.usage?.maxGpuMiB ? ranksWithWholeGpus(span) : 0,
      ),
    },
  };
}

function planAnswer(
  started: Started[],
  findings: Finding[],
  turns: Turns,
): Pick<JobVerdict, 'planHeld' | 'planDoubt'> {
  if (findings.some(({ breaksPlan }) => breaksPlan)) return { planHeld: false };
  if (started.length === 0) return { planHeld: null };
  if (!started.every(hasRankEvidence)) return { planHeld: null, planDoubt: 'no-evidence' };
  return turns.areTooShort ? { planHeld: null, planDoubt: 'too-short' } : { planHeld: true };
}

/** A shim's lines are recorded as a series, with the launcher that they went to. */
function shimsOf(records: RunRecord[]): Shim[] {
  const lines = records.flatMap(({ series, attempts }) => (series === undefined ? [] : attempts));
  return lines.map(({ launcher }) => (launcher === 'srun' ? 'srun' : 'mpirun'));
}

function serialFinding(steps: Span[], job: AccountedJob, shims: readonly Shim[]): Finding {
  const inOrder = steps.toSorted((a, b) => (a.start ?? 0) - (b.start ?? 0));
  const lasting = inOrder.filter(({ start = 0, end = 0, running }) => running || end > start);
  const suspects = lasting.length > 1 ? lasting : inOrder;
  let cause = suspects.filter(isMpiDaemon).length > 1 ? mpirunCause(job.row, shims) : undefined;
  for (let i = 1; i < suspects.length && !cause; i++)
    cause = causeOfTurns(suspects[i - 1] as Span, suspects[i] as Span, job.row, shims);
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

function ranksWithWholeGpus({ attempt: { shares, ranks } }: Started): number {
  return shares.some(({ gpuMiB }) => gpuMiB !== undefined)
    ? 0
    : ranks.filter(({ gpus }) => gpus?.length).length;
}
