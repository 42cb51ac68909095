import { expandNumbers, oncePerObject } from '../base/lists.ts';
import type { JobSize, Outcome, RecordedStep, State } from '../record/entries.ts';
import { isSuccess } from '../record/outcomes.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import { isOtherTaskOf } from './arrays.ts';
import type { AttemptIndex, NewestAttempt, RunSummary, StepAttempts } from './attempts.ts';
import { beforeOf, type Predecessor, type StepState, stateOf } from './state.ts';

/** What became of one step over all the runs that had it. */
export interface StepResult
  extends Pick<RecordedStep, 'name' | 'key' | 'nameKey' | 'values' | 'resultPatterns' | 'isSupport'> {
  /** The written step that it came from. */
  written: string;
  state: State | 'running' | 'waiting';
  /** Absent while it has yet to end. */
  outcome?: Outcome;
  /** Whether its result stands, by the records alone. */
  standing: StepState;
  attempts: number;
  /** The attempt that gave it its state. */
  last?: LastAttempt;
  /** In a row of `report --by`: the time of all the case's steps. */
  caseSeconds?: number;
}

export interface LastAttempt extends NewestAttempt {
  jobId?: string;
  /** As squeue shows it: an array's task is 12_3. */
  job?: string;
  jobSize?: JobSize;
  /** It started srun or mpirun lines, which did its work. */
  isDriver?: true;
}

/** The steps of one run. */
export interface StepList {
  run: RunSummary;
  steps: readonly RecordedStep[];
  /** The record says what each comes after. */
  hasAfter: boolean;
  /** By key: the run found a success that was launched by then out of date, by a file or a variable. */
  outdatedUntil: ReadonlyMap<string, number>;
  /** By index: the oldest live run that has set out to run the step. */
  liveRuns: (RunSummary | undefined)[];
}

type Shown = Pick<StepResult, 'state' | 'outcome'> & { last?: NewestAttempt };

const CUT_OFF: Outcome = { state: 'stopped', code: 0, cause: { kind: 'unrecorded' } };
const NOT_THE_STEPS_FAULT = [
  'scancel',
  'node-failure',
  'unreachable',
  'interrupted',
  'job-ending',
  'output-lost',
];

/** One result for each step of the list, in its order. */
export function resultsOf(list: StepList, recorded: AttemptIndex): StepResult[] {
  const lists = new Map<string, number[]>();
  const links = list.steps.map(({ after = '' }, index) => {
    if (!lists.has(after)) lists.set(after, expandNumbers(after));
    return { index, after: lists.get(after) as number[] };
  });
  const predecessors = new Array<Predecessor>(links.length);
  const results = new Array<StepResult>(links.length);
  const standing = oncePerObject((after: number[]) =>
    beforeOf(after.map((need) => predecessors[need] as Predecessor)),
  );
  const blocking = oncePerObject((after: number[]) =>
    after.some((need) => blocks(results[need] as StepResult)),
  );
  for (const { index, after } of inDependencyOrder(links)) {
    const step = list.steps[index] as RecordedStep;
    const attempts = recorded.of(step);
    const before = list.hasAfter ? standing(after) : undefined;
    const state: StepState = isReplaced(step, attempts, list)
      ? { kind: 'changed' }
      : stateOf(step, before, recorded);
    predecessors[index] = { key: step.key, success: state.kind === 'done' ? attempts.last : undefined };
    const isBlocked = blocking(after);
    const ended = endOf(step, state, attempts, (run) => isBlocked || run === list.run.id);
    const shown = whileLive(ended, attempts, list.liveRuns[index], recorded);
    results[index] = {
      name: step.name,
      key: step.key,
      nameKey: step.nameKey,
      written: step.written ?? step.name,
      values: step.values,
      isSupport: step.isSupport,
      resultPatterns: step.resultPatterns,
      state: shown.state,
      outcome: shown.outcome,
      standing: state,
      attempts: attempts.count,
      last:
        shown.last && !shown.last.isSecondHand
          ? withJob(shown.last, recorded.runs.get(shown.last.run))
          : undefined,
    };
  }
  return withSupportSettled(results);
}

/** Once all the other steps are done, it no longer matters how some job's service or setup step ended. */
function withSupportSettled(results: StepResult[]): StepResult[] {
  if (!results.every((result) => result.isSupport || isDone(result))) return results;
  const outcome: Outcome = { state: 'succeeded', code: 0, cause: { kind: 'served' } };
  return results.map((result) =>
    isDone(result) || result.state === 'running' ? result : { ...result, state: 'succeeded', outcome },
  );
}

