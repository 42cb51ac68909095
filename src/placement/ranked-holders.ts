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
  private known?: { key: string; hosts?: ReadonlySet<string>; isLargest?: boolean };

  constructor(
    private readonly pool: Pool,
    private readonly sorted: Holder[],
    private readonly rank: (holder: Holder) => number,
  ) {
    sorted.sort((a, b) => rank(a) - rank(b));
  }

  /** The first holder that the pool leaves out. */
  get next(): Holder | undefined {
    return this.sorted[this.count];
  }

  /** Makes the pool hold those whose rank is at most `rank`. */
  holdUpTo(rank: number): void {
    while (this.last && this.rank(this.last) > rank) this.letGo(this.last);
    while (this.next && this.rank(this.next) <= rank) this.hold(this.next);
  }

  /** Makes the pool hold as many as leave room for the shapes. Returns whether even an empty pool has that. */
  holdMostBeside(shapes: readonly Shape[]): boolean {
    const fits = () => this.hostsFor(shapes) !== undefined;
    const fitsNow = fits();
    if (this.known?.isLargest) return fitsNow;
    while (this.next && fits()) this.hold(this.next);
    while (!fits() && this.last) this.letGo(this.last);
    if (this.known) this.known.isLargest = true;
    return fits();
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
    const at = firstIndex(this.sorted, (other) => this.rank(other) > this.rank(holder));
    this.sorted.splice(at, 0, holder);
    if (at < this.count) this.hold(holder);
    else if (at === this.count && this.known) this.known.isLargest = false;
  }

  remove(holder: Holder): void {
    const firstOfRank = firstIndex(this.sorted, (other) => this.rank(other) >= this.rank(holder));
    const at = this.sorted.indexOf(holder, firstOfRank);
    this.sorted.splice(at, 1);
    if (at < this.count) this.letGo(holder);
    else if (at === this.count && this.known) this.known.isLargest = false;
  }

  setBudget(budget: GpuBudget): void {
    this.pool.setBudget(budget);
    this.known = undefined;
  }

  /** The last holder that the pool holds. */
  private get last(): Holder | undefined {
    return this.sorted[this.count - 1];
  }

  private hold(holder: Holder): void {
    this.pool.add(holder);
    this.count++;
    this.known = undefined;
  }

  private letGo(holder: Holder): void {
    this.pool.remove(holder);
    this.count--;
    this.known = undefined;
  }
}
