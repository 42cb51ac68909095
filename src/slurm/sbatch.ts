import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { sayIfSlow } from '../base/voice.ts';
import { readOwnJobs } from './queue.ts';

export interface SubmittedJobs {
  id: string;
  /** Only where sbatch names one, as it does under `-M`. */
  cluster?: string;
}

export type SbatchAnswer =
  | { kind: 'accepted'; jobs?: SubmittedJobs }
  | { kind: 'refused'; said: string }
  /** The request may have reached the controller. */
  | { kind: 'no-answer' };

/** Slurm's words for a request that was sent, or may have been, and got no reply. */
const NO_ANSWER =
  /timed out|Zero Bytes were transmitted|(send|receive|shutdown) failure|Connection reset|Unexpected (missing socket|message)/i;
/** sbatch itself tries for two minutes while the controller's job table is full. */
const DEADLINE_SECONDS = 180;
/** A site's wrapper may drop --parsable. */
const ID_LINE = /^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?$/;
const SEARCH = { seconds: 120, pauseSeconds: 3, answers: 4 };

/** Calls sbatch, once. Its messages reach standard error as they come. `env` has the changes to the environment. */
export async function sbatch(words: string[], cwd: string, env: Environment): Promise<SbatchAnswer> {
  const { execa } = await import('execa');
  const child = execa('sbatch', ['--parsable', ...words], {
    cwd,
    env,
    reject: false,
    stdin: 'ignore',
    timeout: DEADLINE_SECONDS * 1000,
    killSignal: 'SIGKILL',
  });
  child.stderr.pipe(process.stderr, { end: false });
  const { exitCode, stdout, stderr } = await sayIfSlow('waiting for sbatch', child);
  let jobs: SubmittedJobs | undefined;
  for (const line of stdout.split('\n').filter(Boolean)) {
    const [, id, cluster] = ID_LINE.exec(line) ?? [];
    if (id) jobs ??= { id, cluster };
    else process.stderr.write(`${line}\n`);
  }
  if (jobs || exitCode === 0) return { kind: 'accepted', jobs };
  return exitCode === undefined || NO_ANSWER.test(stderr)
    ? { kind: 'no-answer' }
    : { kind: 'refused', said: stderr };
}

/** The array that was made from this script. A busy controller may take the request up late, so it is asked several times. */
export async function findSubmitted(script: string, cluster?: string): Promise<SubmittedJobs | undefined> {
  const deadline = now() + SEARCH.seconds;
  for (let answers = 0; ; await sleep(SEARCH.pauseSeconds * 1000)) {
    const jobs = await readOwnJobs(cluster);
    const found = 'fault' in jobs ? undefined : jobs.find((job) => job.script === script);
    if (found) return { id: found.arrayId, cluster };
    if (!('fault' in jobs)) answers++;
    if (answers === SEARCH.answers || now() > deadline) return undefined;
  }
}
