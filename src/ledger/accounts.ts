import { sum } from '../base/lists.ts';
import { processStateOf } from '../base/processes.ts';
import type { Claim, LedgerChange, NamedWaiter } from '../engine/ports.ts';

/** One process's change to its account. A statement gives the whole account instead. */
export interface LedgerLine extends LedgerChange {
  owner: string;
  isStatement?: true;
}

/** A run keeps an account for each line of its drivers, under its own identity and a number. */
export function isKeptForLine(owner: string): boolean {
  return owner.split('-').length > 2;
}

/** What one costep process holds and wants. */
interface Account {
  /** A claim's processes keep it alive when its owner has been killed. */
  claims: Map<string, { claim: Claim; processes: string[] }>;
  waiter?: NamedWaiter;
}

/** A step can stay in Slurm's list for a moment after its srun has exited. */
const REMEMBERED_CLAIMS = 256;

/** Every process's account, by its identity. An account outlives the file that it was read from. */
export class Accounts {
  /** The claims and the waits of such owners are not told. */
  overlooked: { claimsOf?: (owner: string) => boolean; waitsOf?: (owner: string) => boolean } = {};
  private readonly byOwner = new Map<string, Account>();
  private readonly added = new Map<string, Claim>();
  private removed: string[] = [];
  private readonly released: { id: string; processes: string[] }[] = [];

  constructor(private readonly me: string) {}

  /** Counts accounts and claims. */
  get size(): number {
    return sum(this.byOwner.values(), ({ claims }) => 1 + claims.size);
  }

  get hasOthers(): boolean {
    return this.byOwner.size > Number(this.byOwner.has(this.me));
  }

  isBusy(owner: string): boolean {
    const account = this.byOwner.get(owner);
    return Boolean(account && (account.claims.size > 0 || account.waiter));
  }

  /** This process holds and wants nothing, and all the others are gone. */
  isIdle(): boolean {
    if (this.isBusy(this.me)) return false;
    this.dropDead(true);
    return !this.hasOthers;
  }

  apply({ owner, added, removed, processes, waiter, isStatement }: LedgerLine): void {
    const account: Account = this.byOwner.get(owner) ?? { claims: new Map() };
    this.byOwner.set(owner, account);
    account.waiter = waiter;
    for (const claim of added) {
      if (account.claims.has(claim.id)) continue;
      account.claims.set(claim.id, { claim, processes: [] });
      if (owner !== this.me && !this.overlooked.claimsOf?.(owner)) this.added.set(claim.id, claim);
    }
    for (const [id, list] of Object.entries(processes))
      Object.assign(account.claims.get(id) ?? {}, { processes: list });
    const stated = isStatement && new Set(added.map(({ id }) => id));
    const gone = stated ? [...account.claims.keys()].filter((id) => !stated.has(id)) : removed;
    for (const id of gone) this.release(owner, account, id);
    if (isKeptForLine(owner) && !this.isBusy(owner)) this.byOwner.delete(owner);
  }

  /** Only owners that hold something are checked, unless `isThorough`. */
  dropDead(isThorough = false): void {
    for (const [owner, account] of this.byOwner) {
      if (owner === this.me || (account.claims.size === 0 && !isThorough) || processStateOf(owner) !== 'gone')
        continue;
      account.waiter = undefined;
      for (const [id, { processes }] of account.claims)
        if (processes.every((one) => processStateOf(one) === 'gone')) this.release(owner, account, id);
      if (account.claims.size === 0) this.byOwner.delete(owner);
    }
  }

  takeChanges(): { added: Claim[]; removed: string[] } {
    const changes = { added: [...this.added.values()], removed: this.removed };
    this.added.clear();
    this.removed = [];
    return changes;
  }

  /** The oldest first. Waits that began at one moment go by their owners' names, so that all agree on who is first. */
  waitersBefore(since: number): { owner: string; waiter: NamedWaiter }[] {
    const counts = (owner: string) => owner !== this.me && !this.overlooked.waitsOf?.(owner);
    return [...this.byOwner]
      .flatMap(([owner, { waiter }]) => (waiter && counts(owner) ? [{ owner, waiter }] : []))
      .filter(({ owner, waiter }) => waiter.since < since || (waiter.since === since && owner < this.me))
      .sort((a, b) => a.waiter.since - b.waiter.since || (a.owner < b.owner ? -1 : 1));
  }

  /** Whether some process holds this claim, or did a moment ago. */
  knowsClaim(id: string): boolean {
    const isHeld = [...this.byOwner.values()].some(({ claims }) => claims.has(id));
    return isHeld || this.released.some((one) => one.id === id);
  }

  /** Whether this process of this node is the launcher of such a claim. */
  knowsProcess(pid: number): boolean {
    const held = [...this.byOwner.values()].flatMap(({ claims }) => [...claims.values()]);
    const launchers = [...held, ...this.released].flatMap(({ processes }) => processes);
    return launchers.some((one) => one.startsWith(`${pid}-`));
  }

  /** One for each living process, so that a reader who has missed a whole file is put right. */
  statements(): LedgerLine[] {
    this.dropDead(true);
    return [...this.byOwner.keys()].map((owner) => this.statementOf(owner));
  }

  statementOf(owner: string): LedgerLine {
    const { claims, waiter } = this.byOwner.get(owner) ?? {};
    const held = [...(claims?.values() ?? [])];
    const processes = Object.fromEntries(held.map(({ claim, processes }) => [claim.id, processes]));
    const added = held.map(({ claim }) => claim);
    return { owner, isStatement: true, added, removed: [], processes, waiter };
  }

  private release(owner: string, { claims }: Account, id: string): void {
    const held = claims.get(id);
    if (!held) return;
    claims.delete(id);
    if (this.released.push({ id, processes: held.processes }) > REMEMBERED_CLAIMS) this.released.shift();
    if (owner !== this.me && !this.added.delete(id)) this.removed.push(id);
  }
}
