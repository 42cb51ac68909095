import { askSlurm } from './client.ts';
import { readJobDetail } from './queries.ts';

/** What decides whether a job may be requeued, and how its array runs. */
export interface BatchJob {
  state: string;
  isBatch: boolean;
  mayRequeue: boolean;
  /** The N of `--array=...%N`. */
  tasksAtOnce?: number;
}

/** The job, or why scontrol cannot tell. */
export async function readBatchJob(id: string): Promise<BatchJob | { fault: string }> {
  const answer = await askSlurm('scontrol', ['--all', 'show', 'job', id], { timeoutMs: 20_000 });
  if (!answer.ok) return { fault: answer.reason };
  return parseBatchJob(answer.text, id) ?? { fault: `scontrol shows no job ${id}` };
}

/** The ID of an array's last task is also that of the whole array, so the output may have several jobs. */
function parseBatchJob(output: string, id: string): BatchJob | undefined {
  const record = output.split(/^(?=JobId=)/m).find((text) => text.startsWith(`JobId=${id} `));
  if (!record) return undefined;
  const [, requeue, batch] = /^\s+Requeue=(\d) Restarts=\d+ BatchFlag=(\d+)/m.exec(record) ?? [];
  return {
    state: /^\s+JobState=(\S+)/m.exec(record)?.[1] ?? '',
    isBatch: Number(batch) > 0,
    mayRequeue: requeue === '1',
    tasksAtOnce: Number(/ ArrayTaskThrottle=(\d+)/.exec(record)?.[1]) || undefined,
  };
}

/** Returns why that failed, if it did. */
export async function requeueJob(id: string): Promise<string | undefined> {
  const { array, fault } = await readJobDetail(id);
  if (fault) return fault;
  // Given by its bare ID, an array's last task would stand for all of them.
  const name = array ? `${array.id}_${array.index}` : id;
  const answer = await askSlurm('scontrol', ['requeue', name], { timeoutMs: 20_000 });
  return answer.ok ? undefined : answer.reason;
}
