import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Refusal } from '../base/errors.ts';
import { readIfThere } from '../base/files.ts';
import { unique } from '../base/lists.ts';
import { signalIfThere } from '../base/processes.ts';
import { claimInStepName, lineage } from '../base/step-names.ts';
import { now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { duration, listed } from '../base/words.ts';
import { isPacked } from '../placement/packed.ts';
import { livenessOf } from '../record/liveness.ts';
import { askSlurm } from '../slurm/client.ts';
import { jobIdIn } from '../slurm/job.ts';
import { readRunningSteps } from '../slurm/queries.ts';
import type { NewestAttempt, RunSummary } from './attempts.ts';

/** An attempt of an earlier run that has no end in the record. */
export interface Unended {
  run: Pick<RunSummary, 'id' | 'host' | 'process' | 'pidNamespace' | 'job' | 'array' | 'liveness'>;
  attempt: Pick<NewestAttempt, 'name' | 'claim' | 'launcher'>;
}

/** What is left of one. */
interface Orphan extends Unended {
  pids: number[];
  /** As `JOB.STEP`. */
  slurmSteps: string[];
}

/** A killed costep's reaper takes this long to end its steps. */
const REAPER_SECONDS = 6;
const AFTER_KILL_SECONDS = 60;

/**
 * Returns once nothing is left of the attempts whose costep is gone. They get `graceSeconds` to end, and are then
 * killed. The result is the attempts that another costep may still be running.
 */
export async function awaitOrphans(
  unended: readonly Unended[],
  graceSeconds: number,
  env: Environment,
): Promise<Unended[]> {
  const own = lineage(env.COSTEP_CLAIM ?? '');
  const suspects = unended.filter(({ attempt }) => !own.includes(attempt.claim));
  // On another node of this job, a killed costep cannot be told from a live one.
  const isLive = ({ run }: Unended) =>
    run.liveness === 'alive' && (livenessOf(run) === 'alive' || run.job?.id !== jobIdIn(env));
  const found = await stillRunning(
    suspects.filter((one) => !isLive(one)),
    env,
  );
  const patience = Math.max(graceSeconds, REAPER_SECONDS);
  if (found.length > 0)
    say(`waiting up to ${duration(patience)} for what an earlier run left running of ${namesOf(found)}`);
  const left = await outlasting(found, patience, env);
  const isGone = ({ run }: Unended) => run.liveness === 'gone';
  await killAll(left.filter(isGone), env);
  return [...suspects.filter(isLive), ...left.filter((one) => !isGone(one))];
}

async function killAll(orphans: Orphan[], env: Environment): Promise<void> {
  if (orphans.length === 0) return;
  say(`killing what is left of ${namesOf(orphans)}, whose costep is gone`);
  const steps = unique(orphans.flatMap(({ slurmSteps }) => slurmSteps));
  if (steps.length > 0) await askSlurm('scancel', ['--signal=KILL', ...steps]);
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

async function stillRunning(suspects: Unended[], env: Environment): Promise<Orphan[]> {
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
      slurmSteps: steps.filter(({ name }) => holds(name, { run, attempt })).map(({ id }) => id),
    }))
    .filter(({ pids, slurmSteps }) => pids.length + slurmSteps.length > 0);
}

/** A packed step has no Slurm step of its own, and runs in one of its run's. */
function holds(stepName: string, { run, attempt }: Unended): boolean {
  if (isPacked(attempt)) return stepName.includes(`~${run.id}`);
  return lineage(claimInStepName(stepName) ?? '').includes(attempt.claim);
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
