import { shortHostName } from '../../allocation/machine.ts';
import { statOf } from '../../base/processes.ts';
import { after, now } from '../../base/timers.ts';
import { say } from '../../base/voice.ts';
import { count, duration } from '../../base/words.ts';
import type { Child } from '../../process/child.ts';
import { describeForeign } from '../../report/waits.ts';
import { shimsThatWereOn } from '../../shim/path.ts';
import { readRunningSteps } from '../../slurm/queries.ts';
import type { RunningStep } from '../../slurm/scontrol.ts';

/** A line that was handed to the real srun. */
export interface Watch {
  jobId: string;
  name: string;
  /** Why costep did not place it. Absent for the srun that starts an mpirun's daemons. */
  reason?: string;
  /** In place of standard error. */
  speak?: (text: string) => void;
  /** The ID of the step that the line itself runs in. */
  enclosing?: string;
  maxWait?: number;
}

export const SHIM_CURE = 'eval "$(costep shim --mpirun)"';

const FIRST_LOOK_SECONDS = 2;
const FIRST_REPEAT_SECONDS = 60;
const MOST_NAMED = 5;

/**
 * Says at growing intervals what srun waits for, until it has its step, and ends it after `maxWait`. Returns the
 * function that ends the watch, and says whether it came to that.
 */
export function watchRealSrun(watch: Watch, { pid = 0, signal }: Child): () => boolean {
  const { jobId, name, maxWait = Infinity, speak = say } = watch;
  const startedAt = now();
  let [isOver, hasGivenUp, nextWordAt] = [false, false, 0];
  const look = async () => {
    const steps = await readRunningSteps(jobId);
    const waited = now() - startedAt;
    if (isOver || !steps || steps.some((step) => isStartedBy(step, pid))) return;
    // With no step in its way, srun is merely slow to start, or its step has just ended.
    const isBlocked = steps.length > 0;
    if (isBlocked && waited >= nextWordAt) {
      speak(describe(watch, steps, nextWordAt > 0 ? waited : undefined));
      nextWordAt = Math.max(FIRST_REPEAT_SECONDS, 3 * waited);
    }
    if (isBlocked && waited >= maxWait) {
      speak(`${name} did not start in ${duration(waited)}, so costep gives up (COSTEP_MAX_WAIT).`);
      hasGivenUp = true;
      signal('SIGTERM');
    } else cancel = after(Math.min(waited, Math.max(1, maxWait - waited)), () => void look());
  };
  let cancel = after(FIRST_LOOK_SECONDS, () => void look());
  return () => {
    isOver = true;
    cancel();
    return hasGivenUp;
  };
}

/** A site's srun may be a script, with Slurm's under it. */
function isStartedBy({ srun }: RunningStep, pid: number): boolean {
  if (srun?.host.replace(/\..*/, '') !== shortHostName()) return false;
  let ancestor = srun.pid;
  while (ancestor > 1 && ancestor !== pid) ancestor = statOf(ancestor)?.parent ?? 0;
  return ancestor === pid;
}

function describe({ name, reason, enclosing }: Watch, steps: RunningStep[], waited?: number): string {
  const waits = waited === undefined ? 'waits' : `still waits, after ${duration(waited)},`;
  const cure = shimsThatWereOn().includes('mpirun')
    ? 'call each as plain mpirun, with the shim first on PATH'
    : `put ${SHIM_CURE} above them`;
  const ownRepair = reason
    ? 'It shares nodes only with --exact and --mem=0, and its own GPUs or --gres=none; or with --overlap.'
    : `Each mpirun takes all that the job has on its nodes. To run them side by side, ${cure}.`;
  const repair = enclosing
    ? `What step ${enclosing} holds is not free before this line ends. ${reason ? 'Add --overlap' : 'Set SLURM_OVERLAP=1'} to share it.`
    : ownRepair;
  return [
    `${name} ${waits} in Slurm, beside ${count(steps.length, 'step')}.${reason ? ` It went to plain srun, because ${reason}.` : ''}`,
    ...steps.slice(0, MOST_NAMED).map(describeForeign),
    repair,
  ].join('\n');
}
