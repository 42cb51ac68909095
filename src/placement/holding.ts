import { type Allocation, gpusOfJob, type Node } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { foldHosts } from '../base/hostlist.ts';
import { LIMITS } from '../base/limits.ts';
import { oncePerObject } from '../base/lists.ts';
import { clipped, number } from '../base/words.ts';
import { handsOn } from '../request/options/srun.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { NodeSet } from './node-set.ts';
import { Misfit, type Shape, sharesGpu, usesGpus } from './shape.ts';
import type { Form, SharedReason } from './step.ts';

/** Slurm reads a GPU mask as a signed 32-bit number. */
const WIDEST_MASK = 30;

const UNSHAREABLE: Partial<Record<SharedReason, string>> = {
  mpirun: "so mpirun's daemons would run one after the other. Use --launcher srun, with --mpi=pmi2 or pmix",
  'shared-gpus':
    'as --gpu-mem, --mps and parts of a GPU need. In a one-node job, --local does it without job steps',
  inside: 'and the step that costep runs in holds them. Get the shell from salloc instead of srun --pty',
};

/** Why an exclusive step cannot serve, if it cannot. */
export function sharedReason(step: Form, allocation: Allocation): SharedReason | undefined {
  const { options, shape } = step;
  if (allocation.kind === 'local' || options.overlap) return undefined;
  if (step.sharedBecause && !shape.inWorker) return step.sharedBecause;
  // A worker holds all its node's GPUs, and needs no more of Slurm to deal them.
  if (shape.mps || (sharesGpu(shape) && !(shape.isDealt && shape.inWorker))) return 'shared-gpus';
  if (allocation.inside) return 'inside';
  if (step.sharedBecause) return step.sharedBecause;
  if (options.overcommit) return 'overcommit';
  const unbinds =
    options['gpu-visibility'] === 'step' && shape.gpusPerRank > 0 && allocation.release.bindsGpus;
  return unbinds && allocation.release.sharesAll && !fullGpuMask(allocation.nodes) ? 'visibility' : undefined;
}

/** srun's options allow no shell in front of the step's ranks. */
export function takesNoWrapper(options: StepOptions): boolean {
  return handsOn(options['launcher-arg'] ?? [], 'multi-prog', 'bcast');
}

/** Refuses a step that fits, but that Slurm would turn down because of the job's other nodes. */
export function checkAgainstOtherNodes({ shape }: Form, { release }: Allocation, nodeSet: NodeSet): void {
  const need = Math.max(shape.gpusPerRank, shape.gpusPerNode);
  if (shape.inWorker || !release.countsUnusedNodes || need <= (nodeSet.gpuCounts[0] ?? Infinity)) return;
  const poor = nodeSet.nodes.filter((node) => gpusOfJob(node) < need).map(({ name }) => name);
  if (poor.length < (shape.nodeCount ?? shape.ranks) || poor.length === nodeSet.nodes.length) return;
  throw new Misfit(
    `Slurm ${release.version} refuses a step with ${need} GPUs on a node while the job has fewer on ${clipped(foldHosts(poor), 200)} (23.02 does not). Ask sbatch for --gpus-per-node=${need}, or use ranks with fewer GPUs each.`,
  );
}

export function holdOf(
  step: Pick<Form, 'shape' | 'sharedBecause'> & { options?: Form['options'] },
  allocation: Allocation,
): Pick<Shape, 'hold' | 'gpuReach'> {
  const { release } = allocation;
  if (step.options?.overlap) return { hold: 'none' };
  if (step.shape.ranks > LIMITS.boundRanks && (step.sharedBecause || allocation.kind === 'local'))
    throw new Refusal(
      `${number(step.shape.ranks)} ranks are more than the limit of ${number(LIMITS.boundRanks)} for a step whose cores costep picks. Lower -n.`,
    );
  if (allocation.kind === 'local') return { hold: 'shared' };
  if (!step.sharedBecause) return { hold: 'exclusive' };
  // One worker holds all its node's GPUs, so Slurm need not share them.
  if (step.sharedBecause === 'packed') return { hold: 'shared' };
  if (!release.sharesAll && usesGpus(step.shape)) {
    const consequence = UNSHAREABLE[step.sharedBecause];
    // With --overcommit only the CPUs are shared, and Slurm can still pick the GPUs.
    if (!consequence) return { hold: 'exclusive' };
    throw new Refusal(
      `Slurm ${release.version} cannot share GPUs between steps (22.05 can), ${consequence}.`,
    );
  }
  if (step.shape.inWorker || (step.sharedBecause === 'mpirun' && release.hasExternalLauncher))
    return { hold: 'shared' };
  return { hold: 'shared', gpuReach: release.capsGpuRequests ? 'job' : 'step' };
}

/** A mask of all the GPUs of a node. Slurm rejects a wider one, so there is none where nodes differ. */
export const fullGpuMask = oncePerObject((nodes: readonly Node[]): string | undefined => {
  const withGpus = nodes.filter(({ gpus }) => gpus.length > 0);
  const [installed, other] = new Set(withGpus.map((node) => node.installedGpus ?? 0));
  if (!installed || other !== undefined || installed > WIDEST_MASK) return undefined;
  return `0x${(2 ** installed - 1).toString(16)}`;
});
