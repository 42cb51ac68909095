import { setTimeout as sleep } from 'node:timers/promises';
import { claimInStepName } from '../../base/step-names.ts';
import { now } from '../../base/timers.ts';
import { sayIfSlow } from '../../base/voice.ts';
import { duration } from '../../base/words.ts';
import { answerText, askSlurm } from '../client.ts';
import { type AccountedJob, jobsOf } from './jobs.ts';
import type { Row } from './row.ts';
import { parseSacctTable } from './table.ts';

/** sacct escapes nothing, so the name goes last. */
const FIELDS =
  'JobID,JobIDRaw,State,ExitCode,Start,End,ElapsedRaw,NNodes,NTasks,AllocCPUS,AllocTRES,NodeList,TotalCPU,MaxRSS,TRESUsageInAve,TRESUsageInMax,JobName';
const USAGE_FIELDS = 'JobIDRaw,State,TotalCPU,MaxRSS,TRESUsageInAve,TRESUsageInMax,JobName';
const MOST_SUBMIT_LINES = 200;
const SEPARATOR = '\x1f';

export interface Accounting {
  jobs: AccountedJob[];
  /** Why there is nothing, or not all. */
  fault?: string;
}

/** The command whose output settles every question that costep asks of a table. */
export function sacctCommand(jobId: string): string {
  return `sacct -j ${jobId} --parsable2 --format=JobID,JobName,State,ExitCode,Start,End,NTasks,AllocTRES,NodeList`;
}

/** Asks sacct, ever less often, until `isComplete` or the end of `patienceSeconds`: its records lag behind the steps. */
export async function readAccounting(
  jobId: string,
  isComplete: (jobs: AccountedJob[]) => boolean,
  patienceSeconds: number,
): Promise<Accounting> {
  const message = `waiting up to ${duration(patienceSeconds)} for sacct to record the steps (see --sacct-wait)`;
  const accounting = await sayIfSlow(message, poll(jobId, isComplete, patienceSeconds), 2000);
  await addSubmitLines(accounting.jobs);
  return accounting;
}

async function poll(
  jobId: string,
  isComplete: (jobs: AccountedJob[]) => boolean,
  patienceSeconds: number,
): Promise<Accounting> {
  const deadline = now() + patienceSeconds;
  for (let pause = 0.03; ; pause = Math.min(5, pause * 1.6)) {
    const { rows, fault } = await askRows(jobId, FIELDS, Math.max(5, patienceSeconds));
    if (fault) return { jobs: [], fault };
    const jobs = jobsOf(rows);
    if (isComplete(jobs)) return { jobs };
    if (now() >= deadline)
      return { jobs, fault: `sacct had not recorded every step after ${duration(patienceSeconds)}` };
    await sleep(Math.min(pause, deadline - now()) * 1000);
  }
}

/** The steps of these jobs that have ended, with what they used. None where sacct does not answer in time. */
export async function readUsage(jobIds: string[], timeoutSeconds: number): Promise<Row[]> {
  const { rows } = await askRows(jobIds.join(','), USAGE_FIELDS, timeoutSeconds);
  return rows.filter(({ running }) => !running);
}

async function askRows(
  jobs: string,
  fields: string,
  seconds: number,
): Promise<{ rows: Row[]; fault?: string }> {
  const args = ['-j', jobs, '--duplicates', '--parsable2', '--noconvert', `--format=${fields}`];
  const answer = await askSlurm('sacct', args, { timeoutMs: seconds * 1000 });
  if (!answer.ok) return { rows: [], fault: answer.reason };
  return { rows: answer.text.includes('JobID') ? parseSacctTable(answer.text, 'sacct') : [] };
}

/**
 * Only its SubmitLine tells a step with `--mem=0` from one that holds all the memory. It is asked for apart,
 * since it can be long and hold any character, and sacct before 21.08 refuses the column.
 */
async function addSubmitLines(jobs: AccountedJob[]): Promise<void> {
  const isForeign = ({ name = '' }: Row) => !claimInStepName(name) && !name.startsWith('costep-');
  const steps = jobs.flatMap((job) => (job.steps.length > 1 ? job.steps.filter(isForeign) : []));
  if (steps.length === 0) return;
  const ids = steps.slice(0, MOST_SUBMIT_LINES).map(({ id }) => id);
  const args = ['-j', ids.join(','), '--duplicates', '--noheader', '--parsable2', `--delimiter=${SEPARATOR}`];
  const answer = await askSlurm('sacct', [...args, '--format=JobID,Start,SubmitLine'], { timeoutMs: 5000 });
  const rows = answerText(answer)
    .split('\n')
    .map((line) => line.split(SEPARATOR));
  const lines = new Map(rows.map(([id, start, line]) => [`${id} ${start}`, line]));
  for (const step of steps) step.submitLine = lines.get(`${step.id} ${step.start}`) || undefined;
}
