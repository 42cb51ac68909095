import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Refusal } from '../base/errors.ts';
import { readIfThere } from '../base/files.ts';
import { unique } from '../base/lists.ts';
import { signalIfThere } from '../base/processes.ts';
import { claimInStepName, lineage } from '../base/step-names.ts';
import { now } from '../base/timers.ts';
import { ask, type Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { duration, listed } from '../base/words.ts';
import { readRecorded } from '../record/folders.ts';
import { livenessOf } from '../record/liveness.ts';
import type { RecordedAttempt, RunRecord } from '../record/read.ts';
import { readRunningSteps } from '../slurm/queries.ts';

/** An attempt of an earlier run that never ended, with what is left of it. */
interface Orphan {
  run: RunRecord;
  attempt: RecordedAttempt;
  pids: number[];
  /** As `JOB.STEP`. */
  slurmSteps: string[];
}

/** A killed costep's reaper takes this long to end its steps. */
const REAPER_SECONDS = 6;
const AFTER_KILL_SECONDS = 60;

/**
 * Returns once no step with one of `keys` still runs from one of these earlier runs, or else says that a
 * live costep has it. Orphans get `graceSeconds` to end, and are then killed.
 */
export async function awaitOrphans(
  runs: Iterable<RunRecord>,
  keys: ReadonlySet<string>,
  graceSeconds: number,
  env: Environment,
): Promise<void> {
  const own = lineage(env.COSTEP_CLAIM ?? '');
  const suspects = [...runs]
    .flatMap((run) => unendedAttempts(run, keys))
    .filter(({ attempt }) => !own.includes(attempt.claim));
  const ownedBy = (liveness: string, among: Orphan[]) =>
    among.filter(({ run }) => livenessOf(run) === liveness);
  const alive = ownedBy('alive', suspects);
  const found = await stillRunning([...ownedBy('gone', suspects), ...ownedBy('unknown', suspects)], env);
  const patience = Math.max(graceSeconds, REAPER_SECONDS);
  if (found.length > 0)
    say(`waiting up to ${duration(patience)} for what an earlier run left running of ${namesOf(found)}`);
  const left = await outlasting(found, patience, env);
  await killAll(ownedBy('gone', left), env);
  const foreign = [...alive, ...ownedBy('unknown', left)];
  if (foreign.length > 0)
    say(
      `another costep, on ${listed(unique(foreign.map(({ run }) => run.host)))}, is still running ${namesOf(foreign)}, which this run will start too`,
    );
}

function unendedAttempts({ id, folder, finishedAt }: RunRecord, keys: ReadonlySet<string>): Orphan[] {
  if (finishedAt !== undefined || !folder) return [];
  const run = readRecorded(folder, ['witnessed', 'waiting']).runs.find((one) => one.id === id);
  return (run?.attempts ?? []).flatMap((attempt) =>
    run && !attempt.outcome && keys.has(run.steps[attempt.step]?.key ?? '')
      ? [{ run, attempt, pids: [], slurmSteps: [] }]
      : [],
  );
}

async function killAll(orphans: Orphan[], env: Environment): Promise<void> {
  if (orphans.length === 0) return;
  say(`killing what is left of ${namesOf(orphans)}, whose costep is gone`);
  const steps = unique(orphans.flatMap(({ slurmSteps }) => slurmSteps));
  if (steps.length > 0) await ask('scancel', ['--signal=KILL', ...steps]);
  const left = await outlasting(orphans, AFTER_KILL_SECONDS, env, ({ pids }) => {
    for (const pid of pids) signalIfThere(pid, 'SIGKILL');
  });
  if (left.length === 0) return;
  const remains = left.flatMap(({ pids, slurmSteps }) => [
    ...pids.map((pid) => `process ${pid}`),
    ...slurmSteps.map((id) => `step ${id}`),
  ]);
  throw new Refusal(`${listed(remains)} of ${namesOf(left)} outlived the kill. Resume when that has ended.`);
}

/** Those that still run after `seconds`. `onSight` is called for each at every look. */
async function outlasting(
  orphans: Orphan[],
  seconds: number,
  env: Environment,
  onSight?: (orphan: Orphan) => void,
): Promise<Orphan[]> {
  const deadline = now() + seconds;
  let left = orphans;
  for (let pause = 0.05; left.length > 0 && now() < deadline; pause = Math.min(1, pause * 1.5)) {
    for (const orphan of left) onSight?.(orphan);
    await sleep(pause * 1000);
    left = await stillRunning(left, env);
  }
  return left;
}

async function stillRunning(suspects: Orphan[], env: Environment): Promise<Orphan[]> {
  if (suspects.length === 0) return [];
  const jobs = suspects.flatMap(({ run: { job } }) =>
    job && job.cluster === (env.SLURM_CLUSTER_NAME ?? job.cluster) ? [job.id] : [],
  );
  const steps = (await Promise.all(unique(jobs).map(readRunningSteps))).flatMap((some) => some ?? []);
  const processes = claimedProcesses();
  return suspects
    .map(({ run, attempt }) => ({
      run,
      attempt,
      pids: processes.filter(({ claims }) => claims.includes(attempt.claim)).map(({ pid }) => pid),
      slurmSteps: steps.filter(({ name }) => holds(name, run, attempt)).map(({ id }) => id),
    }))
    .filter(({ pids, slurmSteps }) => pids.length + slurmSteps.length > 0);
}

/** A packed step has no Slurm step of its own, and runs in one of its run's. */
function holds(stepName: string, run: RunRecord, { claim, launcher }: RecordedAttempt): boolean {
  if (launcher === 'packed') return stepName.includes(`~${run.id}`);
  return lineage(claimInStepName(stepName) ?? '').includes(claim);
}

/** Every process of a step inherits its claim: srun, the ranks, and children that left their process group. */
function claimedProcesses(): { pid: number; claims: string[] }[] {
  return readdirSync('/proc').flatMap((entry) => {
    const environment = /^\d+$/.test(entry) ? readIfThere(`/proc/${entry}/environ`) : undefined;
    const claim = /(?:^|\0)COSTEP_CLAIM=([^\0]+)/.exec(environment ?? '')?.[1];
    return claim ? [{ pid: Number(entry), claims: lineage(claim) }] : [];
  });
}

function namesOf(orphans: Orphan[]): string {
  return listed(unique(orphans.map(({ attempt }) => attempt.name)));
}
