import { foldHosts } from '../base/hostlist.ts';
import { maxOf, sum } from '../base/lists.ts';
import { pathsIn } from '../files/outputs.ts';
import { NOT_NOTED, type Outputs, type StepKey } from '../record/entries.ts';
import type { Liveness } from '../record/liveness.ts';
import {
  DONE_EARLIER,
  LOST_STEP,
  type RecordedAttempt,
  type RunRecord,
  type StepRecord,
} from '../record/read.ts';
import {
  type AttemptIndex,
  type NewestAttempt,
  type Occupant,
  placeOf,
  type StepAttempts,
} from './attempts.ts';

/** Adds what one run says of its steps. Of a step that it never started, it says nothing. */
export function addRun(index: AttemptIndex, run: RunRecord, liveness: Liveness): void {
  const { steps, attempts, interrupted, changes, descriptions, ...heading } = run;
  index.runs.set(run.id, { ...heading, attempts: attempts.length, liveness });
  const counts = new Uint32Array(steps.length);
  const lasts = new Array<RecordedAttempt | undefined>(steps.length);
  for (const attempt of [...interrupted, ...attempts]) {
    if (hasRun(attempt)) counts[attempt.step] = (counts[attempt.step] ?? 0) + 1;
    if (attempt.launchedAt >= (lasts[attempt.step]?.launchedAt ?? 0)) lasts[attempt.step] = attempt;
    addPlaces(index, run, attempt);
  }
  for (const change of changes) addChange(index, run, change);
  for (const [at, step] of steps.entries()) {
    const own = attemptsOf(run, step, lasts[at], counts[at] ?? 0);
    if (own && step.key !== LOST_STEP.key) index.add(keyIn(run, step), own);
  }
}

/** Each line of `costep srun` is a step of its own, however often the script repeats it. */
export function keyIn({ id, series }: Pick<RunRecord, 'id' | 'series'>, { key }: { key: StepKey }): StepKey {
  return series ? (`${key} ${id}` as StepKey) : key;
}

/** When a run started, by the campaign's clock. */
export function startOf({ startedAt, lag = 0 }: Pick<RunRecord, 'startedAt' | 'lag'>): number {
  return startedAt + lag;
}

function addPlaces(index: AttemptIndex, run: RunRecord, attempt: RecordedAttempt): void {
  const { claim, outputs, written = [], launchedAt, endedAt = run.lastAt, lag = 0 } = attempt;
  const { key, name, nameKey } = run.steps[attempt.step] ?? LOST_STEP;
  for (const path of written) index.noteWritten(placeOf(run, path), endedAt + lag);
  if (!nameKey && !outputs) return;
  const occupant = { key, claim, name, run: run.id, at: launchedAt + lag };
  if (nameKey) index.occupy(nameKey, occupant);
  occupy(index, run, outputs, occupant);
}

function occupy(index: AttemptIndex, run: RunRecord, outputs: Outputs | undefined, occupant: Occupant): void {
  for (const path of [...pathsIn(outputs), ...(outputs?.common ?? [])]) {
    const tag = outputs?.copies?.[path];
    index.occupy(placeOf(run, path), tag ? { ...occupant, tag } : occupant);
  }
}

function addChange(index: AttemptIndex, run: RunRecord, change: RunRecord['changes'][number]): void {
  if (change.type === 'emptied') {
    for (const log of change.logs)
      index.occupy(placeOf(run, log), { name: 'another run', run: run.id, at: startOf(run) });
    return;
  }
  const at = change.at + (run.lag ?? 0);
  for (const amendment of change.steps) {
    const { key, claim, name, outputs, moves } = amendment;
    index.add(key, { count: 0, amended: { ...amendment, at } });
    if (moves) occupy(index, run, { streams: outputs?.streams }, { key, claim, name, run: run.id, at });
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
  const dropped = isDropped
    ? { run: run.id, at: at + (last?.lag ?? run.lag ?? 0), fingerprint, outcome }
    : undefined;
  const reset = step.rerun && { at: startOf(run), rerunIn: step.rerunIn };
  // An end with no launch before it means that a line is missing.
  const damaged =
    !last && (run.isDamaged || outcome?.state === 'succeeded') ? { at: startOf(run) } : undefined;
  if (!last && !dropped && !reset && !damaged) return undefined;
  return { count, last: last && newestAttemptOf(run, step, last), dropped, reset, damaged };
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
    launchedAt: attempt.launchedAt + (attempt.lag ?? 0),
    lag: attempt.lag,
    name: step.name,
    nameKey: step.nameKey,
    fingerprint: step.fingerprint,
    untemplated: step.untemplated,
    follows: attempt.follows,
    rerunIn: step.rerunIn,
    inputs: attempt.inputs,
    outputs: attempt.outputs,
    earlierSeconds: attempt.earlierSeconds,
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
    outputPattern: attempt.outputPattern,
    lastLines: outcome?.state === 'succeeded' ? undefined : attempt.lastLines,
    results: attempt.results,
    resultPatterns: step.resultPatterns,
  };
}

function secondHand(run: RunRecord, step: StepRecord): NewestAttempt {
  const [claim, launchedAt, follows = ''] = step.keptAttempt ?? [null, startOf(run), null];
  return {
    run: run.id,
    claim: claim ?? '',
    launchedAt,
    name: step.name,
    fingerprint: step.fingerprint,
    follows,
    rerunIn: step.rerunIn,
    inputs: NOT_NOTED,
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
