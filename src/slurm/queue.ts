import type { Job } from '../allocation/allocation.ts';
import { foldHosts } from '../base/hostlist.ts';
import type { Answer } from '../base/tool.ts';
import { parseClock } from '../base/units.ts';
import { answerText, askPatiently, askSlurm } from './client.ts';

/** One job, or one task of an array. */
export interface QueuedJob {
  /** As squeue shows it: an array's task is 12_3. */
  label: string;
  id: string;
  /** Its own ID where it is in no array. */
  arrayId: string;
  state: string;
  secondsLeft?: number;
  nodes: string;
  /** Why it is pending. */
  reason: string;
  /** The path that was given to sbatch. */
  script: string;
  workDir: string;
  /** The campaign was finished before this job started, so it will exit at once. */
  isSpare: boolean;
}

/** The name by which the script of `costep submit` knows a spare job. */
export const SPARE_NAME = 'costep-spare';
const SPARE_MINUTES = 2;

/** How long pending tasks are kept from starting while they are cancelled. */
const POSTPONE = 'now+300';

/** This user's jobs, with those that have ended in the last few minutes. */
export async function readOwnJobs(cluster?: string): Promise<QueuedJob[] | { fault: string }> {
  const format = '--format=%i|%A|%F|%T|%L|%N|%r|%Z\t%o\t%j';
  const args = ['--me', '--all', '--states=all', '--array', '--noheader', format];
  const answer = await askSlurm('squeue', args, { cluster });
  return answer.ok ? parseQueue(answer.text) : { fault: answer.reason };
}

/** The highest exit code of an array's tasks, as `sbatch --wait` gives it. Those that Slurm has forgotten do not count. */
export async function readExitCode(arrayId: string, cluster?: string): Promise<number> {
  const args = ['--all', '--states=all', '--noheader', `--jobs=${arrayId}`, '--Format=exit_code'];
  const answer = await askSlurm('squeue', args, { cluster });
  // "CODE:SIGNAL", or on older releases the status as wait(2) gives it.
  const codes = [...answerText(answer).matchAll(/^(\d+)(:?)/gm)].map(([, code, colon]) =>
    colon ? Number(code) : Number(code) >> 8,
  );
  return Math.max(0, ...codes);
}

function parseQueue(text: string): QueuedJob[] {
  return text.split('\n').flatMap((line) => {
    const [label = '', id = '', arrayId = '', state = '', left = '', nodes = '', reason = '', ...paths] =
      line.split('|');
    if (paths.length === 0 || !/^\d/.test(label)) return [];
    const [workDir = '', script = '', name] = paths.join('|').split('\t');
    const [secondsLeft, isSpare] = [parseClock(left), name === SPARE_NAME];
    return [{ label, id, arrayId, state, secondsLeft, nodes, reason, workDir, script, isSpare }];
  });
}

/**
 * Keeps the tasks of an array that have not started from working. Returns how many there were. One cancelled task
 * would make a job with `--dependency=afterok` wait for ever, so after a success they are only renamed and shortened.
 */
export async function dismissPendingTasks(
  arrayId: string,
  hasSucceeded: boolean,
): Promise<number | { fault: string }> {
  const jobs = await readOwnJobs();
  if ('fault' in jobs) return jobs;
  const pending = jobs.filter((job) => job.arrayId === arrayId && job.state === 'PENDING' && !job.isSpare);
  if (pending.length === 0) return 0;
  const answer = await (hasSucceeded ? markAsSpare(pending) : cancelPending(arrayId));
  return answer.ok ? pending.length : { fault: answer.reason };
}

function markAsSpare(tasks: QueuedJob[]): Promise<Answer> {
  // Tasks' labels fold as host names do: 12_[3-8].
  const list = foldHosts(tasks.map(({ label }) => label));
  // A short job starts sooner. A user may only lower a limit.
  const isLong = tasks.every(({ secondsLeft = Infinity }) => secondsLeft > SPARE_MINUTES * 60);
  const changes = [`JobName=${SPARE_NAME}`, ...(isLong ? [`TimeLimit=${SPARE_MINUTES}`] : [])];
  return askSlurm('scontrol', ['update', `JobId=${list}`, ...changes]);
}

async function cancelPending(arrayId: string): Promise<Answer> {
  // scancel filters by state in the client, and could hit a task that starts meanwhile. The controller postpones
  // only tasks that are still pending, and gives an error for the others. Unlike a hold, that wears off.
  await askSlurm('scontrol', ['update', `JobId=${arrayId}`, `StartTime=${POSTPONE}`]);
  return askSlurm('scancel', ['--quiet', '--state=PENDING', arrayId]);
}

/** Returns why that failed, if it did. */
export async function requeueJob({ id, array }: Job): Promise<string | undefined> {
  // Given by its bare ID, an array's last task would stand for all of them.
  const answer = await askPatiently('scontrol', ['requeue', array ? `${array.id}_${array.index}` : id]);
  return answer.ok ? undefined : answer.reason;
}
