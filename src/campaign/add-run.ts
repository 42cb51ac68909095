import { foldHosts } from '../base/hostlist.ts';
import { maxOf, sum } from '../base/lists.ts';
import {
  DONE_EARLIER,
  LOST_STEP,
  type RecordedAttempt,
  type RunRecord,
  type StepRecord,
} from '../record/read.ts';
import { type AttemptIndex, type NewestAttempt, outputPlace, type StepAttempts } from './attempts.ts';

/** Adds what one run says of its steps. Of a step that it never started, it says nothing. */
export function addRun(index: AttemptIndex, run: RunRecord): void {
  const counts = new Uint32Array(run.steps.length);
  const lasts = new Array<RecordedAttempt | undefined>(run.steps.length);
  const all = [...run.interrupted, ...run.attempts];
  for (const attempt of all) {
    if (hasRun(attempt)) counts[attempt.step] = (counts[attempt.step] ?? 0) + 1;
    if (attempt.launchedAt >= (lasts[attempt.step]?.launchedAt ?? 0)) lasts[attempt.step] = attempt;
  }
  addPlaces(index, run, all);
  for (const [at, step] of run.steps.entries()) {
    const attempts = attemptsOf(run, step, lasts[at], counts[at] ?? 0);
    if (attempts && step.key !== LOST_STEP.key) index.add(keyIn(run, step), attempts);
  }
}

/** Each line of `costep srun` is a step of its own, however often the script repeats it. */
export function keyIn({ id, series }: Pick<RunRecord, 'id' | 'series'>, { key }: { key: string }): string {
  return series ? `${key} ${id}` : key;
}

/** Runs with the same source are versions of one list of steps. */
export function sourceOf({ source, list }: Pick<RunRecord, 'source' | 'list'>): string | undefined {
  return source ?? list;
}

function addPlaces(index: AttemptIndex, run: RunRecord, attempts: RecordedAttempt[]): void {
  const emptied = new Set<string>();
  const source = sourceOf(run);
  for (const attempt of attempts) {
    const step = run.steps[attempt.step] ?? LOST_STEP;
    const occupant = { key: step.key, name: step.name, run: run.id, at: attempt.launchedAt };
    if (step.nameKey) index.occupy(step.nameKey, occupant);
    const file = attempt.outputs ?? attempt.output;
    // A run empties each file once, for the first of its steps that writes there.
    if (!source || !file || step.appends || file.startsWith('/dev/') || emptied.has(file)) continue;
    emptied.add(file);
    index.occupy(outputPlace(source, file), occupant);
    index.occupy(file, occupant);
  }
}

function attemptsOf(
  run: RunRecord,
  step: StepRecord,
  last: RecordedAttempt | undefined,
  count: number,
): StepAttempts | undefined {
  if (step.kept) return { count, last: secondHand(run, step) };
  if (step.leftOut) return undefined;
  const { outcome, fingerprint, endedAt: at = run.lastAt } = step;
  const isDropped = outcome && outcome !== last?.outcome && outcome.state !== 'succeeded';
  const dropped = isDropped ? { run: run.id, at, fingerprint, outcome } : undefined;
  const reset = last ? undefined : resetBy(run, step);
  if (!last && !dropped && !reset) return undefined;
  return { count, last: last && newestAttemptOf(run, step, last), dropped, reset };
}

function resetBy(run: RunRecord, step: StepRecord): StepAttempts['reset'] {
  // An end with no launch before it means that a line is missing.
  if (run.isDamaged || step.outcome?.state === 'succeeded') return { at: run.startedAt, isForDamage: true };
  const isRerun = run.list ? step.rerun : step.rerunIn !== undefined;
  return isRerun ? { at: run.startedAt, job: step.rerunIn } : undefined;
}

function hasRun({ begunAt, outcome }: RecordedAttempt): boolean {
  return begunAt !== undefined || (outcome !== undefined && outcome.state !== 'not-started');
}

function newestAttemptOf(run: RunRecord, step: StepRecord, attempt: RecordedAttempt): NewestAttempt {
  const { shares, outcome } = attempt;
  const ranks = sum(shares, (share) => share.ranks);
  return {
    run: run.id,
    claim: attempt.claim,
    launchedAt: attempt.launchedAt,
    name: step.name,
    nameKey: step.nameKey,
    fingerprint: step.fingerprint,
    follows: attempt.follows ?? (run.list && ''),
    rerunIn: step.rerunIn,
    continues: step.continues,
    files: step.files,
    variables: step.variables,
    outcome,
    retried: attempt.retried,
    launcher: attempt.launcher,
    stepId: attempt.stepId,
    nodes: shares.length === 1 ? (shares[0]?.host ?? '') : foldHosts(shares.map(({ host }) => host)),
    ranks,
    cpus: ranks * attempt.cpusPerRank,
    gpus: sum(shares, ({ gpus }) => (gpus?.length ? new Set(gpus).size : 0)),
    mostRanksOnNode: maxOf(shares, (share) => share.ranks),
    asked: attempt.asked,
    start: attempt.begunAt,
    end: attempt.endedAt,
    ...attempt.usage,
    output: attempt.output,
    outputs: attempt.outputs,
    lastLines: outcome?.state === 'succeeded' ? undefined : attempt.lastLines,
    results: attempt.results,
    resultPatterns: step.resultPatterns,
  };
}

function secondHand(run: RunRecord, step: StepRecord): NewestAttempt {
  const [claim, launchedAt, follows] = step.keptAttempt ?? ['', run.startedAt];
  return {
    run: run.id,
    claim,
    launchedAt,
    name: step.name,
    fingerprint: step.fingerprint,
    follows: follows ?? (claim ? '' : undefined),
    rerunIn: step.rerunIn,
    files: step.files,
    variables: step.variables,
    outcome: DONE_EARLIER,
    isSecondHand: true,
    launcher: '',
    nodes: '',
    ranks: 0,
    cpus: 0,
    gpus: 0,
    mostRanksOnNode: 0,
  };
}
