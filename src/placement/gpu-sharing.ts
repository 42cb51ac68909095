import { type Allocation, GPU_VARIABLES } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { sum } from '../base/lists.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { StepRequest } from '../request/step-request.ts';
import { statedGpus } from './gpu-request.ts';
import { sharedReason, takesNoWrapper } from './holding.ts';
import type { NodeSet } from './node-set.ts';
import { fitsIdle } from './place.ts';
import { type Shape, sharesGpu, usesGpus } from './shape.ts';
import type { Form, Step } from './step.ts';

/** NVIDIA's limit on the clients of one GPU. */
const MOST_MPS_CLIENTS = 48;

/** Whether a GPU is left for the steps that say nothing of GPUs, once all the others have theirs. */
export function leavesGpus(steps: readonly StepRequest[], nodeSet: NodeSet): boolean {
  const wholeGpusOf = ({ options }: StepRequest) => {
    const stated = statedGpus(options);
    if (!stated || options['gpu-mem'] || options.overlap) return 0;
    const nodes = options.nodes?.min ?? 1;
    if (stated === options['gpus-per-task']) return Math.floor(stated.count) * (options.ntasks ?? nodes);
    return stated.count * (stated === options.gpus ? 1 : nodes);
  };
  return sum(steps, wholeGpusOf) < nodeSet.gpus;
}

/** The step picks its GPUs itself, with `--env CUDA_VISIBLE_DEVICES=1` or with Slurm's shards. */
export function picksOwnGpus({ env, gres }: StepOptions): boolean {
  return Boolean(
    env?.some(([name]) => GPU_VARIABLES.includes(name)) ||
      gres?.others.some((entry) => /^(shard|mps)\b/.test(entry)),
  );
}

/** Gives a share of the GPUs to a step that says nothing of them, and to which the job's header gives none. */
export function withDealtGpus(form: Form, allocation: Allocation, nodeSet: NodeSet): Form {
  const { shape, options, defaulted } = form;
  const { header, release } = allocation;
  if (!defaulted.gpus || usesGpus(shape) || options.overlap || options.setup) return form;
  const dealt: Shape = { ...shape, isDealt: true };
  if (options.mps) return { ...form, shape: dealt };
  if ((header?.gpus ?? nodeSet.gpus) === 0) return form;
  const byNode = (gpusPerNode: number): Shape => ({ ...shape, gpusPerNode });
  const fewest = nodeSet.gpuCounts[0] ?? 0;
  const choose = (): Shape | undefined => {
    const reason = sharedReason(form, allocation);
    const isWholeJob = shape.ranks >= (header?.tasks ?? Infinity) && !options.overcommit;
    // As under srun, each rank sees all the GPUs of its node.
    if (!reason && ((isWholeJob && shape.ranks > 1) || takesNoWrapper(options))) return byNode(fewest);
    if (release.sharesAll || reason === 'packed') return dealt;
    return reason ? undefined : byNode(Math.min(fewest, shape.ranks));
  };
  const chosen = choose();
  return chosen && fitsIdle(nodeSet, [chosen]) ? { ...form, shape: chosen } : form;
}

const EMPTIED = /(?:^|[\s;&|(/])env\s+(?:-i|--ignore-environment|-)\s/;
const CONTAINED = /\b(?:apptainer|singularity)\s.*\s(?:--cleanenv|--containall|--compat|-e|-C)\s/;

/** Where only a variable keeps a rank to its GPUs, a command that drops it would put every step on the first. */
export function refuseLostGpus({ name, command, shape, options }: Step, nodeSet: NodeSet): void {
  const isOnlyGpu = (nodeSet.gpuCounts.at(-1) ?? 0) <= 1 && !shape.mps;
  if (shape.hold !== 'shared' || !usesGpus(shape) || (shape.isDealt && !shape.mps) || isOnlyGpu) return;
  const text = command.join(' ');
  const seesSeveral =
    Math.max(shape.gpusPerRank, shape.gpusPerNode) > 1 ||
    (options['gpu-visibility'] === 'step' && shape.ranks > 1);
  const [dropper] = EMPTIED.exec(text) ?? (seesSeveral ? CONTAINED.exec(text) : null) ?? [];
  if (dropper === undefined || text.includes('_VISIBLE_DEVICES')) return;
  const repair = EMPTIED.test(text) ? '' : '--env ';
  throw new Refusal(
    `${name}: its command clears the environment, so every step would use the same GPU. Pass the variable on, in a line of shell: ${repair}"CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES" after ${repair ? 'exec' : 'env -i'}.`,
  );
}

/** Adds what `--mps` and `--torch` need of the GPUs that a step shares. */
export function withSharingRules(form: Form): Form {
  const { shape, options } = form;
  if (options.mps && form.defaulted.gpus && !usesGpus(shape) && !options.overlap && !options.setup)
    throw new Refusal(
      'under --mps costep picks the GPU, and this step names its own. Set CUDA_VISIBLE_DEVICES for costep itself, or drop --mps.',
    );
  // NCCL refuses two ranks of a group on one GPU.
  const needsDistinctGpus = (options.torch && shape.ranks > 1 && sharesGpu(shape)) || undefined;
  if (!options.mps || !usesGpus(shape) || options.overlap)
    return needsDistinctGpus ? { ...form, shape: { ...shape, needsDistinctGpus } } : form;
  if (shape.gpusPerRank > 1 || shape.gpusPerNode > shape.ranks)
    throw new Refusal('under --mps a rank has one GPU, or a part of one. Ask for fewer, or drop --mps.');
  if (options.torch && shape.ranks > 1)
    throw new Refusal(
      "under --mps a rank sees only its own GPU, and the ranks of --torch must see each other's. Drop one of the two.",
    );
  return { ...form, shape: { ...shape, mps: true, mostSharers: MOST_MPS_CLIENTS } };
}
