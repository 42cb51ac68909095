// Runs that share steps settle through their log which of them has a step. This is for all others.

import { setTimeout as sleep } from 'node:timers/promises';
import { lineage } from '../base/step-names.ts';
import { say } from '../base/voice.ts';
import { countsFor } from '../campaign/arrays.ts';
import type { RunSummary } from '../campaign/attempts.ts';
import type { Decision } from '../campaign/decide.ts';
import type { Decisions } from '../campaign/decisions.ts';
import { awaitOrphans } from '../campaign/orphans.ts';
import { UNUSED_LINES } from '../campaign/records.ts';
import { rivalsOf } from '../campaign/rivals.ts';
import { pathsIn } from '../files/outputs.ts';
import { readRun } from '../record/journal-file.ts';
import { livenessOfRuns } from '../record/liveness.ts';
import type { StepRecord } from '../record/read.ts';
import { alsoRunningNote, olderRunNote } from '../report/resuming.ts';
import type { PreparedRun } from './prepare-run.ts';

/** A step of a live run that must end before this run starts. */
interface Obstacle {
  run: RunSummary;
  name: string;
}

/**
 * Waits until nothing is left of a killed run's attempts at these steps, and until live runs have ended their steps
 * on the same files. Returns whether it has waited for a live one, after which the records have changed.
 */
export async function awaitOlderRuns(
  { decisions, earlier: { records, task, scope }, prepared: { request, env } }: PreparedRun,
  toDecide: readonly Decision[],
  sharesWith: (run: RunSummary) => boolean = () => false,
): Promise<boolean> {
  const isOlder = (run: RunSummary) =>
    run.finishedAt === undefined && countsFor({ index: task?.index, scope }, run) && !sharesWith(run);
  const older = new Map(records?.runs.filter(isOlder).map((run) => [run.id, run]));
  if (older.size === 0) return false;
  const unended = toDecide
    .flatMap((decision) => (decision.action === 'run' ? attemptsAround(decision, decisions) : []))
    .flatMap(({ attempt, isInTheWay }) => {
      const run = attempt.outcome ? undefined : older.get(attempt.run);
      return run ? [{ run, attempt, isInTheWay }] : [];
    });
  const grace = request.stream ? 0 : request.options.grace;
  const live = unended.length > 0 ? await awaitOrphans(unended, grace, env) : [];
  const claims = new Set(live.map(({ attempt }) => attempt.claim));
  const running = unended.filter(({ attempt, isInTheWay }) => isInTheWay && claims.has(attempt.claim));
  const source =
    decisions.skipsDone && !request.stream && request.source && decisions.grounds.firstName(request.source);
  const enclosing = lineage(env.COSTEP_CLAIM ?? '').map((claim) => claim.split('.').at(-1)?.split('-')[0]);
  const ofSource = [...older.values()].filter(
    (run) => source && run.source === source && !enclosing.includes(run.id),
  );
  const obstacles = [
    ...running.map(({ run, attempt }) => ({ run, name: attempt.name })),
    ...ofSource.flatMap((run) => otherFormsIn(run, decisions)),
  ];
  if (obstacles.length > 0) await awaitEnds(obstacles);
  else if (live.length > 0) say(alsoRunningNote(live));
  return obstacles.length > 0;
}

/** The step's newest attempt, and those of other steps on its files. The same version with other files is not in its way. */
function attemptsAround(decision: Decision, { grounds }: Decisions) {
  const { step, last, hasChanged } = decision;
  const outputs = grounds.outputs.of(step);
  const rivals = rivalsOf(decision, outputs, grounds).flatMap(
    ({ occupant }) => grounds.recorded.attemptOf(occupant) ?? [],
  );
  const around = rivals.map((attempt) => ({ attempt, isInTheWay: true }));
  if (!last) return around;
  const own = [...pathsIn(outputs), outputs.folder];
  const hasSameFiles = [...pathsIn(last.outputs), last.outputs?.folder].some(
    (path) => path && own.includes(path),
  );
  const isOutdated =
    hasChanged && grounds.rules.resume && grounds.recorded.runs.get(last.run)?.variant === grounds.variant;
  return [...around, { attempt: last, isInTheWay: hasSameFiles || isOutdated }];
}

/** The steps that a run of the same file has yet to end, if it has any in another form. */
function otherFormsIn(run: RunSummary, { grounds, list, all }: Decisions): Obstacle[] {
  if (run.variant !== grounds.variant || run.list === list || run.liveness !== 'alive') return [];
  const forms = new Map(all.map(({ identity }) => [identity.name, identity]));
  const fingerprints = new Set(all.map(({ identity }) => identity.fingerprint));
  const differs = ({ name, fingerprint, after }: StepRecord) =>
    forms.has(name) && (!fingerprints.has(fingerprint) || after !== forms.get(name)?.after);
  const pending = pendingIn(run);
  // A step that comes after others would find their files moved.
  const awaited = pending.some(differs) ? pending.filter((step) => step.after || differs(step)) : [];
  return awaited.map(({ name }) => ({ run, name }));
}

function pendingIn(run: RunSummary): StepRecord[] {
  const { steps = [], finishedAt } = readRun(run, UNUSED_LINES) ?? {};
  return finishedAt === undefined ? steps.filter(({ outcome, leftOut }) => !outcome && !leftOut) : [];
}

async function awaitEnds(obstacles: Obstacle[]): Promise<void> {
  say(olderRunNote(obstacles));
  const runs = new Set(obstacles.map(({ run }) => run));
  const names = new Set(obstacles.map(({ name }) => name));
  for (let pause = 0.1; runs.size > 0; pause = Math.min(5, pause * 1.2)) {
    await sleep(pause * 1000);
    const liveness = await livenessOfRuns(runs, 31);
    for (const run of runs)
      if (liveness.of(run) === 'gone' || !pendingIn(run).some(({ name }) => names.has(name)))
        runs.delete(run);
  }
}