export function isDone({ state }: Pick<StepResult, 'state'>): boolean {
  return state === 'succeeded';
}

/** It failed, timed out or stalled, by whoever's fault. */
export function hasGoneWrong({ state }: Pick<StepResult, 'state'>): boolean {
  return state === 'failed' || state === 'timed-out' || state === 'stalled';
}

/** Whether it ended by its own fault. A step that was stopped, or whose job or node went, is only unfinished. */
export function hasFailed(outcome: Outcome): boolean {
  return hasGoneWrong(outcome) && !NOT_THE_STEPS_FAULT.includes(outcome.cause?.kind ?? '');
}

/** As squeue shows it. */
export function jobNameOf({ job, array }: Pick<RunSummary, 'job' | 'array'>): string | undefined {
  return job && array?.id ? `${array.id}_${array.index}` : job?.id;
}

function isReplaced({ key }: RecordedStep, { last }: StepAttempts, { outdatedUntil }: StepList): boolean {
  return last !== undefined && isSuccess(last.outcome) && last.launchedAt <= (outdatedUntil.get(key) ?? 0);
}

function blocks(result: StepResult): boolean {
  return hasGoneWrong(result) || result.state === 'skipped' || result.outcome?.cause?.kind === 'cancelled';
}

/** What the step shows when no run is going on. */
function endOf(
  step: RecordedStep,
  { kind }: StepState,
  { last, dropped }: StepAttempts,
  isSkipCurrent: (run: string) => boolean,
): Shown {
  if (kind === 'done') return { state: 'succeeded', outcome: last?.outcome, last };
  const own = kind === 'unfinished' || kind === 'cancelled' ? last : undefined;
  const isDropCurrent =
    dropped !== undefined &&
    dropped.at >= (last?.launchedAt ?? 0) &&
    (kind === 'cancelled' ||
      (dropped.fingerprint === step.fingerprint && dropped.outcome.cause?.kind !== 'cancelled')) &&
    (dropped.outcome.state !== 'skipped' || isSkipCurrent(dropped.run));
  if (isDropCurrent)
    return {
      state: dropped.outcome.state,
      outcome: dropped.outcome,
      last: own?.run === dropped.run ? own : undefined,
    };
  const outcome = own && (own.outcome ?? CUT_OFF);
  return { state: outcome?.state ?? 'not-started', outcome, last: own };
}

function whileLive(
  ended: Shown,
  { dropped }: StepAttempts,
  liveRun: RunSummary | undefined,
  { runs }: AttemptIndex,
): Shown {
  const { last, outcome } = ended;
  const isDropped = outcome !== undefined && outcome === dropped?.outcome;
  const endedIn = runs.get((isDropped ? dropped.run : last?.run) ?? '');
  const isInLiveRun = endedIn !== undefined && endedIn.liveness !== 'gone';
  if (isInLiveRun && last && !isDropped && (!last.outcome || last.retried))
    return { state: !last.outcome && last.start !== undefined ? 'running' : 'waiting', last };
  const endedAt = (isDropped ? dropped.at : last?.end) ?? 0;
  return liveRun && willStart(liveRun, outcome, endedAt, endedIn) ? { state: 'waiting' } : ended;
}

/** Whether a live run that set out to run a step has yet to do so, after it ended in this way. */
function willStart(
  run: RunSummary,
  outcome: Outcome | undefined,
  endedAt: number,
  endedIn?: RunSummary,
): boolean {
  if (!outcome) return true;
  if (endedIn === run && !run.shares) return false;
  if (outcome.state === 'succeeded' && run.resumes) return false;
  if (endedIn && hasFailed(outcome) && isOtherTaskOf(run, endedIn)) return false;
  return endedAt < run.startedAt || !isFinal(outcome);
}

/** No other run that is alive will start it again. */
export function isFinal(outcome: Outcome): boolean {
  const { state, cause } = outcome;
  return (
    state === 'succeeded' ||
    state === 'skipped' ||
    hasFailed(outcome) ||
    ['cancelled', 'saved-work'].includes(cause?.kind ?? '')
  );
}

function withJob(attempt: LastAttempt, run?: RunSummary): LastAttempt {
  attempt.jobId = run?.job?.id;
  attempt.job = run && jobNameOf(run);
  attempt.jobSize = run?.size;
  return attempt;
}
