// A run is spoken to through files in its folder, which a login node shares and no other user can write.
import { randomUUID } from 'node:crypto';
import { renameSync, unlinkSync, writeFileSync } from 'node:fs';
import { lstat, readdir, readFile, unlink } from 'node:fs/promises';
import { join } from 'node:path';

/** A step's index in its run's record, or its key. */
type StepId = number | string;

/** Asks a run to cancel these steps. Returns the file, which the run removes as it obeys. */
export function requestCancel(folder: string, runId: string, steps: StepId[]): string {
  // Only a run whose record needs them gets keys, so a run of any release understands its requests.
  const text = steps.every((step) => typeof step === 'number') ? steps.join(' ') : JSON.stringify(steps);
  const name = `cancel-${runId}-${randomUUID()}`;
  writeFileSync(join(folder, `.${name}`), text, { mode: 0o600 });
  renameSync(join(folder, `.${name}`), join(folder, name));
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

/** The steps that the run has been asked to cancel since the last call. */
export async function takeCancels(folder: string, runId: string): Promise<StepId[]> {
  // Listing a folder makes NFS check its cache, where a look-up by name could be a minute old.
  const names = await readdir(folder).catch(() => []);
  const requests = names.filter((name) => name.startsWith(`cancel-${runId}-`));
  const taken = await Promise.all(requests.map((name) => take(join(folder, name)).catch(() => [])));
  return taken.flat();
}

/** Whoever removes the file first decides, so a request that was withdrawn is never obeyed. */
async function take(path: string): Promise<StepId[]> {
  // A --run-dir may be open to a group.
  const stats = await lstat(path);
  if (!stats.isFile() || stats.uid !== process.getuid?.()) return [];
  const text = await readFile(path, 'utf8');
  await unlink(path);
  return text.startsWith('[') ? JSON.parse(text) : (text.match(/\d+/g)?.map(Number) ?? []);
}
