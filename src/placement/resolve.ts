import type { Allocation } from '../allocation/allocation.ts';
import { at, Refusal } from '../base/errors.ts';
import { groupBy, unique } from '../base/lists.ts';
import { listed } from '../base/words.ts';
import type { StepOptions } from '../request/options.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/template.ts';
import { asRound } from './deal.ts';
import { checkAgainstOtherNodes, holdOf, sharedReason } from './holding.ts';
import { place } from './place.ts';
import { type NodeSet, Pool } from './pool.ts';
import { type Shape, usesGpus } from './shape.ts';
import { sizeOf } from './size.ts';
import type { Form, MpiFlavour, Step } from './step.ts';

export interface Surroundings {
  allocation: Allocation;
  nodeSet: NodeSet;
  /** The flavour of each mpirun that a step names. */
  flavours: ReadonlyMap<string, MpiFlavour>;
  /** The lines of the user's own SLURM_HOSTFILE. */
  ownHosts?: string[];
}

type Gpus = Pick<Shape, 'gpusPerRank' | 'gpusPerNode' | 'gpuMiB' | 'gpuType'>;

/** Gives each requested step its whole shape, with nothing left to inherit from the job. */
export function resolveSteps(request: Request, around: Surroundings): Step[] {
  const { allocation } = around;
  // Thousands of steps usually ask for the same few things.
  const alike = [...groupBy(request.steps, ({ options }) => JSON.stringify(shaping(options))).values()];
  const drafts = alike.map((steps) => {
    const { name, options } = steps[0] as StepRequest;
    return { steps, name, form: at(name, () => draft(shaping(options), request.lone, around)) };
  });
  // A node carries one kind of step at a time, so the steps of one run are all of one kind.
  const anyShared = drafts.some(({ form }) => form.sharedBecause) && allocation.release.sharesAll;
  return drafts
    .flatMap(({ steps, name, form }) => {
      const { launcher, defaulted } = form;
      const sharedBecause =
        form.sharedBecause ?? (anyShared && !form.options.overlap ? 'sibling' : undefined);
      const shape = { ...form.shape, ...at(name, () => holdOf({ ...form, sharedBecause }, allocation)) };
      return steps.map((step) => ({ launcher, shape, defaulted, sharedBecause, ...step }));
    })
    .sort((a, b) => a.index - b.index);
}

/** Whether any step mentions GPUs. Without a job, none has any unless it does. */
export function asksForGpus({ options }: StepRequest): boolean {
  return Boolean(options['gpu-mem'] || (statedGpus(options)?.count ?? 0) > 0);
}

/** The options less those that commonly differ from step to step, none of which bears on the shape. */
function shaping({
  'job-name': _name,
  env: _env,
  output: _output,
  error: _error,
  ...rest
}: StepOptions): StepOptions {
  return rest;
}

function draft(options: StepOptions, lone: boolean, around: Surroundings): Form {
  const { allocation, nodeSet } = around;
  const { header } = allocation;
  const launcher =
    (options.launcher === 'mpirun' && around.flavours.get(options.mpirun)) ||
    (allocation.kind === 'local' ? 'local' : 'srun');
  const size = sizeOf(options, nodeSet, lone ? (header?.tasks ?? 1) : 1, around.ownHosts);
  const gpus = gpusOf(options, size.ranks, around);
  const gpusOfRank = gpus.gpuMiB ? 1 : gpus.gpusPerRank;
  if (options['cpus-per-gpu'] && !gpusOfRank)
    throw new Refusal("--cpus-per-gpu needs each rank's GPUs. Add --gpus-per-task, or use -c.");
  const cpusPerRank =
    options['cpus-per-task'] ?? ((options['cpus-per-gpu'] ?? 0) * gpusOfRank || (header?.cpusPerTask ?? 1));
  const perGpu = options['mem-per-gpu'] ?? 0;
  const shape: Shape = {
    ...size,
    ...gpus,
    cpusPerRank,
    memoryPerRank: cpusPerRank * (options['mem-per-cpu'] ?? Math.ceil((perGpu * gpusOfRank) / cpusPerRank)),
    memoryPerNode: options.mem ?? perGpu * gpus.gpusPerNode,
    threadsPerCore:
      options['threads-per-core'] ?? (options.hint && options.hint !== 'multithread' ? 1 : undefined),
    plane: options.distribution.plane,
    wraps: launcher === 'mpich' || launcher === 'intel' || undefined,
    overcommit: options.overcommit || options.overlap || undefined,
    hold: 'exclusive',
  };
  if (shape.wraps && shape.fixed && !asRound(shape.fixed)) {
    throw new Refusal(
      'this mpirun can only go round a list of nodes, and the hostfile is no such round. Use --launcher srun.',
    );
  }
  const step = {
    options,
    launcher,
    shape:
      options.gpus && !usesGpus(shape) && options.gpus.count > 0
        ? withGpuTotal(shape, options.gpus.count, nodeSet)
        : shape,
    defaulted: {
      gpus: !statedGpus(options) && !gpus.gpuMiB,
      cpus: !options['cpus-per-task'] && !options['cpus-per-gpu'],
    },
  } as const;
  checkAgainstOtherNodes(step, allocation, nodeSet);
  return { ...step, sharedBecause: sharedReason(step, allocation) };
}

