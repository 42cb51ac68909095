import type { Allocation } from '../allocation/allocation.ts';
import { at, Refusal } from '../base/errors.ts';
import { groupBy, unique } from '../base/lists.ts';
import { listed } from '../base/words.ts';
import { handsOn } from '../request/options/srun.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { forComponent } from './components.ts';
import { asRound } from './deal.ts';
import { withFittingDefaults } from './defaults.ts';
import { gresCounts } from './gres.ts';
import { checkAgainstOtherNodes, holdOf, sharedReason } from './holding.ts';
import { Misfit } from './misfit.ts';
import type { NodeSet } from './node-set.ts';
import { callsSrun } from './own-srun.ts';
import { place } from './place.ts';
import { Pool } from './pool.ts';
import { onEveryNode } from './setup.ts';
import { NOTHING, type Shape, usesGpus } from './shape.ts';
import { type Size, sizeOf } from './size.ts';
import type { Form, LauncherChoice, LauncherQuestion, SharedReason, Step } from './step.ts';

export interface PlacementContext {
  allocation: Allocation;
  nodeSet: NodeSet;
  launcherFor: (question: Pick<LauncherQuestion, 'options' | 'ranks' | 'lone'>) => LauncherChoice;
  /** The lines of the user's own SLURM_HOSTFILE. */
  ownHosts?: string[];
  /** Whether the step with this index need not fit. If it does not, it comes back marked `tooLarge`. */
  mayMisfit?: (index: number) => boolean;
}

type Gpus = Pick<Shape, 'gpusPerRank' | 'gpusPerNode' | 'gpuMiB' | 'gpuType'>;

/** Gives each requested step its whole shape, with nothing left to inherit from the job. */
export function resolveSteps(request: Request, context: PlacementContext): Step[] {
  const { allocation } = context;
  // Thousands of steps usually ask for the same few things.
  const alike = [...groupBy(request.steps, ({ options }) => JSON.stringify(shaping(options))).values()];
  const drafts = alike.map((steps) => {
    const { name, options } = steps[0] as StepRequest;
    const mayMisfit = steps.every(({ index }) => context.mayMisfit?.(index));
    const form = at(name, () => (mayMisfit ? draftOrMisfit : draft)(shaping(options), request.lone, context));
    const mayShare = allocation.kind !== 'local' && allocation.release.sharesAll && !options.overlap;
    if (mayShare && steps.some(callsSrun)) form.sharedBecause ??= 'own-srun';
    return { steps, name, form, mayMisfit };
  });
  // A node carries one kind of step at a time, so the steps of one run are all of one kind.
  const reasons = new Set(
    drafts.flatMap(({ form }) => (allocation.release.sharesAll && form.sharedBecause) || []),
  );
  const idle = new Pool(context.nodeSet);
  return drafts
    .flatMap(({ steps, name, form, mayMisfit }) => {
      const { launcher, defaulted, unfitDefaults } = form;
      const sharedBecause =
        form.sharedBecause ?? (followsSiblings(form.options, reasons) ? 'sibling' : undefined);
      const shape = { ...form.shape, ...at(name, () => holdOf({ ...form, sharedBecause }, allocation)) };
      const tooLarge = (mayMisfit && !place(idle, shape)) || undefined;
      return steps.map(
        (step): Step => ({ launcher, shape, defaulted, sharedBecause, unfitDefaults, tooLarge, ...step }),
      );
    })
    .map((step) => onEveryNode(step, context.nodeSet))
    .sort((a, b) => a.index - b.index);
}

/** A step that names nodes or GPUs which the job lacks gets a shape that fits nowhere. */
function draftOrMisfit(options: StepOptions, lone: boolean, context: PlacementContext): Form {
  try {
    return draft(options, lone, context);
  } catch (error) {
    if (!(error instanceof Misfit)) throw error;
    const ranks = options.ntasks ?? options.nodes?.min ?? 1;
    const { launcher } = context.launcherFor({ options, ranks, lone });
    const shape = { ...NOTHING, ranks, cpusPerRank: 1, only: [] };
    return { options, launcher, shape, defaulted: { gpus: false, cpus: false } };
  }
}

/** A step that allows no shell in front of its ranks cannot be given cores, so it takes turns with packed ones. */
function followsSiblings(options: StepOptions, reasons: ReadonlySet<SharedReason>): boolean {
  const isBare = handsOn(options['launcher-arg'] ?? [], 'multi-prog', 'bcast');
  return !options.overlap && [...reasons].some((reason) => reason !== 'packed' || !isBare);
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
  chdir: _chdir,
  template: _template,
  writes: _writes,
  reads: _reads,
  result: _result,
  ...rest
}: StepOptions): StepOptions {
  return rest;
}

