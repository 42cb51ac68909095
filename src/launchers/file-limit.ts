import { statSync } from 'node:fs';
import { findProgram } from '../base/files.ts';
import { softLimitOf } from '../process/headroom.ts';

/** Where the shim notes `ulimit -n` before Node.js starts. */
export const OPEN_FILES = 'COSTEP_OPEN_FILES';

const [ownLimit, usersLimit] = [softLimitOf('self', 'open files'), parentsLimit()];
const prlimit = findProgram('prlimit', '/usr/bin:/bin');

/**
 * The words that start a program under the user's own `ulimit -n`. Node.js raises that limit as it starts,
 * and srun hands its own to the ranks. Without the shim's note, the limit is that of the user's shell.
 */
export function underUsersFileLimit(): string[] {
  const limit = Number(process.env[OPEN_FILES]) || usersLimit;
  return prlimit && limit < ownLimit ? [prlimit, `--nofile=${limit}:`, '--'] : [];
}

/** After `exec costep` the parent is slurmstepd or sshd, whose limit says nothing. */
function parentsLimit(): number {
  const isOwn = statSync(`/proc/${process.ppid}`, { throwIfNoEntry: false })?.uid === process.getuid?.();
  return isOwn ? softLimitOf(process.ppid, 'open files') : Infinity;
}
