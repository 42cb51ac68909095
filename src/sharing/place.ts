import { constants } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { isAllowed } from '../base/files.ts';
import { existsNow } from '../base/fresh-files.ts';
import { pathPart } from '../base/hash.ts';
import type { ArrayPosition } from '../campaign/arrays.ts';
import { recordRoots } from '../record/folders.ts';

/** Who shares: runs that would count each other's successes, and of which each can tell when another is dead. */
export interface ShareGroup extends ArrayPosition {
  /** Outside a job, the host and the namespace of its processes. */
  machine?: string;
}

/** The folder of the group's share log. It lies beside the run records. */
export function shareFolderOf(runDir: string | undefined, { index, scope, machine }: ShareGroup): string {
  const [usual, spare] = recordRoots('.');
  const isWritable = (folder: string) =>
    isAllowed(existsNow(folder) ? folder : dirname(folder), constants.W_OK);
  const root = resolve(runDir ?? (isWritable(usual) ? usual : spare));
  const task = index !== undefined && scope !== 'shared' ? `-task-${index}` : '';
  return join(root, `.sharing-${process.getuid?.()}`, pathPart(`${machine ?? 'jobs'}${task}`));
}
