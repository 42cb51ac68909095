import type { Allocation, Header } from '../allocation/allocation.ts';
import { at, Refusal } from '../base/errors.ts';
import { groupBy } from '../base/lists.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { forComponent } from './components.ts';
import { asRound } from './deal.ts';
import { withCpusToShare, withFittingDefaults } from './defaults.ts';
import { type GpuRequest, gpuRequestOf, mentionsGpus, withGpuTotal } from './gpu-request.ts';
import { leavesGpus, picksOwnGpus, refuseLostGpus, withDealtGpus, withSharingRules } from './gpu-sharing.ts';
import { gresCounts } from './gres.ts';
import { checkAgainstOtherNodes, holdOf, sharedReason, takesNoWrapper } from './holding.ts';
import type { NodeSet } from './node-set.ts';
import { fitsIdle } from './place.ts';
import { onEveryNode } from './setup.ts';
import { Misfit, NOTHING, type Shape, usesGpus } from './shape.ts';
import { type Size, stepSizeOf } from './size.ts';
import type { Form, LauncherChoice, LauncherQuestion, SharedReason, Step } from './step.ts';
import { setThreadCounts } from './threads.ts';

export interface PlacementContext {
  allocation: Allocation;
  nodeSet: NodeSet;
  launcherFor: (question: Pick<LauncherQuestion, 'options' | 'ranks' | 'lone'>) => LauncherChoice;
  /** The lines of the user's own SLURM_HOSTFILE. */
  ownHosts?: string[];
  /** Whether the step with this index need not fit. If it does not, it comes back marked `tooLarge`. */
  mayMisfit?: (index: number) => boolean;
}

/** Gives each requested step its whole shape, with nothing left to inherit from the job. */
export function resolveSteps(request: Request, context: PlacementContext): Step[] {
  const { allocation, nodeSet } = context;
  // With no job, a lone step keeps the GPUs that its shell sees.
  const hasSharers = allocation.header !== undefined || (allocation.kind === 'local' && !request.lone);
  const dealsGpus = hasSharers && leavesGpus(request.steps, nodeSet);
  // Thousands of steps usually ask for the same few things.
  const alike = groupBy(
    request.steps,
    ({ options }) => JSON.stringify(shaping(options)) + picksOwnGpus(options),
  );
  const drafts = [...alike.values()].map((steps) => {
    const { name, options } = steps[0] as StepRequest;
    const mayMisfit = steps.every(({ index }) => context.mayMisfit?.(index));
    const role = {
      lone: request.lone,
      count: request.stream ? Infinity : request.steps.length,
      isDealtGpus: (dealsGpus || options.mps === true) && !picksOwnGpus(options),
    };
    const form = at(name, () => (mayMisfit ? draftOrMisfit : draft)(shaping(options), role, context));
    return { steps, name, form, mayMisfit };
  });
  // A node carries one kind of step at a time, so the steps of one run are all of one kind.
  const reasons = new Set(
    drafts.flatMap(({ form }) => (allocation.release.sharesAll && form.sharedBecause) || []),
  );
  const resolved = drafts
    .flatMap(({ steps, name, form, mayMisfit }) => {
      const { launcher, defaulted, unfitDefaults } = form;
      const sharedBecause =
        form.sharedBecause ?? (followsSiblings(form.options, reasons) ? 'sibling' : undefined);
      const shape = { ...form.shape, ...at(name, () => holdOf({ ...form, sharedBecause }, allocation)) };
      const tooLarge = (mayMisfit && !fitsIdle(nodeSet, [shape])) || undefined;
      return steps.map(
        (step): Step => ({ launcher, shape, defaulted, sharedBecause, unfitDefaults, tooLarge, ...step }),
      );
    })
    .map((step) => onEveryNode(step, context.nodeSet))
    .sort((a, b) => a.index - b.index);
  for (const step of resolved) refuseLostGpus(step, nodeSet);
  setThreadCounts(resolved, request, allocation.kind === 'local', nodeSet);
  return resolved;
}

/** What a step's shape depends on, beside its own options and the allocation. */
interface Role {
  lone: boolean;
  /** How many steps the run has. */
  count: number;
  /** The step is dealt GPUs, if it says nothing of them and the job's header gives it none. */
  isDealtGpus: boolean;
}

/** A step that names nodes or GPUs which the job lacks gets a shape that fits nowhere. */
function draftOrMisfit(options: StepOptions, role: Role, context: PlacementContext): Form {
  try {
    return draft(options, role, context);
  } catch (error) {
    if (!(error instanceof Misfit)) throw error;
    const ranks = options.ntasks ?? options.nodes?.min ?? 1;
    const { launcher } = context.launcherFor({ options, ranks, lone: role.lone });
    const shape = { ...NOTHING, ranks, cpusPerRank: 1, only: [] };
    return { options, launcher, shape, defaulted: { gpus: false, cpus: false } };
  }
}

