import { count } from '../base/words.ts';
import type { AccountedJob } from '../slurm/sacct/jobs.ts';
import { sacctCommand } from '../slurm/sacct/query.ts';
import { type Concurrency, concurrencyInSeconds, concurrencyOf, UNKNOWN } from './overlap.ts';
import { intervalsOf, type Span } from './spans.ts';
import type { WorkerStep } from './workers.ts';

export interface Timing extends Concurrency {
  steps: Span[];
  /** Whose times the verdict rests on. */
  clock: 'sacct' | 'costep' | 'workers';
  /** Why the verdict is unknown, or why it rests on another clock than sacct's. */
  note?: string;
  /** The command that would settle it. */
  command?: string;
}

const MISDATED = "sacct dates the steps of mpirun from the job's start";
const NO_STEPS = 'no job step is recorded; the job ran no srun, or sacct was given -X';
const TOO_SHORT = 'the steps are shorter than the whole seconds that sacct counts in';
const RESIZED = 'sacct stopped timing the running steps when the job lost a node';

/** sacct has no row for a packed step, so the others are put on costep's clock too. */
export function packedTiming(spans: Span[], workers: WorkerStep[], fault?: string): Timing {
  const steps = spans.map((span) => (span.row ? { ...span, ...span.own } : span));
  const missing = workers.filter(({ row }) => !row).length;
  const note =
    missing > 0
      ? (fault ?? `sacct has no record of ${count(missing, 'worker')}`)
      : `${count(workers.length, 'worker was', 'workers were')} checked against sacct`;
  return { ...concurrencyOf(intervalsOf(steps)), steps, clock: 'workers', note };
}

/** sacct decides, unless it has missed steps, or an overlap that was too short for it. */
export function timingOf(steps: Span[], job: AccountedJob, fault?: string): Timing {
  const bySacct = { steps, clock: 'sacct' } as const;
  const unknown = (note: string, command?: string): Timing => ({ ...UNKNOWN, ...bySacct, note, command });
  const command = sacctCommand(job.hasCutIds ? 'JOB_ID' : job.id.replace(/_\[.*/, ''));
  if (job.hasCutIds) return unknown('the job IDs are cut too short to tell the steps apart', command);
  if (steps.length === 0) return fault ? unknown(fault) : unknown(NO_STEPS, command);
  const intervals = intervalsOf(steps);
  if (intervals.length < steps.length)
    return unknown("the columns do not give each step's start and end", command);

  // The job's first step cannot have begun after any other.
  if (steps.some(({ row, own }) => row?.hasJobsStart && !own && row !== job.steps[0]))
    return unknown(MISDATED);

  const accounted = concurrencyInSeconds(intervals);
  const isCut = steps.some(({ row, own }) => row?.isCutAtResize && !own);
  if (isCut && accounted.verdict === 'serial') return unknown(RESIZED);
  const byOwnClock = steps.map((span) => ({ ...span, ...span.own }));
  const own = concurrencyOf(intervalsOf(byOwnClock));
  const onOwnClock = (note: string): Timing => ({ ...own, steps: byOwnClock, clock: 'costep', note });
  const flaw = whyNotSacct(steps, fault);
  if (flaw) return onOwnClock(flaw);
  const seesMore = accounted.verdict === 'unknown' || own.peakConcurrency > accounted.peakConcurrency;
  if (seesMore && steps.every((span) => span.own))
    return onOwnClock("sacct's whole seconds are too coarse for these steps");
  return { ...accounted, ...bySacct, note: accounted.verdict === 'unknown' ? TOO_SHORT : undefined };
}

/** Why sacct's times will not do for steps that costep timed too, if they will not. */
function whyNotSacct(steps: Span[], fault?: string): string | undefined {
  const unrecorded = steps.filter(({ row }) => !row).length;
  if (unrecorded > 0) return fault ?? `sacct has no record of ${count(unrecorded, 'step')}`;
  if (steps.some(({ row, own }) => row?.hasJobsStart && own)) return MISDATED;
  return steps.some(({ row, own }) => row?.isCutAtResize && own) ? RESIZED : undefined;
}
