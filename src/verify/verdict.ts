import { EXIT } from '../base/errors.ts';
import { sum } from '../base/lists.ts';
import { claimInStepName } from '../base/step-names.ts';
import { driversIn } from '../drivers/inner-runs.ts';
import type { RunRecord } from '../record/read.ts';
import type { AccountedJob } from '../slurm/sacct/jobs.ts';
import { sacctCommand } from '../slurm/sacct/query.ts';
import type { Row } from '../slurm/sacct/row.ts';
import { causeOfTurns, isMpiDaemon, mpirunCause, type Shim } from './causes.ts';
import { judgeStarts } from './delays.ts';
import { condensed, type Finding } from './findings.ts';
import { type Idle, idleOf } from './idle.ts';
import { hasRankEvidence, rankFindings } from './ranks.ts';
import { isProbe, isWorkerOf, JobRows } from './rows.ts';
import { sharingFindings } from './sharing.ts';
import { accountedSpan, type Span, type Started, startedSpans } from './spans.ts';
import { packedTiming, type Timing, timingOf } from './timing.ts';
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

interface PlanAnswer {
  /** Null where there is no plan or no evidence. */
  planHeld: boolean | null;
  /** Why a plan is neither confirmed nor refuted. */
  planDoubt?: 'no-evidence' | 'too-short';
}

export interface JobVerdict extends Timing, PlanAnswer {
  id: string;
  idle: Idle;
  findings: Finding[];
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
  const rows = new JobRows(job.steps);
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
  const shimsOn = [...shims, ...shimsOf(records)];
  const starts = judgeStarts(started, others, job.row, shimsOn);
  const isSerial = timing.verdict === 'serial' && !onlyRuns && others.length > 1;
  const findings = condensed([
    ...starts.findings,
    ...workers.flatMap(workerFindings),
    ...started.flatMap(rankFindings),
    ...sharingFindings(started),
    ...(isSerial ? [serialFinding(others, job, shimsOn)] : []),
  ]);
  const unseen = started.filter(({ attempt }) => attempt.hold === 'shared' && !attempt.usage?.maxGpuMiB);
  return {
    id: job.id,
    ...timing,
    // A run cannot know how long its job will last, and `verify` is to give the figure that the run gave.
    idle: timing.verdict !== 'unknown' && job.row ? idleOf(timing.steps, job.row, runs.length === 0) : {},
    findings,
    ...planAnswer(started, findings, starts.areTooShort),
    witnesses: {
      ranks: sum(started, ({ attempt }) => attempt.ranks.length),
      withGpus: sum(started, ranksWithWholeGpus),
      unseen: sum(unseen, ranksWithWholeGpus),
    },
  };
}

function planAnswer(started: Started[], findings: Finding[], areTooShort: boolean): PlanAnswer {
  if (findings.some(({ breaksPlan }) => breaksPlan)) return { planHeld: false };
  if (started.length === 0) return { planHeld: null };
  if (!started.every(hasRankEvidence)) return { planHeld: null, planDoubt: 'no-evidence' };
  return areTooShort ? { planHeld: null, planDoubt: 'too-short' } : { planHeld: true };
}

/** A shim's lines are recorded as a series, with the launcher that they went to. */
function shimsOf(records: RunRecord[]): Shim[] {
  const lines = records.flatMap(({ series, attempts }) => (series === undefined ? [] : attempts));
  return lines.map(({ launcher }) => (launcher === 'srun' ? 'srun' : 'mpirun'));
}

function serialFinding(steps: Span[], job: AccountedJob, shims: Shim[]): Finding {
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
  const names = inOrder.slice(0, 100).map(({ name }) => name);
  return { code: 'serialised', message, steps: names, breaksPlan: false };
}

function ranksWithWholeGpus({ attempt: { shares, ranks } }: Started): number {
  const isSliced = shares.some(({ gpuMiB }) => gpuMiB !== undefined);
  return isSliced ? 0 : ranks.filter(({ gpus }) => gpus?.length).length;
}
