export function sum<T>(items: Iterable<T>, value: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += value(item);
  return total;
}

/** `Math.max(...list)` overflows the stack on long lists. */
export function maxOf<T>(items: Iterable<T>, value: (item: T) => number): number {
  let best = -Infinity;
  for (const item of items) best = Math.max(best, value(item));
  return best;
}

export function minOf<T>(items: Iterable<T>, value: (item: T) => number): number {
  return -maxOf(items, (item) => -value(item));
}

/** The first index at which `isReached` holds, in a list where it holds for all later items too. */
export function firstIndex<T>(items: ArrayLike<T>, isReached: (item: T) => boolean): number {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isReached(items[middle] as T)) high = middle;
    else low = middle + 1;
  }
  return low;
}

export function groupBy<T, K>(items: Iterable<T>, key: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) addTo(groups, key(item), item);
  return groups;
}

export function addTo<K, T>(groups: Map<K, T[]>, key: K, item: T): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}

/** What `known` has for `key`, which `make` gives the first time. */
export function remembered<K, T>(known: Map<K, T>, key: K, make: () => T): T {
  if (!known.has(key)) known.set(key, make());
  return known.get(key) as T;
}

/** Returns `compute`, remembering its result for each object, such as the `after` that many steps share. */
export function oncePerObject<Key extends object, T>(compute: (key: Key) => T): (key: Key) => T {
  const results = new WeakMap<Key, T>();
  return (key) => {
    if (!results.has(key)) results.set(key, compute(key));
    return results.get(key) as T;
  };
}

export function unique<T>(items: Iterable<T>): T[] {
  return [...new Set(items)];
}

/** Leaves out what is false, absent or empty, so that an item of a list can be written `condition && item`. */
export function present<T>(items: readonly (T | false | undefined | '' | 0)[]): T[] {
  return items.filter(Boolean) as T[];
}

/** The items in order, `size` at a time. */
export function chunksOf<T>(items: readonly T[], size: number): T[][] {
  return range(Math.ceil(items.length / size)).map((n) => items.slice(n * size, (n + 1) * size));
}

export function range(length: number, from = 0): number[] {
  const numbers: number[] = [];
  for (let i = 0; i < length; i++) numbers.push(from + i);
  return numbers;
}

/** The kernel's and Slurm's lists of numbers: "0-2,5". */
export function expandNumbers(text: string): number[] {
  return [...text.matchAll(/(\d+)(?:-(\d+))?/g)].flatMap(([, low, high]) =>
    range(Number(high ?? low) - Number(low) + 1, Number(low)),
  );
}

/** Numbers as "0-2,5", which `expandNumbers` reads. Nothing for none. */
export function rangesOf(numbers: readonly number[] = []): string | undefined {
  if (numbers.length === 0) return undefined;
  const sorted = numbers.toSorted((a, b) => a - b);
  let text = '';
  for (const [at, number] of sorted.entries()) {
    if (sorted[at - 1] !== number - 1) text += `,${number}`;
    else if (sorted[at + 1] !== number + 1) text += `-${number}`;
  }
  return text.slice(1);
}
