import type { Claim, LedgerChange } from '../engine/ports.ts';
import type { JobLedger } from '../ledger/ledger.ts';
import type { NodeSet } from '../placement/node-set.ts';
import { Pool } from '../placement/pool.ts';
import { NOTHING, type Placement, type Shape, usesGpus } from '../placement/shape.ts';
import type { FromRun, View } from './protocol.ts';

const LOOK_MS = 500;
/** A line that has stopped answering does not keep the ledger locked for longer. */
const LOCK_MS = 10_000;
const DRIVER = '.driver';

/** A claim that holds nothing, and tells all the job's lines that `claim` holds nothing against them. */
export function driverMark(claim: string): Claim {
  return { id: `${claim}${DRIVER}`, name: '', port: 0, since: 0, hold: 'none', shares: [] };
}

/** A claim on all that lies outside a room, on the room's nodes. */
export function outsideOf(room: Placement, nodeSet: NodeSet): Claim {
  const pool = new Pool(nodeSet, [
    { ...room, shares: room.shares.map((share) => ({ ...share, gpuMiB: undefined })) },
  ]);
  const shares = room.shares.flatMap(({ host }) => {
    const node = nodeSet.node(host);
    return node ? [pool.choose(node, { ...NOTHING, allCpus: true, allGpus: true }, 1)] : [];
  });
  return { id: 'outside', name: 'the rest of the job', port: 0, since: 0, hold: 'shared', shares };
}

/** Keeps a line's account in the ledger for it, since the line may run on another node. */
export class LineAccount {
  /** What it holds now. */
  readonly held = new Map<string, Claim>();
  private readonly others = new Map<string, Claim>();
  private readonly shown = new Set<string>();
  private waitsSince?: number;
  private lastView = '';
  private isClosed = false;
  private unlocking?: (changes: LedgerChange[]) => void;
  private readonly timer = setInterval(() => this.look(), LOOK_MS).unref();

  constructor(
    private readonly ledger: JobLedger,
    private readonly shape: Shape,
    private readonly send: (message: FromRun) => void,
    outside?: Claim,
  ) {
    if (outside) this.others.set(outside.id, outside);
    ledger.onChange(() => this.look());
  }

  lock(): void {
    void this.ledger.locked(async () => {
      if (this.isClosed) return;
      this.send({ type: 'locked', view: this.view() });
      const timer = setTimeout(() => this.unlock([]), LOCK_MS);
      const changes = await new Promise<LedgerChange[]>((done) => {
        this.unlocking = done;
      });
      clearTimeout(timer);
      this.postAll(changes);
    });
  }

  unlock(changes: LedgerChange[]): void {
    const { unlocking } = this;
    this.unlocking = undefined;
    if (unlocking) unlocking(changes);
    else void this.ledger.locked(() => this.postAll(changes));
  }

  /** Gives up all that the line holds and wants. */
  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.timer);
    this.unlocking?.([]);
    await this.ledger.locked(() =>
      this.postAll([{ added: [], removed: [...this.held.keys()], processes: {} }]),
    );
    this.ledger.close();
  }

  /** The line's processes may be on another node, so the run's own process keeps its claims alive. */
  private postAll(changes: LedgerChange[]): void {
    for (const change of changes) {
      for (const claim of change.added) this.held.set(claim.id, claim);
      for (const id of change.removed) this.held.delete(id);
      this.waitsSince = change.waiter?.since;
      this.ledger.post({ ...change, processes: {} });
    }
  }

  /** Tells a line that holds nothing yet what has changed. */
  private look(): void {
    if (this.held.size > 0 || this.unlocking) return;
    const view = this.view();
    const text = JSON.stringify(view);
    if (text !== this.lastView) this.send({ type: 'view', view });
    this.lastView = text;
  }

  private view(): View {
    const { ledger, others, shown } = this;
    const changes = ledger.read();
    for (const id of changes.removed) others.delete(id);
    for (const claim of changes.added) others.set(claim.id, claim);
    const counts = (id: string) => others.has(id) && !id.endsWith(DRIVER) && !others.has(`${id}${DRIVER}`);
    const added = [...others.values()].filter(({ id }) => counts(id) && !shown.has(id));
    const removed = [...shown].filter((id) => !counts(id));
    for (const { id } of added) shown.add(id);
    for (const id of removed) shown.delete(id);
    const since = this.waitsSince ?? Infinity;
    return {
      added: added.map((claim) => this.beside(claim)),
      removed,
      oldestWaiter: ledger.oldestWaiter(since),
      waitersAhead: ledger.waitersAhead(since),
    };
  }

  /** Slurm has picked an exclusive step's GPUs, so a line that needs some stays off its nodes. Any other only counts its CPUs. */
  private beside(claim: Claim): Claim {
    const mayClash = usesGpus(this.shape) && claim.shares.some(({ gpus }) => gpus.length > 0);
    return mayClash || claim.hold === 'none' ? claim : { ...claim, hold: this.shape.hold };
  }
}