/** A step with no wrapper cannot be given cores, so it takes turns with packed ones. */
function followsSiblings(options: StepOptions, reasons: ReadonlySet<SharedReason>): boolean {
  return !options.overlap && [...reasons].some((reason) => reason !== 'packed' || !takesNoWrapper(options));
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

function draft(stated: StepOptions, { lone, count, isDealtGpus }: Role, whole: PlacementContext): Form {
  const { options, allocation } = forComponent(stated, whole.allocation);
  const { nodeSet, ownHosts } = whole;
  const size = stepSizeOf(options, nodeSet, lone ? (allocation.header?.tasks ?? 1) : 1, ownHosts);
  const { ranks } = size;
  const { launcher, wraps, inWorker, sharedBecause } = whole.launcherFor({ options, ranks, lone });
  if (wraps && size.fixed && !asRound(size.fixed)) {
    throw new Refusal(
      'this mpirun can only go round a list of nodes, and the hostfile is no such round. Use --launcher srun.',
    );
  }
  const gpus = gpuRequestOf(options, ranks, nodeSet, allocation.header);
  const shape: Shape = {
    ...size,
    ...gpus,
    ...cpusAndMemory(options, gpus, size, allocation),
    gresPerNode: gresCounts(options.gres?.others ?? [], nodeSet),
    plane: options.distribution.plane,
    wraps,
    inWorker,
    overcommit: options.overcommit || options.overlap || undefined,
    prefersOneNode: prefersOneNode(options, size) || undefined,
    hold: 'exclusive',
  };
  const looseTotal = !usesGpus(shape) && options.gpus?.count;
  const asked = looseTotal ? withGpuTotal(shape, looseTotal, nodeSet) : shape;
  const defaulted = {
    gpus: !mentionsGpus(options),
    cpus: !options['cpus-per-task'] && !options['cpus-per-gpu'],
  };
  const form = { options, launcher, sharedBecause, shape: asked, defaulted };
  const fitted = withFittingDefaults(form, nodeSet, allocation.header);
  const sharing = withSharingRules(isDealtGpus ? withDealtGpus(fitted, allocation, nodeSet) : fitted);
  const step = withCpusToShare(sharing, nodeSet, count);
  checkAgainstOtherNodes(step, allocation, nodeSet);
  return { ...step, sharedBecause: sharedReason(step, allocation) };
}

function prefersOneNode({ distribution }: StepOptions, { ranks, nodeCount, required, fixed }: Size): boolean {
  return !distribution.isStated && ranks > 1 && !nodeCount && !required && !fixed;
}

function cpusAndMemory(options: StepOptions, gpus: GpuRequest, size: Size, { header }: Allocation) {
  const gpusOfRank = gpus.gpuMiB ? 1 : (gpus.gpuPart ?? gpus.gpusPerRank);
  if (options['cpus-per-gpu'] && !gpusOfRank)
    throw new Refusal("--cpus-per-gpu needs each rank's GPUs. Add --gpus-per-task, or use -c.");
  const cpusPerRank =
    options['cpus-per-task'] ??
    (Math.ceil((options['cpus-per-gpu'] ?? 0) * gpusOfRank) || headersCpus(gpus, size, header));
  const perGpu = options['mem-per-gpu'] ?? 0;
  return {
    cpusPerRank,
    memoryPerRank: cpusPerRank * (options['mem-per-cpu'] ?? Math.ceil((perGpu * gpusOfRank) / cpusPerRank)),
    memoryPerNode: options.mem ?? perGpu * gpus.gpusPerNode,
    threadsPerCore:
      options['threads-per-core'] ?? (options.hint && options.hint !== 'multithread' ? 1 : undefined),
  };
}

/** A rank's CPUs by the job's `--cpus-per-gpu`, or else those of one of its tasks. */
function headersCpus({ gpuPart, gpusPerRank, gpusPerNode }: GpuRequest, size: Size, header?: Header): number {
  const ranksPerNode = size.maxPerNode ?? Math.ceil(size.ranks / (size.nodeCount ?? 1));
  const byGpus = (header?.cpusPerGpu ?? 0) * (gpuPart ?? gpusPerRank + gpusPerNode / ranksPerNode);
  return byGpus ? Math.max(1, Math.floor(byGpus)) : (header?.cpusPerTask ?? 1);
}
