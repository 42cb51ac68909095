// Runs that share steps settle through their log which of them has a step. This is for all others.
import { setTimeout as sleep } from 'node:timers/promises';
import { lineage } from '../base/step-names.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import type { Decision } from '../campaign/decide.ts';
import { livenessOfRuns } from '../campaign/liveness.ts';
import type { Unended } from '../campaign/orphans.ts';
import { type RunSummary, UNUSED_LINES } from '../campaign/records.ts';
import { attemptOf, rivalsOf } from '../campaign/rivals.ts';
import { pathsIn } from '../files/outputs.ts';
import { readRun } from '../record/journal-file.ts';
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
  { decisions, earlier: { records }, prepared }: PreparedRun,
  toDecide: readonly Decision[],
  env: Environment,
  sharesWith: (run: RunSummary) => boolean = () => false,
): Promise<boolean> {
  const { request } = prepared;
  const isOlder = (run?: RunSummary): run is RunSummary =>
    run !== undefined && run.finishedAt === undefined && !sharesWith(run);
  const older = records?.runs.filter(isOlder) ?? [];
  if (!records || older.length === 0) return false;
  const { view, grounds } = decisions;
  const toRun = toDecide.filter(({ action }) => action === 'run');
  const conflicts = new Set<string>();
  const unended = toRun.flatMap((decision): Unended[] => {
    const { step, last, hasChanged } = decision;
    const outputs = grounds.outputs.of(step);
    const rivals = rivalsOf(decision, outputs, view).flatMap(
      ({ occupant }) => attemptOf(occupant, view.recorded) ?? [],
    );
    const ownPaths = pathsIn(outputs);
    const hasSameFiles =
      pathsIn(last?.outputs).some((path) => ownPaths.includes(path)) ||
      (outputs.folder && outputs.folder === last?.outputs?.folder);
    const isOutdated = hasChanged && view.resumes && records.run(last?.run ?? '')?.set === view.set;
    for (const { claim } of [...rivals, ...(last && (hasSameFiles || isOutdated) ? [last] : [])])
      conflicts.add(claim);
    return [...rivals, ...(last ? [last] : [])].flatMap((attempt) => {
      const run = records.run(attempt.run);
      return !attempt.outcome && isOlder(run) ? [{ run, attempt }] : [];
    });
  });
  const grace = request.stream ? 0 : request.options.grace;
  const live =
    unended.length > 0
      ? await (await import('../campaign/orphans.ts')).awaitOrphans(unended, grace, env)
      : [];
  const running = live.filter(({ attempt }) => conflicts.has(attempt.claim));
  const obstacles = [
    ...running.map(({ run, attempt }) => ({ run: records.run(run.id) as RunSummary, name: attempt.name })),
    ...(view.resumes && !request.stream ? olderVersionsIn(older) : []),
  ];
  if (obstacles.length > 0) await awaitEnds(obstacles);
  else if (live.length > 0) say(alsoRunningNote(live));
  return obstacles.length > 0;

  /** Steps that a live run of the same file has yet to run, in another form. */
  function olderVersionsIn(runs: RunSummary[]): Obstacle[] {
    const source = request.source && grounds.firstName(request.source);
    const enclosing = lineage(env.COSTEP_CLAIM ?? '').map((claim) => claim.split('.').at(-1)?.split('-')[0]);
    const others = runs.filter(
      (run) =>
        source &&
        run.source === source &&
        run.set === view.set &&
        run.list !== decisions.list &&
        run.liveness === 'alive' &&
        !enclosing.includes(run.id),
    );
    const forms = new Map(
      others.length > 0 ? decisions.all.map(({ identity }) => [identity.name, identity]) : [],
    );
    const fingerprints = new Set([...forms.values()].map(({ fingerprint }) => fingerprint));
    return others.flatMap((run) => {
      const pending =
        readRun(run, UNUSED_LINES)?.steps.filter(({ outcome, leftOut }) => !outcome && !leftOut) ?? [];
      const differs = ({ name, fingerprint, after }: (typeof pending)[number]) =>
        forms.has(name) && (!fingerprints.has(fingerprint) || after !== forms.get(name)?.after);
      // A step that comes after others would find their files moved.
      const awaited = pending.some(differs) ? pending.filter((step) => step.after || differs(step)) : [];
      return awaited.map(({ name }) => ({ run, name }));
    });
  }
}

async function awaitEnds(obstacles: Obstacle[]): Promise<void> {
  say(olderRunNote(obstacles));
  const runs = new Set(obstacles.map(({ run }) => run));
  const names = new Set(obstacles.map(({ name }) => name));
  for (let pause = 0.1; runs.size > 0; pause = Math.min(5, pause * 1.2)) {
    await sleep(pause * 1000);
    const liveness = await livenessOfRuns(runs, 31);
    for (const run of runs) {
      const { steps = [], finishedAt } = readRun(run, UNUSED_LINES) ?? {};
      const hasMore =
        finishedAt === undefined &&
        steps.some(({ name, outcome, leftOut }) => names.has(name) && !outcome && !leftOut);
      if (!hasMore || liveness.of(run) === 'gone') runs.delete(run);
    }
  }
}
