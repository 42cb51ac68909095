import type { Node } from '../allocation/allocation.ts';
import { minOf } from '../base/lists.ts';
import type { NodeSet } from './node-set.ts';
import type { GresCounts, Placement, Shape } from './shape.ts';

const UNITS = 'KMGTP';

/** Reads `--gres` entries such as "nvme:fast:60". Those that the job does not count are left to Slurm. */
export function gresCounts(entries: readonly string[], { nodes }: NodeSet): GresCounts | undefined {
  const counts: GresCounts = {};
  for (const entry of entries) {
    const [name = ''] = entry.replace(/^gres[/:]/, '').split(':');
    const [, amount = 1, unit] = /:(\d+)([KMGTP])?$/i.exec(entry) ?? [];
    const count = Number(amount) * 1024 ** (unit ? UNITS.indexOf(unit.toUpperCase()) + 1 : 0);
    if (count > 0 && nodes.some(({ gres }: Node) => gres && Object.hasOwn(gres, name)))
      counts[name] = (counts[name] ?? 0) + count;
  }
  return Object.keys(counts).length > 0 ? counts : undefined;
}

/** For srun's `--gres`, which takes one count for all of a step's nodes: the least that it holds on any. */
export function gresEntries({ shares }: Placement): string[] {
  return Object.keys(shares[0]?.gres ?? {}).map(
    (name) => `${name}:${minOf(shares, ({ gres }) => gres?.[name] ?? 0)}`,
  );
}

/** What `ranks` ranks of a shape hold on one node. */
export function gresOfRanks({ gresPerNode, gresPerRank }: Shape, ranks: number): GresCounts | undefined {
  return gresPerRank ? plusGres(gresPerNode, gresPerRank, ranks) : gresPerNode;
}

export function plusGres(base: GresCounts | undefined, added: GresCounts, times: number): GresCounts {
  const counts = { ...base };
  for (const [name, each] of Object.entries(added)) counts[name] = (counts[name] ?? 0) + each * times;
  return counts;
}

/** How many ranks of a shape a node's generic resources have room for, beside those `held`. */
export function gresRoom(node: Node, held: GresCounts | undefined, shape: Shape): number {
  const { gresPerNode, gresPerRank } = shape;
  if (!gresPerNode && !gresPerRank) return Infinity;
  return minOf(Object.keys({ ...gresPerNode, ...gresPerRank }), (name) => {
    const free = (node.gres?.[name] ?? 0) - (held?.[name] ?? 0) - (gresPerNode?.[name] ?? 0);
    const each = gresPerRank?.[name];
    if (free < 0) return 0;
    return each ? Math.floor(free / each) : Infinity;
  });
}
