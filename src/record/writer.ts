// NFS and BeeGFS tear a file that two nodes append to. So in a folder that several runs share, one node at a time
// has journal.jsonl. Numbered files that are never changed say which, and the file server decides who adds the next.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { errorCode } from '../base/errors.ts';
import { readIfThere } from '../base/files.ts';
import { pathPart } from '../base/hash.ts';
import { maxOf } from '../base/lists.ts';
import { readLiveness } from '../slurm/liveness.ts';
import type { Header } from './entries.ts';
import { JOURNAL } from './folders.ts';
import { readJournal } from './journal-file.ts';

type Job = NonNullable<Header['job']>;

/** The node that has journal.jsonl, and the jobs that have written it from there. Null is a run outside any job. */
interface Writer {
  host: string;
  jobs: (Job | null)[];
}

const MOST_JOBS = 100;

/** The file that a run on this node may append to. */
export async function journalFor(
  folder: string,
  { host, job }: Pick<Header, 'host' | 'job'>,
): Promise<string> {
  const turns = join(folder, '.writers');
  const [usual, own] = [join(folder, JOURNAL), join(folder, `journal-${pathPart(host)}.jsonl`)];
  const ownJob = job ?? null;
  const writerOf = (turn: number) => (turn === 0 ? { host, jobs: [] } : writerIn(join(turns, String(turn))));
  mkdirSync(turns, { recursive: true, mode: 0o700 });
  const last = maxOf(['0', ...readdirSync(turns)], (name) => Number(name) || 0);
  for (let turn = last; ; turn++) {
    const writer = await writerOf(turn);
    if (!writer) return own;
    const jobs = writer.host === host ? writer.jobs.slice(-MOST_JOBS) : undefined;
    if (jobs?.some((one) => isDeepStrictEqual(one, ownJob))) return usual;
    if (!jobs && !(await hasLeft(writer, usual))) return own;
    const next: Writer = { host, jobs: [...(jobs ?? []), ownJob] };
    if (create(join(turns, String(turn + 1)), next)) return usual;
  }
}

/** Returns whether this run was the first to ask for the name. */
function create(file: string, writer: Writer): boolean {
  try {
    writeFileSync(file, JSON.stringify(writer), { flag: 'wx', mode: 0o600 });
    return true;
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return false;
    throw error;
  }
}

/** The file is empty for a moment after it was made. */
async function writerIn(file: string, tries = 10): Promise<Writer | undefined> {
  try {
    const writer: Writer = JSON.parse(readIfThere(file) ?? '');
    return Array.isArray(writer.jobs) ? writer : undefined;
  } catch {
    await sleep(20);
    return tries > 1 ? writerIn(file, tries - 1) : undefined;
  }
}

async function hasLeft({ jobs }: Writer, journal: string): Promise<boolean> {
  const inSlurm = jobs.filter((job) => job !== null);
  const states = inSlurm.length > 0 ? (await readLiveness(inSlurm, process.env)).states : [];
  if (states.some((state) => state !== 'dead')) return false;
  if (inSlurm.length === jobs.length) return true;
  const { runs } = readJournal(journal, {
    skip: ['added', 'launched', 'begun', 'witnessed', 'ended', 'waiting'],
  });
  return runs.length > 0 && runs.every(({ job, finishedAt }) => job || finishedAt !== undefined);
}