function draft(stated: StepOptions, lone: boolean, whole: PlacementContext): Form {
  const { options, allocation } = forComponent(stated, whole.allocation);
  const context = { ...whole, allocation };
  const { nodeSet } = context;
  const size = sizeOf(options, nodeSet, lone ? (allocation.header?.tasks ?? 1) : 1, context.ownHosts);
  const { launcher, wraps, inWorker, sharedBecause } = context.launcherFor({
    options,
    ranks: size.ranks,
    lone,
  });
  if (wraps && size.fixed && !asRound(size.fixed)) {
    throw new Refusal(
      'this mpirun can only go round a list of nodes, and the hostfile is no such round. Use --launcher srun.',
    );
  }
  const gpus = gpusOf(options, size.ranks, context);
  const shape: Shape = {
    ...size,
    ...gpus,
    ...cpusAndMemory(options, gpus, allocation),
    gresPerNode: gresCounts(options.gres?.others ?? [], nodeSet),
    plane: options.distribution.plane,
    wraps,
    inWorker,
    overcommit: options.overcommit || options.overlap || undefined,
    prefersOneNode: prefersOneNode(options, size) || undefined,
    hold: 'exclusive',
  };
  const hasLooseTotal = options.gpus && !usesGpus(shape) && options.gpus.count > 0;
  const asked = {
    options,
    launcher,
    sharedBecause,
    shape: hasLooseTotal ? withGpuTotal(shape, options.gpus?.count ?? 0, nodeSet) : shape,
    defaulted: {
      gpus: !statedGpus(options) && !gpus.gpuMiB,
      cpus: !options['cpus-per-task'] && !options['cpus-per-gpu'],
    },
  };
  const step = withFittingDefaults(asked, nodeSet, allocation.header);
  checkAgainstOtherNodes(step, allocation, nodeSet);
  return { ...step, sharedBecause: sharedReason(step, allocation) };
}

function prefersOneNode({ distribution }: StepOptions, { ranks, nodeCount, required, fixed }: Size): boolean {
  return !distribution.isStated && ranks > 1 && !nodeCount && !required && !fixed;
}

function cpusAndMemory(options: StepOptions, gpus: Gpus, { header }: Allocation) {
  const gpusOfRank = gpus.gpuMiB ? 1 : gpus.gpusPerRank;
  if (options['cpus-per-gpu'] && !gpusOfRank)
    throw new Refusal("--cpus-per-gpu needs each rank's GPUs. Add --gpus-per-task, or use -c.");
  const cpusPerRank =
    options['cpus-per-task'] ?? ((options['cpus-per-gpu'] ?? 0) * gpusOfRank || (header?.cpusPerTask ?? 1));
  const perGpu = options['mem-per-gpu'] ?? 0;
  return {
    cpusPerRank,
    memoryPerRank: cpusPerRank * (options['mem-per-cpu'] ?? Math.ceil((perGpu * gpusOfRank) / cpusPerRank)),
    memoryPerNode: options.mem ?? perGpu * gpus.gpusPerNode,
    threadsPerCore:
      options['threads-per-core'] ?? (options.hint && options.hint !== 'multithread' ? 1 : undefined),
  };
}

function statedGpus(options: StepOptions) {
  return options['gpus-per-task'] ?? options['gpus-per-node'] ?? options.gres?.gpus ?? options.gpus;
}

function gpusOf(
  options: StepOptions,
  ranks: number,
  { allocation: { header }, nodeSet }: PlacementContext,
): Gpus {
  const stated = statedGpus(options);
  const gpuType = stated?.type ?? options.gres?.gpus?.type;
  const none = { gpusPerRank: 0, gpusPerNode: 0, gpuMiB: 0, gpuType };
  if (gpuType) refuseUnknownType(gpuType, nodeSet);
  checkGpuCounts(options, ranks);
  const { 'gpus-per-task': perTask, gpus: total, 'gpu-mem': gpuMiB } = options;
  if (gpuMiB) return { ...none, gpuMiB };
  if (perTask) return { ...none, gpusPerRank: perTask.count };
  if (stated && stated !== total) return { ...none, gpusPerNode: stated.count };
  if (total) return { ...none, gpusPerRank: total.count % ranks === 0 ? total.count / ranks : 0 };
  return {
    ...none,
    gpusPerRank: header && !options.overlap ? Math.floor((header.gpus ?? nodeSet.gpus) / header.tasks) : 0,
  };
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
}

/** A total that does not divide among the ranks is split evenly over the fewest nodes that can hold it. */
function withGpuTotal(shape: Shape, total: number, nodeSet: NodeSet): Shape {
  const over = (nodeCount: number) => ({
    ...shape,
    nodeCount,
    prefersOneNode: undefined,
    gpusPerNode: total / nodeCount,
  });
  const fixedCount = shape.nodeCount ?? shape.only?.length;
  for (
    let nodes = fixedCount ?? 1;
    nodes <= (fixedCount ?? Math.min(total, shape.ranks, nodeSet.nodes.length));
    nodes++
  ) {
    if (total % nodes === 0 && (fixedCount || place(new Pool(nodeSet), over(nodes)))) return over(nodes);
  }
  throw new Misfit(
    `--gpus=${total} divides evenly neither among ${shape.ranks} ranks nor over nodes that could hold them. Use --gpus-per-task or --gpus-per-node.`,
  );
}

function refuseUnknownType(type: string, { nodes }: NodeSet): void {
  if (nodes.some(({ gpus }) => gpus.some((gpu) => gpu.type === undefined || gpu.type === type))) return;
  const types = unique(nodes.flatMap(({ gpus }) => gpus.flatMap((gpu) => gpu.type ?? [])));
  if (types.length > 0)
    throw new Misfit(`this allocation has no GPU of type ${type}. Ask for ${listed(types, 6, 'or')}.`);
}
