import { firstIndex } from '../base/lists.ts';
import { placeAll } from './place.ts';
import type { GpuBudget, Pool } from './pool.ts';
import { type Holder, keyOf, type Shape } from './shape.ts';

/**
 * The holders in some order, and a pool that holds only the first so many of them. Placing a wide step is
 * costly, so it keeps its last answer until one of those holders changes.
 */
export class RankedHolders {
  private count = 0;
  /** Breaks ties, so that a holder is found by bisection. */
  private readonly serials = new Map<Holder, number>();
  private serial = 0;
  private known?: { key: string; hosts?: ReadonlySet<string>; isLargest?: boolean };

  constructor(
    private readonly pool: Pool,
    private readonly sorted: Holder[],
    private readonly rank: (holder: Holder) => number,
  ) {
    for (const holder of sorted) this.serials.set(holder, this.serial++);
    sorted.sort((a, b) => this.compare(a, b));
  }

  /** The first holder that the pool leaves out. */
  get next(): Holder | undefined {
    return this.sorted[this.count];
  }

  /** Makes the pool hold those whose rank is at most `rank`. */
  holdUpTo(rank: number): void {
    while (this.count > 0 && this.rank(this.sorted[this.count - 1] as Holder) > rank) this.retreat();
    while (this.next && this.rank(this.next) <= rank) this.advance();
  }

  /** Makes the pool hold as many as leave room for the shapes. Returns whether even an empty pool has that. */
  holdMostBeside(shapes: readonly Shape[]): boolean {
    let fits = Boolean(this.hostsFor(shapes));
    if (this.known?.isLargest) return fits;
    while (fits && this.next) {
      this.advance();
      fits = Boolean(this.hostsFor(shapes));
    }
    while (!fits && this.count > 0) {
      this.retreat();
      fits = Boolean(this.hostsFor(shapes));
    }
    if (this.known) this.known.isLargest = true;
    return fits;
  }

  /** The nodes that the shapes would take in the pool, if they fit. */
  hostsFor(shapes: readonly Shape[]): ReadonlySet<string> | undefined {
    const key = shapes.map(keyOf).join();
    if (this.known?.key !== key) {
      const shares = placeAll(this.pool, shapes)?.flatMap((placement) => placement.shares);
      this.known = { key, hosts: shares && new Set(shares.map(({ host }) => host)) };
    }
    return this.known.hosts;
  }

  add(holder: Holder): void {
    this.serials.set(holder, this.serial++);
    const at = this.indexOf(holder);
    this.sorted.splice(at, 0, holder);
    this.changedAt(at);
    if (at >= this.count) return;
    this.count++;
    this.pool.add(holder);
  }

  remove(holder: Holder): void {
    const at = this.indexOf(holder);
    this.sorted.splice(at, 1);
    this.serials.delete(holder);
    this.changedAt(at);
    if (at >= this.count) return;
    this.count--;
    this.pool.remove(holder);
  }

  setBudget(budget: GpuBudget): void {
    this.pool.setBudget(budget);
    this.known = undefined;
  }

  private changedAt(index: number): void {
    if (index < this.count) this.known = undefined;
    else if (index === this.count && this.known) this.known.isLargest = false;
  }

  private advance(): void {
    this.pool.add(this.sorted[this.count++] as Holder);
    this.known = undefined;
  }

  private retreat(): void {
    this.pool.remove(this.sorted[--this.count] as Holder);
    this.known = undefined;
  }

  private indexOf(holder: Holder): number {
    return firstIndex(this.sorted, (other) => this.compare(other, holder) >= 0);
  }

  private compare(a: Holder, b: Holder): number {
    return this.rank(a) - this.rank(b) || (this.serials.get(a) ?? 0) - (this.serials.get(b) ?? 0);
  }
}
