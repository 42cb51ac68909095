import { appendFileSync, type FSWatcher, renameSync, rmSync, watch, writeFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { readIfThere } from '../base/files.ts';
import { unique } from '../base/lists.ts';
import { identify, stateOf } from '../base/processes.ts';
import type { Holder, Waiter } from '../placement/schedule.ts';
import { withLock } from './lock.ts';

export interface Claim extends Holder {
  id: string;
  name: string;
  port: number;
  /** Its launcher, or its ranks. They keep the claim alive when its owner has been killed. */
  processes: string[];
}

/** What one costep process holds and wants. */
export interface Account {
  claims: Claim[];
  waiter?: Waiter & { name: string };
}

/** The other processes' accounts, by the identity of each. */
export type Others = Record<string, Account>;

/** All costep processes of a job claim from one file, with no daemon. A dead process's claims count for nothing. */
export class Ledger {
  private readonly me = identify(process.pid);
  private readonly file: string;
  private watcher?: FSWatcher;

  constructor(private readonly path: string) {
    this.file = `${path}.json`;
  }

  /** The file is replaced whole, so reading needs no lock. */
  others(): Others {
    const others: Others = {};
    for (const [owner, account] of Object.entries(this.read())) {
      if (owner === this.me) continue;
      // Of a hundred waiting processes only the first in line matters, and `elder` checks that one.
      const hasLeft = account.claims.length > 0 && stateOf(owner) === 'gone';
      const claims = hasLeft
        ? account.claims.filter(({ processes }) => processes.some((one) => stateOf(one) !== 'gone'))
        : account.claims;
      if (claims.length > 0 || !hasLeft) others[owner] = hasLeft ? { claims } : account;
    }
    return others;
  }

  /** Lets `change` look at the others and state this process's account, with no one else in between. */
  update(change: (others: Others) => Account): Promise<void> {
    return withLock(`${this.path}.lock`, this.me, () => {
      const others = this.others();
      const mine = change(others);
      const isIdle = mine.claims.length === 0 && !mine.waiter;
      const accounts = isIdle
        ? Object.fromEntries(
            Object.entries(others).filter(
              ([owner, { claims }]) => claims.length > 0 || stateOf(owner) !== 'gone',
            ),
          )
        : { ...others, [this.me]: mine };
      if (Object.keys(accounts).length === 0) return rmSync(this.file, { force: true });
      writeFileSync(`${this.path}.new`, JSON.stringify(accounts), { mode: 0o600 });
      renameSync(`${this.path}.new`, this.file);
    });
  }

  /** Calls `changed` when the ledger is written. It is a shortcut only: callers also look from time to time. */
  watch(changed: () => void): void {
    try {
      this.watcher ??= watch(dirname(this.file), (_, name) => name === basename(this.file) && changed()).on(
        'error',
        () => {},
      );
    } catch {
      // The user's inotify instances are used up.
    }
  }

  unwatch(): void {
    this.watcher?.close();
    this.watcher = undefined;
  }

  /** Notes a run's folder, so that `status` and `verify` find it from any other folder. */
  noteRun(folder: string): void {
    appendFileSync(`${this.path}.runs`, `${folder}\n`, { mode: 0o600 });
  }

  runFolders(): string[] {
    return unique((readIfThere(`${this.path}.runs`) ?? '').split('\n').filter(Boolean));
  }

  private read(): Others {
    return JSON.parse(readIfThere(this.file) || '{}');
  }
}

export function claimsOf(others: Others): Claim[] {
  return Object.values(others).flatMap(({ claims }) => claims);
}

/** The step of another process that has waited longest, if that is since before `since`. */
export function elder(others: Others, since: number): Account['waiter'] {
  return Object.entries(others)
    .flatMap(([owner, { waiter }]) => (waiter && waiter.since < since ? [{ owner, waiter }] : []))
    .sort((a, b) => a.waiter.since - b.waiter.since)
    .find(({ owner }) => stateOf(owner) === 'running')?.waiter;
}
