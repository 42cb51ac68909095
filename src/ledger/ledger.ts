import { appendFileSync, type FSWatcher, watch } from 'node:fs';
import { basename, dirname } from 'node:path';
import { errorCode, isSystemError, orUndefined, Refusal, reasonOf } from '../base/errors.ts';
import { readIfThere } from '../base/files.ts';
import { unique } from '../base/lists.ts';
import { identify, processStateOf } from '../base/processes.ts';
import type { Ledger, LedgerChange, NamedWaiter } from '../engine/ports.ts';
import { Accounts } from './accounts.ts';
import { Lock } from './lock.ts';
import { SharedLog } from './shared-log.ts';

const CHECK_MS = 1000;
const MAX_REWRITES = 10;

/** All costep processes of a job claim from one file, with no daemon. A dead process's claims count for nothing. */
export class JobLedger implements Ledger {
  readonly accounts: Accounts;
  private readonly lock: Lock;
  private readonly log: SharedLog;
  private readonly notedRuns = new Set<string>();
  /** The file may lack this process's account: it is a new file, or a write to it failed. */
  private mustRestate = false;
  private isRestoring = false;
  private listener = () => {};
  private watcher?: FSWatcher;
  private checker?: NodeJS.Timeout;

  constructor(
    private readonly path: string,
    private readonly me = identify(process.pid),
  ) {
    this.accounts = new Accounts(me);
    this.lock = new Lock(`${path}.lock`, me);
    this.log = new SharedLog(`${path}.jsonl`);
  }

  read(): ReturnType<Ledger['read']> {
    this.catchUp();
    this.accounts.dropDead();
    return this.accounts.takeChanges();
  }

  async locked(action: () => unknown, rewritesLeft = MAX_REWRITES): ReturnType<Ledger['locked']> {
    let hasRun = false;
    try {
      await this.lock.hold(() => {
        hasRun = true;
        return action();
      });
      return undefined;
    } catch (error) {
      if (!isSystemError(error) && !(error instanceof Refusal)) throw error;
      this.mustRestate = true;
      // The folder was deleted under the write. The account has the change, so it is written again whole.
      if (errorCode(error) === 'ENOENT' && rewritesLeft > 0)
        return this.locked(hasRun ? () => this.restate() : action, rewritesLeft - 1);
      return { path: this.log.file, reason: reasonOf(error) };
    }
  }

  post(change: LedgerChange): void {
    this.catchUp();
    const line = { ...change, owner: this.me };
    this.accounts.apply(line);
    if (this.accounts.isIdle()) this.log.remove();
    else if (!this.log.exists || this.log.entries > 4 * this.accounts.size + 1024)
      this.log.replace(this.accounts.statements());
    else this.log.append(this.mustRestate ? this.accounts.statementOf(this.me) : line);
    if (this.mustRestate) this.afterNewFile();
    this.watch();
  }

  oldestWaiter(since: number): NamedWaiter | undefined {
    // Of a hundred waiting processes only the first in line matters, so only that one is checked.
    return this.accounts.waitersBefore(since).find(({ owner }) => processStateOf(owner) === 'running')
      ?.waiter;
  }

  waitersAhead(since: number): number {
    return this.accounts.waitersBefore(since).length;
  }

  onChange(listener: () => void): void {
    this.listener = listener;
  }

  /** Takes in the lines that other processes have added. */
  catchUp(): void {
    const { lines, isNewFile } = this.log.read();
    this.mustRestate ||= isNewFile;
    for (const line of lines) if (line.owner !== this.me) this.accounts.apply(line);
  }

  /** Notes a run's folder, so that `status` and `verify` find it from any other folder. */
  noteRun(folder: string): void {
    this.notedRuns.add(folder);
    appendFileSync(`${this.path}.run-processes`, `${this.me} ${folder}\n`, { mode: 0o600 });
  }

  runFolders(): string[] {
    return unique(this.runNotes().map(([, , folder = '']) => folder));
  }

  /** Those of `runFolders` in which a run may still go on. */
  liveRunFolders(): string[] {
    const live = this.runNotes().filter(([, identity = '']) => processStateOf(identity) !== 'gone');
    return unique(live.map(([, , folder = '']) => folder));
  }

  private runNotes(): RegExpExecArray[] {
    return [...(readIfThere(`${this.path}.run-processes`) ?? '').matchAll(/^(\S+) (.+)$/gm)];
  }

  close(): void {
    clearInterval(this.checker);
    this.watcher?.close();
    this.log.close();
    this.lock.close();
  }

  /** Watches for other processes' writes, and for the file's deletion, after which a newcomer would find no claim. */
  private watch(): void {
    this.checker ??= setInterval(() => this.restoreIfDeleted(), CHECK_MS).unref();
    if (this.watcher) return;
    const changed = (kind: string, name: string | null) => {
      if (kind === 'rename' && name !== null && !name.includes('.lock')) this.restoreIfDeleted();
      if (name === basename(this.log.file) && this.accounts.hasOthers) this.listener();
    };
    // The user's inotify instances may be used up.
    this.watcher = orUndefined(() => watch(dirname(this.path), { persistent: false }, changed));
    this.watcher?.on('error', () => {});
  }

  private restoreIfDeleted(): void {
    if (this.isRestoring || !this.accounts.isBusy(this.me) || (this.log.isCurrent && !this.mustRestate))
      return;
    this.isRestoring = true;
    const restore = () => {
      this.isRestoring = false;
      this.restate();
    };
    void this.locked(restore).then(() => {
      this.isRestoring = false;
    });
  }

  private restate(): void {
    this.post({ added: [], removed: [], processes: {}, waiter: this.accounts.statementOf(this.me).waiter });
  }

  /** The whole folder may be new, too. */
  private afterNewFile(): void {
    this.watcher?.close();
    this.watcher = undefined;
    const noted = this.runFolders();
    for (const folder of this.notedRuns) if (!noted.includes(folder)) this.noteRun(folder);
    this.mustRestate = false;
  }
}
