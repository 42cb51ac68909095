import type { Node } from '../allocation/allocation.ts';
import { LIMITS } from '../base/limits.ts';
import { groupBy, oncePerObject, sum } from '../base/lists.ts';
import { asRound, atLeastOneEach, countsOf, deal } from './deal.ts';
import type { NodeSet } from './node-set.ts';
import { Pool } from './pool.ts';
import { keyOf, type Placement, type Shape, usesGpus } from './shape.ts';

/** A node, and how many of a step's ranks it can take or is to take. */
interface Offer {
  node: Node;
  room: number;
}

/** How many of a node's GPUs a shared step can see, and whether it is kept to one node. */
type Reach = { reach: number; oneNode: boolean };

/** One way of looking at the pool. `place` tries the strictest first. */
interface Search extends Reach {
  pool: Pool;
  shape: Shape;
  avoid?: ReadonlySet<string>;
  sharesCpus: boolean;
}

const CROWDS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];

/** Where a step can go now, keeping off the nodes in `avoid`. The pool is not changed. */
export function place(actual: Pool, shape: Shape, avoid?: ReadonlySet<string>): Placement | undefined {
  // Nothing is in the way of a step that claims nothing.
  const pool = shape.hold === 'none' ? new Pool(actual.nodeSet) : actual;
  if (pool.isPlainlyTooFull(shape)) return undefined;
  for (const variant of variantsOn(pool.nodeSet)(shape)) {
    const placement = placeWithin(pool, variant, avoid);
    if (placement) return placement;
  }
  return undefined;
}

/** Whether the nodes could hold the shapes together, with nothing else on them. */
export function fitsIdle(nodeSet: NodeSet, shapes: readonly Shape[]): boolean {
  return placeAll(new Pool(nodeSet), shapes) !== undefined;
}

/** The narrower forms of a shape that are tried in turn. */
const variantsOn = oncePerObject((nodeSet: NodeSet) =>
  oncePerObject((shape: Shape) =>
    nodeSet.nodes.length > 1 ? byComponent(shape, nodeSet).flatMap(leastCrowdedFirst) : [shape],
  ),
);

/** A step cannot span the components of a heterogeneous job. */
function byComponent(shape: Shape, nodeSet: NodeSet): Shape[] {
  if (nodeSet.nodes[0]?.hetGroup === undefined) return [shape];
  const components = groupBy(allowedNodes({ nodeSet }, shape), ({ hetGroup }) => hetGroup);
  return [...components.values()].map((own) => ({ ...shape, only: own.map(({ name }) => name) }));
}

/** A step that is dealt GPUs looks for the emptiest, or the first node's would get all the steps that its CPUs can run. */
function leastCrowdedFirst(shape: Shape): Shape[] {
  const crowds = CROWDS.filter((crowd) => shape.isDealt && crowd < (shape.mostSharers ?? Infinity));
  return [...crowds.map((mostSharers) => ({ ...shape, mostSharers })), shape];
}

function placeWithin(pool: Pool, shape: Shape, avoid?: ReadonlySet<string>): Placement | undefined {
  for (const sharesCpus of shape.overcommit ? [false, true] : [false]) {
    for (const { reach, oneNode } of reachesFor(pool, shape, sharesCpus)) {
      const placement = placeBy({ pool, shape, avoid, sharesCpus, reach, oneNode });
      if (placement) return placement;
    }
  }
  return undefined;
}

/** Where each of the shapes would go if they started together. Keeping each to one node gives way to fitting them all. */
export function placeAll(pool: Pool, shapes: readonly Shape[]): Placement[] | undefined {
  const [first, second] = shapes;
  if (first && !second) {
    const placement = place(pool, first);
    return placement && [placement];
  }
  const placements = placeInEitherOrder(pool, shapes);
  if (placements || !shapes.some(({ prefersOneNode }) => prefersOneNode)) return placements;
  const loose = shapes.map((shape) => ({ ...shape, prefersOneNode: undefined }));
  return placeInEitherOrder(pool, loose);
}

/** In their own order, or else widest first. */
function placeInEitherOrder(pool: Pool, shapes: readonly Shape[]): Placement[] | undefined {
  const written = [...shapes.entries()];
  const widestFirst = written.toSorted(([, a], [, b]) => widthOf(b) - widthOf(a));
  return placeInOrder(pool, written) ?? placeInOrder(pool, widestFirst);
}

/** A step that names its nodes has the least choice of all. */
function widthOf({ ranks, cpusPerRank, gpusPerRank, only }: Shape): number {
  return ranks * (cpusPerRank + gpusPerRank) + (only ? 2 ** 40 : 0);
}

function placeInOrder(pool: Pool, order: [index: number, shape: Shape][]): Placement[] | undefined {
  const placements: Placement[] = [];
  const added: Placement[] = [];
  for (const [index, shape] of order) {
    const placement = place(pool, shape);
    if (!placement) break;
    placements[index] = placement;
    added.push(placement);
    pool.add(placement);
  }
  for (const placement of added) pool.remove(placement);
  return added.length === order.length ? placements : undefined;
}

