import { lstatSync, mkdirSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Refusal, reasonOf } from '../base/errors.ts';
import { readIfThere } from '../base/files.ts';
import { pathPart, smallHash } from '../base/hash.ts';
import type { Environment } from '../base/tool.ts';

/** Whose resources a ledger counts. */
export interface LedgerScope {
  job?: { id: string; cluster: string; restarts: number };
  /** The claim that nested costep processes divide. */
  inside?: { claim?: string; rank?: string };
}

/** The user's private folder on this machine. It is not under TMPDIR, which differs from shell to shell. */
export function stateFolder(env: Environment): string {
  return privateFolder(env.COSTEP_STATE_DIR || `/tmp/costep-${process.getuid?.()}`);
}

/** Makes the folder if it is missing, and refuses one that another user could write to. */
export function privateFolder(folder: string): string {
  const user = process.getuid?.();
  const refuse = (fault: string) =>
    new Refusal(
      `cannot keep the ledger in ${folder}: ${fault}. Set COSTEP_STATE_DIR to a private folder on this node.`,
    );
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw refuse(reasonOf(error));
  }
  const stat = lstatSync(folder);
  if (!stat.isDirectory() || stat.uid !== user) throw refuse('it is not a folder of your own');
  if (stat.mode & 0o022) throw refuse('other users can write to it');
  return folder;
}

/**
 * The path of a scope's files, less their ending. Processes share a ledger only where they can see
 * whether each other lives: under one kernel, in one process namespace.
 */
export function ledgerPath(env: Environment, { job, inside }: LedgerScope): string {
  const kernel = `${readIfThere('/proc/sys/kernel/random/boot_id')}${readlinkSync('/proc/self/ns/pid')}`;
  const owner = job ? [job.cluster || 'job', job.id, job.restarts] : ['local'];
  const parts = [...owner, inside?.claim, inside?.rank, smallHash(kernel).toString(36)];
  return join(stateFolder(env), pathPart(parts.filter((part) => part !== undefined).join('-')));
}
