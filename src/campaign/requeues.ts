// What a job notes beside its run's record as it ends. Each start has its own files, since the next may be on another node.
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readIfThere } from '../base/files.ts';
import { listFolder } from '../base/fresh-files.ts';
import { sum } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import type { JobStart } from '../slurm/liveness.ts';

/** Returns whether it could be written. */
export function noteRequeue(folder: string, { id, restarts }: JobStart): boolean {
  return writeLine(join(folder, `requeues-of-${id}-${restarts}`), String(now()));
}

/** How often costep has requeued the job, by the notes in these run folders. Each line of a note is one requeue. */
export function countRequeues(folders: string[], jobId: string): number {
  const files = folders.flatMap((folder) =>
    listFolder(folder)
      .filter((name) => `${name}-`.startsWith(`requeues-of-${jobId}-`))
      .map((name) => join(folder, name)),
  );
  return sum(files, (file) => (readIfThere(file) ?? '').split('\n').length - 1);
}

export function noteNotRequeued(folder: string, job: JobStart, why: string): void {
  writeLine(join(folder, notRequeuedName(job)), why);
}

/** Why the job of the run with this journal ended with work left, although it was to be requeued. */
export function whyNotRequeued({ file, job }: { file: string; job?: JobStart }): string | undefined {
  const folder = dirname(file);
  // On NFS, to ask for a name before it exists would hide it for a minute.
  if (!job || !listFolder(folder).includes(notRequeuedName(job))) return undefined;
  return readIfThere(join(folder, notRequeuedName(job)))?.trim();
}

function notRequeuedName({ id, restarts }: JobStart): string {
  return `not-requeued-${id}-${restarts}`;
}

function writeLine(file: string, line: string): boolean {
  try {
    writeFileSync(file, `${line}\n`, { mode: 0o600 });
    return true;
  } catch {
    return false;
  }
}
