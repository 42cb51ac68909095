import type { Allocation, Node } from '../allocation/allocation.ts';
import { headerOn } from '../allocation/components.ts';
import { maxOf, minOf } from '../base/lists.ts';
import type { LaunchSpec } from './launcher.ts';

const GPU_PART = /^(shard|mps)(:|$)/;

/** What a step asks srun's `--gres` for, beside whole GPUs. */
export function otherGresOf(spec: LaunchSpec): string[] {
  return spec.step.options.gres?.others ?? defaultGpuParts(spec);
}

/** It has shards, or a part of an MPS server. Slurm then sets CUDA_VISIBLE_DEVICES to a GPU that others use too. */
export function usesGpuParts(spec: LaunchSpec): boolean {
  return otherGresOf(spec).some((entry) => GPU_PART.test(entry));
}

/** A step that says nothing of GPUs gets its ranks' part of the job's shards, and at least one. */
function defaultGpuParts({ step, placement, allocation, nodeSet }: LaunchSpec): string[] {
  const first = nodeSet.node(placement.hosts[0] ?? '');
  if (!first?.gpuParts || !step.defaulted.gpus) return [];
  const held = minOf(placement.shares, ({ host }) => nodeSet.node(host)?.gpuParts?.count ?? 0);
  if (held === 0) return [];
  const ranks = maxOf(placement.shares, (share) => share.ranks);
  // Slurm does not count what a shared step asks for.
  const part = step.shape.hold === 'exclusive' ? Math.min(1, ranks / tasksPerNode(allocation, first)) : 1;
  const { name, type } = first.gpuParts;
  return [[name, type, Math.max(1, Math.floor(held * part))].filter(Boolean).join(':')];
}

function tasksPerNode(allocation: Allocation, node: Node): number {
  const nodes = allocation.nodes.filter(({ hetGroup }) => hetGroup === node.hetGroup);
  return Math.ceil((headerOn(allocation, node.name)?.tasks ?? 1) / nodes.length);
}
