import type { Header } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { unique } from '../base/lists.ts';
import { listed } from '../base/words.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { NodeSet } from './node-set.ts';
import { fitsIdle } from './place.ts';
import { Misfit, type Shape } from './shape.ts';

export type GpuRequest = Pick<Shape, 'gpusPerRank' | 'gpusPerNode' | 'gpuMiB' | 'gpuPart' | 'gpuType'>;

/** The GPUs that a step's options ask for, or else those of one of the job's tasks. */
export function gpuRequestOf(
  options: StepOptions,
  ranks: number,
  nodeSet: NodeSet,
  header?: Header,
): GpuRequest {
  const stated = statedGpus(options);
  const gpuType = stated?.type ?? options.gres?.gpus?.type;
  const none = { gpusPerRank: 0, gpusPerNode: 0, gpuMiB: 0, gpuType };
  if (gpuType) refuseUnknownType(gpuType, nodeSet);
  checkGpuCounts(options, ranks);
  const { 'gpus-per-task': perTask, gpus: total, 'gpu-mem': gpuMiB } = options;
  if (gpuMiB) return { ...none, gpuMiB };
  if (perTask && perTask.count % 1 > 0) return { ...none, gpuPart: perTask.count };
  if (perTask) return { ...none, gpusPerRank: perTask.count };
  if (stated && stated !== total) return { ...none, gpusPerNode: stated.count };
  if (total) return { ...none, gpusPerRank: total.count % ranks === 0 ? total.count / ranks : 0 };
  if (!header || options.overlap || options.mps) return none;
  return { ...none, gpusPerRank: Math.floor((header.gpus ?? nodeSet.gpus) / header.tasks) };
}

export function statedGpus(options: StepOptions) {
  return options['gpus-per-task'] ?? options['gpus-per-node'] ?? options.gres?.gpus ?? options.gpus;
}

export function mentionsGpus(options: StepOptions): boolean {
  return Boolean(statedGpus(options) ?? options['gpu-mem']);
}

export function asksForGpus({ options }: { options: StepOptions }): boolean {
  return Boolean(options['gpu-mem'] ?? statedGpus(options)?.count ?? options.mps);
}

/** A total that does not divide among the ranks is split evenly over the fewest nodes that can hold it. */
export function withGpuTotal(shape: Shape, total: number, nodeSet: NodeSet): Shape {
  const over = (nodeCount: number) => ({
    ...shape,
    nodeCount,
    prefersOneNode: undefined,
    gpusPerNode: total / nodeCount,
  });
  const fixedCount = shape.nodeCount ?? shape.only?.length;
  const most = fixedCount ?? Math.min(total, shape.ranks, nodeSet.nodes.length);
  for (let nodes = fixedCount ?? 1; nodes <= most; nodes++)
    if (total % nodes === 0 && (fixedCount || fitsIdle(nodeSet, [over(nodes)]))) return over(nodes);
  throw new Misfit(
    `--gpus=${total} divides evenly neither among ${shape.ranks} ranks nor over nodes that could hold them. Use --gpus-per-task or --gpus-per-node.`,
  );
}

function checkGpuCounts(options: StepOptions, ranks: number): void {
  const stated = statedGpus(options);
  const { 'gpus-per-task': perTask, gpus: total } = options;
  if (options['gpu-mem'] && stated && (stated !== perTask || stated.count !== 1)) {
    throw new Refusal(
      '--gpu-mem gives each rank a part of one GPU, so it cannot go with another count of GPUs. Keep one.',
    );
  }
  if (perTask && total && perTask.count * ranks !== total.count) {
    throw new Refusal(
      `--gpus=${total.count} is not ${ranks} ranks at --gpus-per-task=${perTask.count}. Keep one of the two.`,
    );
  }
  if (perTask && perTask.count % 1 > 0 && options.overlap)
    throw new Refusal('a part of a GPU is a claim, and --overlap claims nothing. Keep one.');
}

function refuseUnknownType(type: string, { nodes }: NodeSet): void {
  if (nodes.some(({ gpus }) => gpus.some((gpu) => gpu.type === undefined || gpu.type === type))) return;
  const types = unique(nodes.flatMap(({ gpus }) => gpus.flatMap((gpu) => gpu.type ?? [])));
  if (types.length > 0)
    throw new Misfit(`this allocation has no GPU of type ${type}. Ask for ${listed(types, 6, 'or')}.`);
}
