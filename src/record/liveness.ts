import { readlinkSync } from 'node:fs';
import { shortHostName } from '../allocation/machine.ts';
import { processStateOf } from '../base/processes.ts';
import { now } from '../base/timers.ts';
import { say } from '../base/voice.ts';
import { type JobLiveness, type JobStart, readLiveness } from '../slurm/liveness.ts';
import { ownerOf } from './journal-file.ts';
import type { RunRecord } from './read.ts';

export type Liveness = 'alive' | 'gone' | 'unknown';
type RunIdentity = Pick<RunRecord, 'host' | 'process' | 'pidNamespace' | 'finishedAt' | 'job' | 'file'>;

interface RunLiveness {
  /** Only 'gone' is proof. A run on another node counts as alive while its job runs or is suspended. */
  of: (run: RunIdentity) => Liveness;
  /** Why Slurm gave no answer, if it gave none. */
  fault?: string;
}

const BY_JOB: Record<JobLiveness, Liveness> = {
  alive: 'alive',
  suspended: 'alive',
  dead: 'gone',
  unknown: 'unknown',
};

/** A controller that did not answer is left alone this many times as long, since each question waits for its time-out. */
const FAULT_PATIENCE = 4;

/** Slurm's last answer on each start of a job. */
const answers = new Map<string, { liveness: Liveness; at: number; fault?: string }>();

/** Whether the costep of a run still runs. That is unknown for one on another node, or in another container. */
export function livenessOf({ host, process, pidNamespace, finishedAt }: RunIdentity): Liveness {
  if (finishedAt !== undefined) return 'gone';
  if (host !== shortHostName() || (pidNamespace && pidNamespace !== ownPidNamespace())) return 'unknown';
  return processStateOf(process) === 'gone' ? 'gone' : 'alive';
}

/**
 * Whether each run still goes on: by its process where that can be seen, and else by its job, which no process
 * outlives. One squeue serves all. An answer is used for `maxAgeSeconds`, so that a caller may ask in a loop.
 */
export async function livenessOfRuns(runs: Iterable<RunIdentity>, maxAgeSeconds = 15): Promise<RunLiveness> {
  const jobs = new Map<string, JobStart>();
  for (const run of runs)
    if (run.job && livenessOf(run) === 'unknown')
      jobs.set(keyOf(run.job), { ...run.job, uid: ownerOf(run.file) });
  const open = [...jobs].filter(([key]) => answers.get(key)?.liveness !== 'gone');
  const isStale = ({ at = 0, fault }: { at?: number; fault?: string } = {}) =>
    now() - at >= maxAgeSeconds * (fault ? FAULT_PATIENCE : 1);
  if (open.some(([key]) => isStale(answers.get(key)))) {
    const asked = open.map(([, job]) => job);
    const { states, fault } = await readLiveness(asked, process.env);
    for (const [index, [key]] of open.entries())
      answers.set(key, { liveness: BY_JOB[states[index] ?? 'unknown'], at: now(), fault });
  }
  return {
    of(run) {
      const seen = livenessOf(run);
      return (seen === 'unknown' && run.job && answers.get(keyOf(run.job))?.liveness) || seen;
    },
    fault: open.map(([key]) => answers.get(key)?.fault).find(Boolean),
  };
}

let hasWarned = false;

/** Says once that Slurm gave no answer, however often it is asked. */
export function warnIfUnknown(fault: string | undefined): void {
  if (fault && !hasWarned) say(`cannot tell which jobs still run, since ${fault}; going by their records`);
  hasWarned ||= Boolean(fault);
}

function keyOf({ cluster, id, restarts }: JobStart): string {
  return `${cluster} ${id} ${restarts}`;
}

export function ownPidNamespace(): string {
  return readlinkSync('/proc/self/ns/pid').replace(/\D/g, '');
}
