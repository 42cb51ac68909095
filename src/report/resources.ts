import type { Allocation, Node } from '../allocation/allocation.ts';
import { foldHosts } from '../base/hostlist.ts';
import { groupBy, maxOf, present, sum } from '../base/lists.ts';
import { toThousandths } from '../base/units.ts';
import { clipped, count, listed, percent, size } from '../base/words.ts';
import type { GpuShortage } from '../engine/causes.ts';
import type { GresCounts, Placement, Shape } from '../placement/shape.ts';

/** "job 12 (3 nodes, 12 CPUs, 12 GPUs)". */
export function describeAllocation({ kind, job, inside, nodes }: Allocation): string {
  const [cpus, gpus] = [sum(nodes, (node) => node.cpus), sum(nodes, (node) => node.gpus.length)];
  const totals = present([
    kind !== 'local' && count(nodes.length, 'node'),
    count(cpus, 'CPU'),
    gpus && count(gpus, 'GPU'),
  ]);
  const withoutJob = kind === 'local' ? 'this machine' : 'the allocation';
  const outermost = job ? `job ${job.id}` : withoutJob;
  const whole = inside?.claim ? "the enclosing step's share" : outermost;
  return `${whole} (${totals.join(', ')})`;
}

/** Equal nodes on one line: "n[1-3]: 4 CPUs, 4 GPUs and 8G of memory each". */
export function describeNodes(nodes: readonly Node[]): string[] {
  const holds = ({ cpus, threads, gpus, gpuParts, gres, memoryMiB }: Node) => {
    const parts = present([
      `${count(cpus, 'CPU')}${threads > 1 ? ` (${threads} a core)` : ''}`,
      ...[...groupBy(gpus, ({ type }) => type)].map(([type, all]) => count(all.length, gpuNoun(type))),
      gpuParts && count(gpuParts.count, gpuParts.name === 'mps' ? 'MPS part' : 'shard'),
      ...gresWords(gres),
      memoryMiB && `${size(memoryMiB)} of memory`,
    ]);
    return listed(parts, 9);
  };
  return [...groupBy(nodes, (node) => `${node.hetGroup} ${holds(node)}`).values()].map((equal) => {
    const [first] = equal as [Node];
    const component = first.hetGroup === undefined ? '' : ` (component ${first.hetGroup})`;
    return `${hostList(equal.map(({ name }) => name))}${component}: ${holds(first)}${equal.length > 1 ? ' each' : ''}`;
  });
}

/** "6 ranks with 1 CPU and 1 GPU each". */
export function describeNeed(shape: Shape): string {
  const gpu = gpuNoun(shape.gpuType);
  const each = present([
    count(shape.cpusPerRank, 'CPU'),
    describeGpuOfRank(shape, gpu),
    shape.memoryPerRank && `${size(shape.memoryPerRank)} of memory`,
    ...gresWords(shape.gresPerRank),
  ]);
  const perNode = present([
    shape.gpusPerNode && count(shape.gpusPerNode, gpu),
    shape.memoryPerNode && `${size(shape.memoryPerNode)} of memory`,
    ...gresWords(shape.gresPerNode),
  ]);
  return present([
    `${count(shape.ranks, 'rank')} with ${listed(each)}${shape.ranks > 1 ? ' each' : ''}`,
    perNode.length > 0 && `${listed(perNode)} a node`,
    shape.only ? `on ${hostList(shape.only)}` : shape.nodeCount && `on ${count(shape.nodeCount, 'node')}`,
    shape.allCpus && 'all the CPUs of its nodes',
    shape.allGpus && 'all the GPUs of its nodes',
    shape.maxPerNode && `at most ${shape.maxPerNode} a node`,
    shape.excluded?.length && `off ${hostList(shape.excluded)}`,
  ]).join(', ');
}

function gpuNoun(type?: string): string {
  return type ? `${type} GPU` : 'GPU';
}

function describeGpuOfRank({ gpusPerRank, gpuMiB, gpuPart, isDealt }: Shape, gpu: string) {
  if (gpusPerRank) return count(gpusPerRank, gpu);
  if (gpuMiB) return `${gpuMiB} MiB of GPU memory`;
  if (gpuPart) return `${toThousandths(gpuPart)} of a ${gpu}`;
  return isDealt && `a shared ${gpu}`;
}

/** How much of a GPU a step has, after it ran out of memory there. */
export function describeGpuRoom({ gpuPart, mostSharers = 1 }: Pick<Shape, 'gpuPart' | 'mostSharers'>) {
  if (gpuPart) return gpuPart < 1 ? `${percent(gpuPart)} of a GPU's memory` : "all of a GPU's memory";
  return mostSharers > 1 ? `at most ${mostSharers} steps on its GPU` : 'a GPU to itself';
}

export function describeGpuShortage({ greedy }: GpuShortage): string {
  if (!greedy) return 'it ran out of GPU memory';
  return `it ran out of GPU memory: ${greedy.name} claimed ${size(greedy.claimedMiB)} of that GPU, and took ${size(greedy.usedMiB)}`;
}

function gresWords(counts: GresCounts = {}): string[] {
  return Object.entries(counts).map(([name, amount]) => `${name}:${amount}`);
}

/** "4 ranks on n1, 2 on n2". */
export function describePlacement({ shares, hosts }: Placement): string {
  const groups = [...groupBy(shares, ({ ranks }) => ranks)];
  if (groups.length > 3)
    return `${count(hosts.length, 'rank')} on ${hostList(shares.map(({ host }) => host))}, up to ${maxOf(shares, ({ ranks }) => ranks)} a node`;
  return groups
    .map(([ranks, equal], index) => {
      const where = `${equal.length > 1 ? 'each of ' : ''}${hostList(equal.map(({ host }) => host))}`;
      return `${index === 0 ? count(ranks, 'rank') : ranks} on ${where}`;
    })
    .join(', ');
}

export function hostList(hosts: Iterable<string>): string {
  return clipped(foldHosts(hosts), 120);
}

export function names(steps: readonly { name: string }[], most = 4): string {
  const all = steps.map(({ name }) => name);
  return listed(all, most);
}
