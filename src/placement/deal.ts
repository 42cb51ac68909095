import { sum } from '../base/lists.ts';

/**
 * Deals `ranks` ranks to nodes with the given room, `plane` at a turn (0 fills each node), skipping
 * nodes that are full. Returns the node of each rank. The room must be enough.
 */
export function deal(room: readonly number[], ranks: number, plane: number): number[] {
  const order: number[] = [];
  let open = room.map((left, node) => ({ node, left }));
  while (order.length < ranks && open.length > 0) {
    for (const quota of open) {
      const taken = Math.min(quota.left, plane || Infinity, ranks - order.length);
      for (let i = 0; i < taken; i++) order.push(quota.node);
      quota.left -= taken;
    }
    open = open.filter(({ left }) => left > 0);
  }
  return order;
}

export function countsOf(order: readonly number[], nodes: number): number[] {
  const counts = Array<number>(nodes).fill(0);
  for (const node of order) counts[node] = (counts[node] ?? 0) + 1;
  return counts;
}

/** Ranks on each node when every node must have one and the rest are dealt `plane` at a turn. */
export function atLeastOneEach(room: readonly number[], ranks: number, plane: number): number[] | undefined {
  if (room.length > ranks || room.includes(0) || sum(room, (n) => n) < ranks) return undefined;
  const plain = countsOf(deal(room, ranks, plane), room.length);
  if (!plain.includes(0)) return plain;
  const rest = deal(
    room.map((n) => n - 1),
    ranks - room.length,
    plane,
  );
  return countsOf(rest, room.length).map((n) => n + 1);
}

/** Each node once, with its ranks a turn, if going round that list gives `hosts`. MPICH can do no more. */
export function asRound<T>(hosts: readonly T[]): [host: T, ranks: number][] | undefined {
  const round = new Map<T, number>();
  let length = 0;
  for (const host of hosts) {
    if (round.has(host) && host !== hosts[length - 1]) break;
    round.set(host, (round.get(host) ?? 0) + 1);
    length++;
  }
  return hosts.every((host, rank) => host === hosts[rank % length]) ? [...round] : undefined;
}
