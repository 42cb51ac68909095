import { appendFileSync } from 'node:fs';
import { orUndefined } from '../base/errors.ts';
import { groupBy, unique } from '../base/lists.ts';
import { claimInStepName } from '../base/step-names.ts';
import { now } from '../base/timers.ts';
import type { StepResult } from '../campaign/results.ts';
import { driversIn, innerRunsOf } from '../drivers/inner-runs.ts';
import { isPacked } from '../placement/packed.ts';
import type { Line, Usage } from '../record/entries.ts';
import type { RunRecord } from '../record/read.ts';
import { readUsage } from '../slurm/sacct/query.ts';
import type { Row } from '../slurm/sacct/row.ts';
import type { RunVerdict } from '../verify/verdict.ts';

/** A run that is being stopped has little time left. */
const STOPPED_RUN_SECONDS = 3;
const REPORT_SECONDS = 10;
const MOST_JOBS = 200;

/**
 * Adds to the run's record what its steps used, so that it is known after sacct has forgotten the job. Without
 * a verdict that rests on sacct, it takes what sacct has at once.
 */
export async function recordUsage(run: RunRecord, verdict?: RunVerdict): Promise<void> {
  const { job, file } = run;
  if (!job || !file || run.attempts.every(isPacked)) return;
  const rows = verdict
    ? verdict.jobs.flatMap(({ steps }) => steps.flatMap(({ row }) => row ?? []))
    : await readUsage([job.id], STOPPED_RUN_SECONDS);
  const claims = new Set(run.attempts.map(({ claim }) => claim));
  const used = [...byClaim(rows)].filter(([claim]) => claims.has(claim));
  if (used.length === 0) return;
  const line: Line = { type: 'usage', used: Object.fromEntries(used), run: run.id, at: now() };
  // The run's result does not depend on it, and report asks sacct for what is missing.
  orUndefined(() => appendFileSync(file, `\n${JSON.stringify(line)}\n`, { mode: 0o600 }));
}

/** A driver only waits for the steps that it starts, so what it used says nothing of what it needs. */
export function noteDrivers(results: readonly StepResult[], runs: readonly Pick<RunRecord, 'file'>[]): void {
  const drivers = driversIn(innerRunsOf(runs));
  for (const { last } of drivers.size > 0 ? results : [])
    if (last && drivers.has(last.claim))
      Object.assign(last, { isDriver: true, cpuSeconds: undefined, maxRssMiB: undefined });
}

/** Asks sacct for what the records lack: those of a run that goes on, was killed, or was a lone step. */
export async function addUsage(results: readonly StepResult[]): Promise<void> {
  const lacking = results.flatMap(({ last }) =>
    last?.jobId && last.stepId && !isPacked(last) && (last.cpuSeconds ?? last.maxRssMiB) === undefined
      ? [last]
      : [],
  );
  const jobs = unique(lacking.map(({ jobId = '' }) => jobId)).slice(-MOST_JOBS);
  if (jobs.length === 0) return;
  const rows = await readUsage(jobs, REPORT_SECONDS);
  const named = byClaim(rows);
  // A line of `costep srun` keeps srun's name. Its number may have been used twice, in a job that was requeued.
  const numbered = groupBy(
    rows.filter(({ name = '' }) => !claimInStepName(name)),
    ({ id }) => id,
  );
  for (const last of lacking) {
    const [only, other] = numbered.get(`${last.jobId}.${last.stepId}`) ?? [];
    Object.assign(last, named.get(last.claim) ?? (only && !other && usageOf(only)));
  }
}

function byClaim(rows: readonly Row[]): Map<string, Usage> {
  return new Map(
    rows.flatMap((row) => {
      const [claim, usage] = [claimInStepName(row.name ?? ''), usageOf(row)];
      return claim && usage ? [[claim, usage]] : [];
    }),
  );
}

function usageOf({ cpuSeconds, maxRssMiB, gpuUsage, running }: Row): Usage | undefined {
  return running || (cpuSeconds ?? maxRssMiB) === undefined
    ? undefined
    : { cpuSeconds, maxRssMiB, ...gpuUsage };
}
