import { appendFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { unlessRefused } from '../../base/errors.ts';
import { readIfThere } from '../../base/files.ts';
import { smallHash } from '../../base/hash.ts';
import { identify, processStateOf } from '../../base/processes.ts';
import { now } from '../../base/timers.ts';
import type { Environment } from '../../base/tool.ts';
import { sayIfSlow } from '../../base/voice.ts';
import { ledgerPath } from '../../ledger/location.ts';
import { jobIdIn } from '../../slurm/job.ts';
import { jobKeyIn } from '../../slurm/queries.ts';

const POLL_MS = 20;

/** What the lines of one job tell each other, in small files beside its ledger. */
export class JobNotes {
  private readonly path: string;

  constructor(env: Environment) {
    this.path = ledgerPath(env, { job: { id: jobIdIn(env) ?? '', ...jobKeyIn(env) } });
  }

  /**
   * The first line asks `tool` with `read`. The others with that `key`, even those that start with it, take
   * its answer, if that `isLasting`.
   */
  async onceAJob<T>(
    tool: string,
    key: string,
    read: () => Promise<T>,
    isLasting: (answer: T) => boolean,
  ): Promise<T> {
    const file = this.fileFor(tool, key);
    if (!readIfThere(file) && !createOnce(`${file}.reader`, identify(process.pid)))
      await sayIfSlow(`waiting for another line's ${tool} to answer`, untilWritten(file));
    const known = readIfThere(file);
    if (known) return JSON.parse(known);
    const answer = await read();
    if (isLasting(answer) && createOnce(`${file}.${process.pid}`, JSON.stringify(answer)))
      renameSync(`${file}.${process.pid}`, file);
    else rmSync(`${file}.reader`, { force: true });
    return answer;
  }

  /** True for the first line of the job that asks about this text. */
  isFirstToSay(text: string): boolean {
    return createOnce(this.fileFor('said', text), '');
  }

  noteWhole(name: string): void {
    if (!this.tookWholeNodes(name))
      appendFileSync(`${this.path}.whole`, `${JSON.stringify(name)}\n`, { mode: 0o600 });
  }

  tookWholeNodes(name: string): boolean {
    return (readIfThere(`${this.path}.whole`) ?? '').split('\n').includes(JSON.stringify(name));
  }

  private fileFor(kind: string, text: string): string {
    return `${this.path}.${kind}-${smallHash(text).toString(36)}`;
  }
}

/** With nowhere to note that a line of the job has said `text`, every line says it. */
export function isNewsInJob(env: Environment, text: string): boolean {
  return unlessRefused(() => new JobNotes(env).isFirstToSay(text)) ?? true;
}

function createOnce(file: string, text: string): boolean {
  try {
    writeFileSync(file, text, { flag: 'wx', mode: 0o600 });
    return true;
  } catch {
    return false;
  }
}

/** Settles when the file is there, or its writer is not. */
async function untilWritten(file: string): Promise<void> {
  const isBeingRead = () => processStateOf(readIfThere(`${file}.reader`) || '0') === 'running';
  const giveUpAt = now() + 10;
  while (!readIfThere(file) && isBeingRead() && now() < giveUpAt) await sleep(POLL_MS);
}
