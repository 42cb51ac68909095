import type { NodeSet } from './node-set.ts';
import { type GpuBudget, Pool } from './pool.ts';
import { RankedHolders } from './ranked-holders.ts';
import type { Holder, Shape } from './shape.ts';

/**
 * Who holds what. Beside the pool of what is free now, it keeps the two pools that reservations are
 * worked out on. All three are updated, so a scheduling pass costs the same however many steps run.
 */
export class Occupancy {
  readonly pool: Pool;
  private readonly holders = new Set<Holder>();
  private untimed = 0;
  private oldestFirst?: RankedHolders;
  private lastingFirst?: RankedHolders;

  constructor(
    readonly nodeSet: NodeSet,
    holders: Iterable<Holder> = [],
    public budget?: GpuBudget,
  ) {
    this.pool = new Pool(nodeSet, [], budget);
    for (const holder of holders) this.add(holder);
  }

  /** Every holder has an estimate. */
  get isTimed(): boolean {
    return this.holders.size > 0 && this.untimed === 0;
  }

  add(holder: Holder): void {
    if (holder.hold === 'none') return;
    this.holders.add(holder);
    this.untimed += Number(holder.endsAt === undefined);
    for (const view of [this.pool, this.oldestFirst, this.lastingFirst]) view?.add(holder);
  }

  remove(holder: Holder): void {
    if (!this.holders.delete(holder)) return;
    this.untimed -= Number(holder.endsAt === undefined);
    for (const view of [this.pool, this.oldestFirst, this.lastingFirst]) view?.remove(holder);
  }

  setBudget(budget: GpuBudget): void {
    this.budget = budget;
    for (const view of [this.pool, this.oldestFirst, this.lastingFirst]) view?.setBudget(budget);
  }

  /** The nodes that the shapes would take without the holders that came after `since`, if they would fit. */
  hostsBesideOlder(shapes: readonly Shape[], since: number): ReadonlySet<string> | undefined {
    this.oldestFirst ??= this.rankedBy((holder) => holder.since);
    this.oldestFirst.holdUpTo(since);
    return this.oldestFirst.hostsFor(shapes);
  }

  /** By the estimates, the first moment at which the shapes fit: `-Infinity` for now, and `Infinity` for never. */
  earliestFit(shapes: readonly Shape[]): number {
    this.lastingFirst ??= this.rankedBy(({ endsAt = Infinity }) => -endsAt);
    if (!this.lastingFirst.holdMostBeside(shapes)) return Infinity;
    const { next } = this.lastingFirst;
    return next ? (next.endsAt ?? Infinity) : -Infinity;
  }

  private rankedBy(rank: (holder: Holder) => number): RankedHolders {
    return new RankedHolders(new Pool(this.nodeSet, [], this.budget), [...this.holders], rank);
  }
}