function statedGpus(options: StepOptions) {
  return options['gpus-per-task'] ?? options['gpus-per-node'] ?? options.gres?.gpus ?? options.gpus;
}

function gpusOf(
  options: StepOptions,
  ranks: number,
  { allocation: { header }, nodeSet }: Surroundings,
): Gpus {
  const stated = statedGpus(options);
  const gpuType = stated?.type ?? options.gres?.gpus?.type;
  const none = { gpusPerRank: 0, gpusPerNode: 0, gpuMiB: 0, gpuType };
  if (gpuType) refuseUnknownType(gpuType, nodeSet);
  const { 'gpus-per-task': perTask, gpus: total, 'gpu-mem': gpuMiB } = options;
  if (gpuMiB) {
    if (stated && (stated !== perTask || stated.count !== 1)) {
      throw new Refusal(
        '--gpu-mem gives each rank a part of one GPU, so it cannot go with another count of GPUs. Keep one.',
      );
    }
    return { ...none, gpuMiB };
  }
  if (perTask && total && perTask.count * ranks !== total.count) {
    throw new Refusal(
      `--gpus=${total.count} is not ${ranks} ranks at --gpus-per-task=${perTask.count}. Keep one of the two.`,
    );
  }
  if (perTask) return { ...none, gpusPerRank: perTask.count };
  if (stated && stated !== total) return { ...none, gpusPerNode: stated.count };
  if (total) return { ...none, gpusPerRank: total.count % ranks === 0 ? total.count / ranks : 0 };
  return { ...none, gpusPerRank: header && !options.overlap ? Math.floor(nodeSet.gpus / header.tasks) : 0 };
}

/** A total that does not divide among the ranks is split evenly over the fewest nodes that can hold it. */
function withGpuTotal(shape: Shape, total: number, nodeSet: NodeSet): Shape {
  const over = (nodeCount: number) => ({ ...shape, nodeCount, gpusPerNode: total / nodeCount });
  const fixedCount = shape.nodeCount ?? shape.only?.length;
  for (
    let nodes = fixedCount ?? 1;
    nodes <= (fixedCount ?? Math.min(total, shape.ranks, nodeSet.nodes.length));
    nodes++
  ) {
    if (total % nodes === 0 && (fixedCount || place(new Pool(nodeSet), over(nodes)))) return over(nodes);
  }
  throw new Refusal(
    `--gpus=${total} divides evenly neither among ${shape.ranks} ranks nor over nodes that could hold them. Use --gpus-per-task or --gpus-per-node.`,
  );
}

function refuseUnknownType(type: string, { nodes }: NodeSet): void {
  if (nodes.some(({ gpus }) => gpus.some((gpu) => gpu.type === undefined || gpu.type === type))) return;
  const types = unique(nodes.flatMap(({ gpus }) => gpus.flatMap((gpu) => gpu.type ?? [])));
  if (types.length > 0)
    throw new Refusal(`this allocation has no GPU of type ${type}. Ask for ${listed(types, 6, 'or')}.`);
}
