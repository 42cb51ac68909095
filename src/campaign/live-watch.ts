import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../base/timers.ts';
import { readRuns } from '../record/folders.ts';
import { livenessOf } from '../record/liveness.ts';
import type { RunRecord } from '../record/read.ts';
import { readJobDetail } from '../slurm/queries.ts';

export type FoundRun = RunRecord & { folder: string };

const LEAST_PAUSE_SECONDS = 0.2;
const JOB_CHECK_SECONDS = 15;

/** A run's record again and again, until the run is over. The last has all that the run wrote. */
export async function* watchRun(first: FoundRun): AsyncGenerator<{ run: FoundRun; isOver: boolean }> {
  let run = first;
  let jobCheckedAt = now();
  for (let isOver = false; !isOver; ) {
    const asksSlurm = now() - jobCheckedAt > JOB_CHECK_SECONDS;
    if (asksSlurm) jobCheckedAt = now();
    isOver = asksSlurm ? !(await isGoing(run)) : livenessOf(run) === 'gone';
    const from = now();
    run = { ...(readRuns(run.folder).find(({ id }) => id === run.id) ?? run), folder: run.folder };
    // A long journal is read less often.
    const pause = Math.max(LEAST_PAUSE_SECONDS, 5 * (now() - from));
    yield { run, isOver };
    if (!isOver) await sleep(pause * 1000);
  }
}

/** A record on a shared disk says nothing of a process on another node, but no process outlives its job. */
export async function isGoing(run: RunRecord): Promise<boolean> {
  const liveness = livenessOf(run);
  if (liveness !== 'unknown' || !run.job) return liveness !== 'gone';
  const { state = '' } = await readJobDetail(run.job.id);
  return /^(RUNNING|SUSPENDED|RESIZING|COMPLETING)$/.test(state);
}
