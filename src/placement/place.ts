import type { Node } from '../allocation/allocation.ts';
import { groupBy, sum } from '../base/lists.ts';
import { asRound, atLeastOneEach, countsOf, deal } from './deal.ts';
import type { Pool } from './pool.ts';
import { keyOf, type Placement, type Shape, usesGpus } from './shape.ts';

interface Offer {
  node: Node;
  room: number;
}

/** One way of looking at the pool. `place` tries the strictest first. */
interface Search {
  pool: Pool;
  shape: Shape;
  avoid?: ReadonlySet<string>;
  sharesCpus: boolean;
  reach: number;
  oneNode: boolean;
}

/** Where a step can go now, keeping off the nodes in `avoid`. The pool is not changed. */
export function place(pool: Pool, shape: Shape, avoid?: ReadonlySet<string>): Placement | undefined {
  if (pool.isPlainlyTooFull(shape)) return undefined;
  for (const sharesCpus of shape.overcommit ? [false, true] : [false]) {
    for (const { reach, oneNode } of reachesFor(pool, shape)) {
      const placement = placeBy({ pool, shape, avoid, sharesCpus, reach, oneNode });
      if (placement) return placement;
    }
  }
  return undefined;
}

/** The nodes that a shape may use at all, in the allocation's order. */
export function allowedNodes(pool: Pool, { only, excluded }: Shape): readonly Node[] {
  const { index, nodes } = pool.nodeSet;
  const positions = only?.flatMap((host) => index.get(host) ?? []).sort((a, b) => a - b);
  const allowed = positions?.flatMap((position) => nodes[position] ?? []) ?? nodes;
  const barred = excluded && new Set(excluded);
  return barred ? allowed.filter(({ name }) => !barred.has(name)) : allowed;
}

function reachesFor({ nodeSet }: Pool, shape: Shape): { reach: number; oneNode: boolean }[] {
  const isLimited = shape.gpuReach && usesGpus(shape) && nodeSet.gpuCounts.length > 1;
  if (!isLimited) return [{ reach: Infinity, oneNode: false }];
  const across = nodeSet.gpuCounts.map((reach) => ({ reach, oneNode: false }));
  return shape.gpuReach === 'job' ? across.slice(0, 1) : [{ reach: Infinity, oneNode: true }, ...across];
}

function placeBy(search: Search): Placement | undefined {
  const { pool, shape, reach } = search;
  const quotas = quotasFor(search);
  if (!quotas) return undefined;
  const used = quotas.filter(({ room }) => room > 0);
  const order = deal(
    used.map(({ room }) => room),
    shape.ranks,
    shape.plane,
  );
  if (shape.wraps && !shape.fixed && !asRound(order)) return undefined;
  return {
    hold: shape.hold,
    hosts: shape.fixed ?? order.map((index) => used[index]?.node.name ?? ''),
    shares: used.map(({ node, room }) => pool.choose(node, shape, room, reach)),
  };
}

/** The nodes to use, each with its number of ranks as `room`. */
function quotasFor(search: Search): Offer[] | undefined {
  const { shape, sharesCpus } = search;
  const { ranks, plane, fixed, nodeCount, required } = shape;
  const withCounts = (offers: Offer[], counts?: number[]) =>
    counts && offers.map(({ node }, i) => ({ node, room: counts[i] ?? 0 }));
  const rooms = (offers: Offer[]) => offers.map(({ room }) => room);

  if (fixed) {
    const wanted = groupBy(fixed, (host) => host);
    const offers = [...offersFor(search)].filter(
      ({ node, room }) => room >= (wanted.get(node.name)?.length ?? Infinity),
    );
    return offers.length === wanted.size
      ? withCounts(
          offers,
          offers.map(({ node }) => wanted.get(node.name)?.length ?? 0),
        )
      : undefined;
  }
  if (nodeCount || required) {
    const offers = chooseNodes(search, nodeCount ?? required?.length ?? 0);
    // -N spreads the ranks, and so does sharing CPUs, which would otherwise pile them on the first node.
    return (
      offers &&
      withCounts(offers, atLeastOneEach(rooms(offers), ranks, nodeCount || sharesCpus ? plane || 1 : plane))
    );
  }
  const spreads = sharesCpus && !usesGpus(shape) && !shape.maxPerNode;
  const turn = spreads ? plane || 1 : plane;
  const offers: Offer[] = [];
  let firstTurn = 0;
  for (const offer of offersFor(search)) {
    offers.push(offer);
    firstTurn += Math.min(offer.room, turn || Infinity);
    if (firstTurn >= ranks) break;
  }
  if (sum(offers, ({ room }) => room) < ranks) return undefined;
  const order = deal(rooms(offers), ranks, turn);
  return shape.wraps && plane && !asRound(order)
    ? evenRound(offers, shape)
    : withCounts(offers, countsOf(order, offers.length));
}

/** The first `count` nodes that can take an even part, or failing that the roomiest. */
function chooseNodes(search: Search, count: number): Offer[] | undefined {
  const required = new Set(search.shape.required);
  const even = Math.ceil(search.shape.ranks / count);
  const offers: Offer[] = [];
  let ample = 0;
  for (const offer of offersFor(search)) {
    offers.push(offer);
    if (offer.room >= even && ++ample === count && required.size === 0) break;
  }
  const worth = ({ node, room }: Offer) =>
    required.has(node.name) ? 2 ** 40 : ample >= count ? Math.min(room, even) : room;
  const chosen = new Set(offers.toSorted((a, b) => worth(b) - worth(a)).slice(0, count));
  const hasRequired = sum(chosen, ({ node }) => Number(required.has(node.name))) === required.size;
  return chosen.size === count && hasRequired ? offers.filter((offer) => chosen.has(offer)) : undefined;
}

/** As many nodes as can be gone round without any of them filling up. */
function evenRound(offers: Offer[], { ranks, plane }: Shape): Offer[] | undefined {
  for (let nodes = offers.length; nodes > 0; nodes--) {
    const rounds = Math.floor(ranks / (plane * nodes));
    const part = (i: number) =>
      rounds * plane + Math.max(0, Math.min(plane, ranks - (rounds * nodes + i) * plane));
    const quotas: Offer[] = [];
    for (const { node, room } of offers) {
      if (quotas.length < nodes && room >= part(quotas.length))
        quotas.push({ node, room: part(quotas.length) });
    }
    if (quotas.length === nodes) return quotas;
  }
  return undefined;
}

function* offersFor({ pool, shape, avoid, sharesCpus, reach, oneNode }: Search): Generator<Offer> {
  const nodes = allowedNodes(pool, shape);
  const key = sharesCpus || reach !== Infinity ? `${keyOf(shape)}${sharesCpus}${reach}` : keyOf(shape);
  let allFull = true;
  for (let i = pool.searchFrom.get(key) ?? 0; i < nodes.length; i++) {
    const node = nodes[i] as Node;
    const { cpus, gpus, memory, kind } = pool.room(node, shape, reach);
    const room = Math.min(
      sharesCpus ? Infinity : cpus,
      gpus,
      memory,
      kind,
      shape.maxPerNode ?? Infinity,
      shape.ranks,
    );
    if (room === 0) continue;
    if (allFull) pool.searchFrom.set(key, i);
    allFull = false;
    if (avoid?.has(node.name) || (oneNode && room < shape.ranks)) continue;
    yield { node, room };
    if (oneNode) return;
  }
}
