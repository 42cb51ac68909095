// A run is spoken to through files in its folder, which a login node shares and no other user can write.
import { randomUUID } from 'node:crypto';
import { renameSync, unlinkSync, writeFileSync } from 'node:fs';
import { lstat, readdir, readFile, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { EXIT, Refusal, reasonOf } from '../base/errors.ts';
import type { Journal } from '../record/journal.ts';

const POLL_MS = 500;

/** Asks a run to cancel the steps with these keys. Returns the file, which the run removes as it obeys. */
export function requestCancel({ id, folder = '' }: { id: string; folder?: string }, keys: string[]): string {
  const name = `cancel-${id}-${randomUUID()}`;
  try {
    // Outside its run, the key of a shim line has the run's ID behind it.
    const own = keys.map((key) => key.replace(` ${id}`, ''));
    writeFileSync(join(folder, `.${name}`), JSON.stringify(own), { mode: 0o600 });
    renameSync(join(folder, `.${name}`), join(folder, name));
  } catch (error) {
    throw new Refusal(`cannot write to the run's folder ${folder}: ${reasonOf(error)}.`, EXIT.cannotWrite);
  }
  return join(folder, name);
}

/** False when the run has taken the request. */
export function withdraw(request: string): boolean {
  try {
    unlinkSync(request);
    return true;
  } catch {
    return false;
  }
}

/** Obeys `costep cancel` until the returned function is called. inotify does not see what another node writes, so it polls. */
export function acceptCancels(journal: Journal, cancel: (keys: string[]) => void): () => void {
  let isOver = false;
  const timer = setTimeout(async () => {
    const keys = await takeCancels(journal.folder, journal.run);
    if (isOver) return;
    if (keys.length > 0) cancel(keys);
    timer.refresh();
  }, POLL_MS);
  return () => {
    isOver = true;
    clearTimeout(timer);
  };
}

async function takeCancels(folder: string, runId: string): Promise<string[]> {
  // Listing a folder makes NFS check its cache, where a look-up by name could be a minute old.
  const names = await readdir(folder).catch(() => []);
  const requests = names.filter((name) => name.startsWith(`cancel-${runId}-`));
  const taken = await Promise.all(requests.map((name) => take(join(folder, name)).catch(() => [])));
  return taken.flat();
}

/** Whoever removes the file first decides, so a request that was withdrawn is never obeyed. */
async function take(path: string): Promise<string[]> {
  // A --run-dir may be open to a group.
  const stats = await lstat(path);
  if (!stats.isFile() || stats.uid !== process.getuid?.()) return [];
  const text = await readFile(path, 'utf8');
  await unlink(path);
  return JSON.parse(text);
}
