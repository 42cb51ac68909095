import type { Claim, Ledger, LedgerChange, NamedWaiter } from '../../../src/engine/ports.ts';
import { Accounts } from '../../../src/ledger/accounts.ts';

/** One process's view of a ledger in memory. Those in one `job` list hear each other at once. */
export class FakeLedger implements Ledger {
  /** This process's claims, as it has posted them. */
  readonly posted = new Map<string, Claim>();
  waiter?: NamedWaiter;
  /** Makes every write fail. */
  fault?: { path: string; reason: string };
  private readonly accounts: Accounts;
  private listener = () => {};

  constructor(
    private readonly owner: string,
    private readonly job: FakeLedger[] = [],
  ) {
    this.accounts = new Accounts(owner);
    for (const other of job) this.accounts.apply(other.accounts.statementOf(other.owner));
    job.push(this);
  }

  read(): ReturnType<Ledger['read']> {
    return this.accounts.takeChanges();
  }

  async locked(action: () => void): ReturnType<Ledger['locked']> {
    if (!this.fault) action();
    return this.fault;
  }

  post(change: LedgerChange): void {
    for (const claim of change.added) this.posted.set(claim.id, claim);
    for (const id of change.removed) this.posted.delete(id);
    this.waiter = change.waiter;
    for (const ledger of this.job) {
      ledger.accounts.apply({ ...change, owner: this.owner });
      if (ledger !== this) ledger.listener();
    }
  }

  oldestWaiter(since: number): NamedWaiter | undefined {
    return this.accounts.waitersBefore(since)[0]?.waiter;
  }

  waitersAhead(since: number): number {
    return this.accounts.waitersBefore(since).length;
  }

  onChange(listener: () => void): void {
    this.listener = listener;
  }
}