/** The nodes that a shape may use at all, in the allocation's order. */
export function allowedNodes({ nodeSet }: Pick<Pool, 'nodeSet'>, { only, excluded }: Shape): readonly Node[] {
  const { index, nodes } = nodeSet;
  const positions = only?.flatMap((host) => index.get(host) ?? []).sort((a, b) => a - b);
  const allowed = positions?.flatMap((position) => nodes[position] ?? []) ?? nodes;
  const barred = excluded && new Set(excluded);
  return barred ? allowed.filter(({ name }) => !barred.has(name)) : allowed;
}

function reachesFor({ nodeSet, isIdle }: Pool, shape: Shape, sharesCpus: boolean): Reach[] {
  const isLimited = shape.gpuReach && usesGpus(shape) && nodeSet.gpuCounts.length > 1;
  if (isLimited && shape.gpuReach === 'step') {
    const across = nodeSet.gpuCounts.map((reach) => ({ reach, oneNode: false }));
    return [{ reach: Infinity, oneNode: true }, ...across];
  }
  const reach = (isLimited && nodeSet.gpuCounts[0]) || Infinity;
  const triesOneNode = shape.prefersOneNode && !sharesCpus && !isIdle;
  return (triesOneNode ? [true, false] : [false]).map((oneNode) => ({ reach, oneNode }));
}

function placeBy(search: Search): Placement | undefined {
  const { pool, shape, reach } = search;
  const quotas = quotasFor(search);
  if (!quotas) return undefined;
  const used = quotas.filter(({ room }) => room > 0);
  const order = deal(roomsOf(used), shape.ranks, shape.plane);
  if (shape.wraps && !shape.fixed && !asRound(order)) return undefined;
  return {
    hold: shape.hold,
    hosts: shape.fixed ?? order.map((index) => used[index]?.node.name ?? ''),
    shares: used.map(({ node, room }) => pool.choose(node, shape, room, reach)),
  };
}

/** The nodes to use, each with its number of ranks as `room`. */
function quotasFor(search: Search): Offer[] | undefined {
  const { fixed, nodeCount, required } = search.shape;
  if (fixed) return asListed(search, fixed);
  return nodeCount || required ? overNodes(search, nodeCount ?? required?.length ?? 0) : firstFit(search);
}

function asListed(search: Search, hosts: string[]): Offer[] | undefined {
  const wanted = groupBy(hosts, (host) => host);
  const quotas = [...offersFor(search)].flatMap(({ node, room }) => {
    const ranks = wanted.get(node.name)?.length ?? Infinity;
    return room >= ranks ? [{ node, room: ranks }] : [];
  });
  return quotas.length === wanted.size ? quotas : undefined;
}

function overNodes(search: Search, count: number): Offer[] | undefined {
  const { ranks, plane, nodeCount } = search.shape;
  const offers = chooseNodes(search, count);
  // -N spreads the ranks, and so does sharing CPUs, which would otherwise pile them on the first node.
  const turn = nodeCount || search.sharesCpus ? plane || 1 : plane;
  return offers && withCounts(offers, atLeastOneEach(roomsOf(offers), ranks, turn));
}

function firstFit(search: Search): Offer[] | undefined {
  const { shape, sharesCpus } = search;
  const { ranks, plane } = shape;
  const spreads = shape.spreads || (sharesCpus && !usesGpus(shape) && !shape.maxPerNode);
  const turn = spreads ? plane || 1 : plane;
  const offers: Offer[] = [];
  let firstTurn = 0;
  for (const offer of offersFor(search)) {
    offers.push(offer);
    firstTurn += Math.min(offer.room, turn || Infinity);
    if (firstTurn >= ranks) break;
  }
  if (sum(offers, ({ room }) => room) < ranks) return undefined;
  const order = deal(roomsOf(offers), ranks, turn);
  return shape.wraps && plane && !asRound(order)
    ? evenRound(offers, shape)
    : withCounts(offers, countsOf(order, offers.length));
}

function roomsOf(offers: Offer[]): number[] {
  return offers.map(({ room }) => room);
}

function withCounts(offers: Offer[], counts?: number[]): Offer[] | undefined {
  return counts && offers.map(({ node }, i) => ({ node, room: counts[i] ?? 0 }));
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
  const worth = ({ node, room }: Offer) => {
    if (required.has(node.name)) return 2 ** 40;
    return ample >= count ? Math.min(room, even) : room;
  };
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
  const cap = Math.min(shape.maxPerNode ?? Infinity, shape.ranks, LIMITS.perNode);
  const offerOf = (node: Node) => {
    const { cpus, gpus, memory, gres, kind, steps } = pool.room(node, shape, reach);
    const room = Math.min(sharesCpus ? Infinity : cpus, gpus, memory, gres, kind, steps, cap);
    return room >= (oneNode ? shape.ranks : 1) ? { node, room } : undefined;
  };
  const isPlain = !sharesCpus && !oneNode && reach === Infinity;
  const key = isPlain ? keyOf(shape) : `${keyOf(shape)}${sharesCpus}${oneNode}${reach}`;
  const offers = shape.only
    ? allowedNodes(pool, shape).flatMap((node) => offerOf(node) ?? [])
    : pool.openNodes.offers(key, (index) => {
        const node = pool.nodeSet.nodes[index] as Node;
        return shape.excluded?.includes(node.name) ? undefined : offerOf(node);
      });
  for (const offer of offers) {
    if (avoid?.has(offer.node.name)) continue;
    yield offer;
    if (oneNode) return;
  }
}
