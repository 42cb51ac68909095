import { firstIndex } from '../base/lists.ts';
import type { NodeSet } from './node-set.ts';
import { type GpuBudget, Pool } from './pool.ts';
import type { Held } from './shape.ts';

/** Something that holds resources now. */
export interface Holder extends Held {
  since: number;
  /** From its estimate. */
  endsAt?: number;
}

/**
 * Who holds what. Beside the pool of what is free now, it keeps the two pools that reservations are
 * worked out on. All three are updated, so a scheduling pass costs the same however many steps run.
 */
export class Occupancy {
  readonly pool: Pool;
  private readonly holders = new Set<Holder>();
  private untimed = 0;
  private oldestFirst?: Leaders;
  private lastingFirst?: Leaders;

  constructor(
    readonly nodeSet: NodeSet,
    holders: Iterable<Holder> = [],
    private budget?: GpuBudget,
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
    for (const pool of [this.pool, this.oldestFirst?.pool, this.lastingFirst?.pool]) pool?.setBudget(budget);
  }

  /** The pool as it would be without the holders that came after `since`. */
  poolOfSeniors(since: number): Pool {
    this.oldestFirst ??= this.leadersBy((holder) => holder.since);
    const view = this.oldestFirst;
    while (view.last && view.last.since > since) view.retreat();
    while (view.next && view.next.since <= since) view.advance();
    return view.pool;
  }

  /** By the estimates, the first moment at which `fits` holds: `-Infinity` for now, and nothing for never. */
  earliest(fits: (pool: Pool) => boolean): number | undefined {
    this.lastingFirst ??= this.leadersBy(({ endsAt = Infinity }) => -endsAt);
    const view = this.lastingFirst;
    let fitted = fits(view.pool);
    while (fitted && view.next) {
      view.advance();
      fitted = fits(view.pool);
    }
    while (!fitted && view.last) {
      view.retreat();
      fitted = fits(view.pool);
    }
    if (!fitted) return undefined;
    return view.next ? (view.next.endsAt ?? Infinity) : -Infinity;
  }

  private leadersBy(rank: (holder: Holder) => number): Leaders {
    return new Leaders(new Pool(this.nodeSet, [], this.budget), [...this.holders], rank);
  }
}

/** The holders in some order, and a pool that holds only the first so many of them. */
class Leaders {
  private count = 0;
  /** Breaks ties, so that a holder is found by bisection. */
  private readonly serials = new Map<Holder, number>();
  private serial = 0;

  constructor(
    readonly pool: Pool,
    private readonly sorted: Holder[],
    private readonly rank: (holder: Holder) => number,
  ) {
    for (const holder of sorted) this.serials.set(holder, this.serial++);
    sorted.sort((a, b) => this.compare(a, b));
  }

  get last(): Holder | undefined {
    return this.sorted[this.count - 1];
  }

  get next(): Holder | undefined {
    return this.sorted[this.count];
  }

  advance(): void {
    this.pool.add(this.sorted[this.count++] as Holder);
  }

  retreat(): void {
    this.pool.remove(this.sorted[--this.count] as Holder);
  }

  add(holder: Holder): void {
    this.serials.set(holder, this.serial++);
    const at = this.indexOf(holder);
    this.sorted.splice(at, 0, holder);
    if (at >= this.count) return;
    this.count++;
    this.pool.add(holder);
  }

  remove(holder: Holder): void {
    const at = this.indexOf(holder);
    this.sorted.splice(at, 1);
    this.serials.delete(holder);
    if (at >= this.count) return;
    this.count--;
    this.pool.remove(holder);
  }

  private indexOf(holder: Holder): number {
    return firstIndex(this.sorted, (other) => this.compare(other, holder) >= 0);
  }

  private compare(a: Holder, b: Holder): number {
    return this.rank(a) - this.rank(b) || (this.serials.get(a) ?? 0) - (this.serials.get(b) ?? 0);
  }
}
