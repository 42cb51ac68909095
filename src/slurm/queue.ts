import { parseClock } from '../base/units.ts';
import { askSlurm } from './client.ts';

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
}

/** How long pending tasks are kept from starting while they are cancelled. */
const POSTPONE = 'now+300';

/** This user's jobs, with those that have ended in the last few minutes. */
export async function readOwnJobs(): Promise<QueuedJob[] | { fault: string }> {
  const format = '--format=%i|%A|%F|%T|%L|%N|%r|%Z\t%o';
  const answer = await askSlurm('squeue', ['--me', '--all', '--states=all', '--array', '--noheader', format]);
  return answer.ok ? parseQueue(answer.text) : { fault: answer.reason };
}

function parseQueue(text: string): QueuedJob[] {
  return text.split('\n').flatMap((line) => {
    const [label = '', id = '', arrayId = '', state = '', left = '', nodes = '', reason = '', ...paths] =
      line.split('|');
    if (paths.length === 0 || !/^\d/.test(label)) return [];
    const [workDir = '', script = ''] = paths.join('|').split('\t');
    return [{ label, id, arrayId, state, secondsLeft: parseClock(left), nodes, reason, workDir, script }];
  });
}

/** Cancels the tasks of an array that have not started. Returns how many there were. */
export async function cancelPendingTasks(arrayId: string): Promise<number | { fault: string }> {
  const jobs = await readOwnJobs();
  if ('fault' in jobs) return jobs;
  const pending = jobs.filter((job) => job.arrayId === arrayId && job.state === 'PENDING');
  if (pending.length === 0) return 0;
  // scancel filters by state in the client, and could hit a task that starts meanwhile. The controller postpones
  // only tasks that are still pending, and gives an error for the others. Unlike a hold, that wears off.
  await askSlurm('scontrol', ['update', `JobId=${arrayId}`, `StartTime=${POSTPONE}`]);
  const answer = await askSlurm('scancel', ['--quiet', '--state=PENDING', arrayId]);
  return answer.ok ? pending.length : { fault: answer.reason };
}
