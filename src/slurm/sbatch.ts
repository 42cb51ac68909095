import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../base/timers.ts';
import { sayIfSlow } from '../base/voice.ts';
import { readOwnJobs } from './queue.ts';

export type SbatchAnswer =
  /** `code` is not 0 only under `--wait`, where it is the job's. */
  | { kind: 'accepted'; id?: string; code: number }
  | { kind: 'refused'; said: string }
  /** The request may have reached the controller. */
  | { kind: 'no-answer' };

/** Slurm's words for a request that was sent, or may have been, and got no reply. */
const NO_ANSWER =
  /timed out|Zero Bytes were transmitted|(send|receive|shutdown) failure|Connection reset|Unexpected (missing socket|message)/i;
/** sbatch itself tries for two minutes while the controller's job table is full. */
const DEADLINE_SECONDS = 180;
const SEARCH = { seconds: 120, pauseSeconds: 3, answers: 4 };

/** Calls sbatch, once. Its messages reach standard error as they come, and `onId` hears the job's ID at once. */
export async function sbatch(
  words: string[],
  cwd: string,
  onId: (id: string) => void,
): Promise<SbatchAnswer> {
  const { execa } = await import('execa');
  const child = execa('sbatch', ['--parsable', ...words], { cwd, reject: false, stdin: 'ignore' });
  child.stderr.pipe(process.stderr, { end: false });
  const deadline = setTimeout(() => child.kill('SIGKILL'), DEADLINE_SECONDS * 1000);
  let id: string | undefined;
  const readId = async () => {
    for await (const line of child) {
      // A site's wrapper may print lines of its own, or drop --parsable.
      const found = /^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?$/.exec(line)?.[1];
      if (!found) process.stderr.write(`${line}\n`);
      else if (!id) {
        id = found;
        clearTimeout(deadline);
        onId(id);
      }
    }
  };
  await sayIfSlow('waiting for sbatch', readId());
  const { exitCode, stderr } = await child;
  clearTimeout(deadline);
  if (id || exitCode === 0) return { kind: 'accepted', id, code: exitCode ?? 0 };
  return exitCode === undefined || NO_ANSWER.test(stderr)
    ? { kind: 'no-answer' }
    : { kind: 'refused', said: stderr };
}

/** The array that was made from this script. A busy controller may take the request up late, so it is asked several times. */
export async function findSubmitted(script: string): Promise<string | undefined> {
  const deadline = now() + SEARCH.seconds;
  for (let answers = 0; ; await sleep(SEARCH.pauseSeconds * 1000)) {
    const jobs = await readOwnJobs();
    const found = 'fault' in jobs ? undefined : jobs.find((job) => job.script === script);
    if (found) return found.arrayId;
    if (!('fault' in jobs)) answers++;
    if (answers === SEARCH.answers || now() > deadline) return undefined;
  }
}
