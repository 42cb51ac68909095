import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../base/timers.ts';
import { ask } from '../base/tool.ts';
import { sayIfSlow } from '../base/voice.ts';
import { duration } from '../base/words.ts';
import { type AccountedJob, jobsOf } from './sacct-jobs.ts';
import { parseTable } from './sacct-table.ts';

/** sacct escapes nothing, so the name goes last. */
const FIELDS =
  'JobID,JobIDRaw,State,ExitCode,Start,End,ElapsedRaw,NNodes,NTasks,AllocCPUS,AllocTRES,NodeList,JobName';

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
export function readAccounting(
  jobId: string,
  isComplete: (jobs: AccountedJob[]) => boolean,
  patienceSeconds: number,
): Promise<Accounting> {
  const poll = async (): Promise<Accounting> => {
    const deadline = now() + patienceSeconds;
    for (let pause = 0.03; ; pause = Math.min(5, pause * 1.6)) {
      const answer = await ask(
        'sacct',
        ['-j', jobId, '--duplicates', '--parsable2', '--noconvert', `--format=${FIELDS}`],
        {
          env: { SLURM_TIME_FORMAT: '%s' },
          timeoutMs: Math.max(5, patienceSeconds) * 1000,
        },
      );
      if (!answer.ok) return { jobs: [], fault: answer.reason };
      const jobs = answer.text.includes('JobID') ? jobsOf(parseTable(answer.text, 'sacct')) : [];
      if (isComplete(jobs)) return { jobs };
      if (now() >= deadline)
        return { jobs, fault: `sacct had not recorded every step after ${duration(patienceSeconds)}` };
      await sleep(Math.min(pause, deadline - now()) * 1000);
    }
  };
  return sayIfSlow(
    `waiting up to ${duration(patienceSeconds)} for sacct to record the steps (see --sacct-wait)`,
    poll(),
    2000,
  );
}
