import type { Node } from '../allocation/allocation.ts';
import { maxOf, sum } from '../base/lists.ts';
import { allowedNodes, place } from './place.ts';
import { Pool } from './pool.ts';
import type { Shape } from './shape.ts';

export type Resource = 'cpus' | 'gpus' | 'memory' | 'gres' | 'kind' | 'steps';

/** Why a shape has no room in a pool. */
export interface Shortage {
  /** How many of its ranks there is room for. */
  fittingRanks: number;
  /** The resources that fall short, the scarcest first. None when only the layout is at fault. */
  lacking: Resource[];
  /** Nodes whose GPUs cannot all be used, because the job has too few CPUs there. */
  lopsided: Node[];
  /** Nodes on which CPUs are left over in cores that other ranks hold. */
  wholeCores: boolean;
  /** The step would fit if a shared step could see all the GPUs of uneven nodes. */
  outOfReach: boolean;
  /** The step would fit if its ranks could share CPUs. */
  overcommitHelps: boolean;
  /** The most that one node has, for a rank that is too large for any. */
  largest: { cpus: number; gpus: number; memoryMiB: number };
}

export function shortageOf(pool: Pool, shape: Shape): Shortage {
  const nodes = allowedNodes(pool, shape);
  const rooms = nodes.map((node) => {
    const room = pool.room(node, shape);
    return shape.overcommit ? { ...room, cpus: Infinity } : room;
  });
  const ranksBy = (...resources: Resource[]) => {
    const cap = Math.min(shape.maxPerNode ?? Infinity, shape.ranks);
    const each = rooms.map((room) => resources.reduce((n, name) => Math.min(n, room[name]), cap));
    return sum(shape.nodeCount ? each.sort((a, b) => b - a).slice(0, shape.nodeCount) : each, (n) => n);
  };
  const all: Resource[] = ['gpus', 'cpus', 'memory', 'gres', 'kind', 'steps'];
  const fittingRanks = ranksBy(...all);
  const alone = all.filter((name) => ranksBy(name) < shape.ranks);
  const inCombination = all.filter(
    (name) => ranksBy(...all.filter((other) => other !== name)) > fittingRanks,
  );
  const scarce = alone.length > 0 ? alone : inCombination;
  const empty = new Pool(pool.nodeSet);
  const isLopsided = (node: Node) => {
    const { cpus, gpus } = empty.room(node, shape);
    return gpus !== Infinity && cpus < gpus;
  };
  const isOdd = nodes.some(({ threads }) => shape.cpusPerRank % threads !== 0);
  const overcommitHelps = !shape.overcommit && place(pool, { ...shape, overcommit: true }) !== undefined;
  return {
    fittingRanks,
    lacking: (fittingRanks >= shape.ranks ? [] : scarce).sort((a, b) => ranksBy(a) - ranksBy(b)),
    lopsided: overcommitHelps && shape.gpusPerRank > 0 ? nodes.filter(isLopsided) : [],
    wholeCores: overcommitHelps && nodes.some(({ threads }) => threads > 1) && (isOdd || pool.hasIdleThreads),
    outOfReach: shape.gpuReach !== undefined && place(pool, { ...shape, gpuReach: undefined }) !== undefined,
    overcommitHelps,
    largest: {
      cpus: maxOf(nodes, ({ cpus }) => cpus),
      gpus: maxOf(nodes, ({ gpus }) => gpus.length),
      memoryMiB: maxOf(nodes, ({ memoryMiB }) => memoryMiB ?? Infinity),
    },
  };
}
