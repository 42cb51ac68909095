import type { NodeSet } from '../placement/node-set.ts';
import { Occupancy } from '../placement/occupancy.ts';
import { freePort } from '../placement/rendezvous.ts';
import type { HeldStart } from '../placement/schedule.ts';
import type { Claim, Ledger, LedgerChange, NamedWaiter } from './ports.ts';

/** This run's claims and the other processes', kept in step with the ledger. */
export class Claims {
  occupancy: Occupancy;
  /** When any process last started a step. */
  lastStart = -Infinity;
  private readonly byId = new Map<string, Claim>();
  private readonly others = new Set<string>();
  private readonly portsInUse = new Set<number>();
  private unposted = noChange();
  private postedWait?: number;
  /** A wait is posted with the nodes that it may use. */
  private isWaitOutdated = false;

  constructor(
    private readonly ledger: Ledger,
    nodeSet: NodeSet,
  ) {
    this.occupancy = new Occupancy(nodeSet);
  }

  get all(): Claim[] {
    return [...this.byId.values()];
  }

  /** Another process holds something. */
  get hasOthers(): boolean {
    return this.others.size > 0;
  }

  get ofOthers(): Claim[] {
    return this.all.filter(({ id }) => this.others.has(id));
  }

  has(id: string): boolean {
    return this.byId.has(id);
  }

  /** Whether the ledger lacks a change of this run's. */
  get isDirty(): boolean {
    const { added, removed, processes } = this.unposted;
    return added.length + removed.length + Object.keys(processes).length > 0;
  }

  isPosted(waiter: NamedWaiter | undefined): boolean {
    return !this.isDirty && !this.isWaitOutdated && waiter?.since === this.postedWait;
  }

  /** Takes in what the other processes have done. */
  refresh(): void {
    const { added, removed } = this.ledger.read();
    for (const id of removed) this.forget(id);
    for (const claim of added) {
      this.occupancy.add(claim);
      if (claim.hold !== 'none') this.others.add(claim.id);
      this.remember(claim);
    }
  }

  /** Makes a claim of a start, whose room is held already. */
  claim(id: string, { step, holder }: HeldStart): Claim {
    const claim = Object.assign(holder, { id, name: step.name, port: freePort(id, this.portsInUse) });
    this.remember(claim);
    this.unposted.added.push(claim);
    return claim;
  }

  /** On a busy machine a launch can come well after its claim, and `--stagger` counts from the launch. */
  noteLaunch(id: string, processes: string[], at: number): void {
    this.lastStart = Math.max(this.lastStart, at);
    if (processes.length > 0) this.unposted.processes[id] = processes;
  }

  release(id: string): void {
    this.forget(id);
    this.unposted.removed.push(id);
  }

  /** Only while the ledger is locked. */
  post(waiter: NamedWaiter | undefined): void {
    const change = { ...this.unposted, waiter };
    [this.unposted, this.postedWait, this.isWaitOutdated] = [noChange(), waiter?.since, false];
    this.ledger.post(change);
  }

  setNodes(nodeSet: NodeSet): void {
    this.isWaitOutdated = true;
    this.occupancy = new Occupancy(nodeSet, this.byId.values(), this.occupancy.budget);
  }

  private remember(claim: Claim): void {
    this.byId.set(claim.id, claim);
    this.portsInUse.add(claim.port);
    this.lastStart = Math.max(this.lastStart, claim.since);
  }

  private forget(id: string): void {
    const claim = this.byId.get(id);
    if (!claim) return;
    this.byId.delete(id);
    this.others.delete(id);
    this.portsInUse.delete(claim.port);
    this.occupancy.remove(claim);
  }
}

function noChange(): LedgerChange {
  return { added: [], removed: [], processes: {} };
}
