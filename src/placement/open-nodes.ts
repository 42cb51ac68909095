import { firstIndex } from '../base/lists.ts';

interface Search {
  /** In order, the nodes before `next` that may have room. All the others before it are full. */
  open: number[];
  next: number;
  /** How much of the list of freed nodes it has taken in. */
  seen: number;
}

/** Remembers which nodes each kind of search found full, so that a search does not slow down as nodes fill. */
export class OpenNodes {
  private readonly searches = new Map<string, Search>();
  private freed: number[] = [];

  constructor(private readonly count: number) {}

  /** The nodes for which `offerOf` has something, in order. Equal keys must give equal answers. */
  *offers<T>(key: string, offerOf: (node: number) => T | undefined): Generator<T> {
    const search = this.upToDate(key);
    const { open } = search;
    for (let i = 0; i < open.length || search.next < this.count; ) {
      if (i === open.length) open.push(search.next++);
      const offer = offerOf(open[i] as number);
      if (offer === undefined) open.splice(i, 1);
      else {
        i++;
        yield offer;
      }
    }
  }

  free(node: number): void {
    if (this.searches.size === 0) return;
    if (this.freed.push(node) > 2 * this.count + 64) this.forget();
  }

  forget(): void {
    this.searches.clear();
    this.freed = [];
  }

  private upToDate(key: string): Search {
    const search = this.searches.get(key) ?? { open: [], next: 0, seen: this.freed.length };
    this.searches.set(key, search);
    for (; search.seen < this.freed.length; search.seen++) {
      const node = this.freed[search.seen] as number;
      const at = firstIndex(search.open, (other) => other >= node);
      if (node < search.next && search.open[at] !== node) search.open.splice(at, 0, node);
    }
    return search;
  }
}
