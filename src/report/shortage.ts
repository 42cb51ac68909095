import type { Allocation, Node } from '../allocation/allocation.ts';
import { groupBy, maxOf, present } from '../base/lists.ts';
import { count, listed, size } from '../base/words.ts';
import { gpusOfRank } from '../placement/shape.ts';
import type { Shortage } from '../placement/shortage.ts';
import type { Step } from '../placement/step.ts';
import { describeAllocation, describeNeed, hostList } from './resources.ts';

const LACKS = {
  cpus: 'CPUs',
  gpus: 'GPUs',
  memory: 'memory',
  gres: 'generic resources',
  kind: 'nodes that carry no step of the other kind (shared or exclusive)',
  steps: 'nodes that may take one more step',
};

/** "it needs 6 ranks with 1 CPU and 1 GPU each, and 2 such places are free (short of GPUs)", then any cure. */
export function describeShortage(step: Step, shortage: Shortage): string {
  const { fittingRanks, lacking } = shortage;
  const counted =
    fittingRanks === 0 ? 'no such place is' : count(fittingRanks, 'such place is', 'such places are');
  const free =
    fittingRanks >= step.shape.ranks ? 'the free places are not laid out that way' : `${counted} free`;
  const fact = `it needs ${describeNeed(step.shape)}, and ${free}${shortOf(lacking)}.`;
  return [fact, ...obstacles(step, shortage)].join('\n');
}

/** Why a step would not fit even if nothing else ran, and what to change. */
export function describeMisfit(step: Step, shortage: Shortage, allocation: Allocation): string {
  const { shape, defaulted } = step;
  const [fact, repair] =
    tooLargeForAnyNode(step, shortage, allocation) ?? tooLargeInAll(step, shortage, allocation);
  const cures = obstacles(step, shortage);
  const inheritsGpus = defaulted.gpus && shape.gpusPerRank > 0 && shortage.lacking.join() === 'gpus';
  return present([
    `${step.name} can never fit ${describeAllocation(allocation)}: it needs ${describeNeed(shape)}, and ${fact}.`,
    ...(cures.length > 0 ? cures : [repair]),
    inheritsGpus && "A rank gets as many GPUs as one of the job's tasks; --gres=none asks for none.",
    allocation.components && 'A step stays within one component of a heterogeneous job.',
  ]).join('\n');
}

type Diagnosis = [fact: string, repair: string];

const WHERE_GPUS_COME_FROM: Record<Allocation['kind'], string> = {
  local:
    'costep finds GPUs in CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES, or else with nvidia-smi, amd-smi or rocm-smi, none of which lists any.',
  paper: 'Add --node-gpus.',
  slurm: 'Ask sbatch for GPUs, such as with --gres=gpu:4.',
};

function tooLargeForAnyNode(
  { shape }: Step,
  { largest }: Shortage,
  allocation: Allocation,
): Diagnosis | undefined {
  const gpus = Math.max(gpusOfRank(shape), shape.gpusPerNode);
  const only = (limit: string, isOne: boolean) =>
    allocation.nodes.length > 1
      ? `no node has more than ${limit}`
      : `there ${isOne ? 'is' : 'are'} only ${limit}`;
  if (gpus > 0 && largest.gpus === 0 && allocation.nodes.some((node) => node.gpus.length > 0))
    return ['none of those nodes has a GPU', 'Choose other nodes, or ask sbatch for GPUs there.'];
  if (gpus > 0 && largest.gpus === 0)
    return ['there is no GPU', WHERE_GPUS_COME_FROM[allocation.header ? 'slurm' : allocation.kind]];
  if (gpus > largest.gpus)
    return [only(count(largest.gpus, 'GPU'), largest.gpus === 1), `Ask for fewer${orLarger(allocation)}.`];
  if (shape.memoryPerRank + shape.memoryPerNode > largest.memoryMiB)
    return [only(`${size(largest.memoryMiB)} of memory`, true), `Ask for less${orLarger(allocation)}.`];
  if (shape.cpusPerRank > largest.cpus && !shape.overcommit)
    return [only(count(largest.cpus, 'CPU'), largest.cpus === 1), 'Lower -c, or pass --overcommit.'];
  return undefined;
}

function tooLargeInAll({ shape }: Step, shortage: Shortage, allocation: Allocation): Diagnosis {
  const { fittingRanks, lacking, overcommitHelps } = shortage;
  if (shape.needsDistinctGpus && lacking.includes('gpus'))
    return [
      `there is room for ${fittingRanks}, since NCCL refuses two ranks of --torch on one GPU`,
      `Ask for fewer ranks${orLarger(allocation)}; or say --gres=none for a program that needs no GPU.`,
    ];
  if (fittingRanks >= shape.ranks && allocation.components)
    return ['no one component can hold them', "Ask for fewer ranks, or span components with srun's a : b."];
  if (fittingRanks >= shape.ranks)
    return ['the nodes cannot hold them in that layout', 'Loosen -N, -w or -m.'];
  return [
    `there is room for ${fittingRanks}${shortOf(lacking) || ' (short of nodes)'}`,
    `Ask for fewer ranks${orLarger(allocation)}${overcommitHelps ? '; or pass --overcommit to share CPUs' : ''}.`,
  ];
}

function shortOf(lacking: Shortage['lacking']): string {
  return lacking.length > 0 ? ` (short of ${listed(lacking.map((resource) => LACKS[resource]))})` : '';
}

function orLarger({ kind }: Allocation): string {
  return kind === 'local' ? '' : ', or for a larger allocation';
}

/** What stands in the way although the totals would do. */
function obstacles({ shape }: Step, { lopsided, wholeCores, outOfReach }: Shortage): string[] {
  if (lopsided.length > 0) {
    const tasks = maxOf(lopsided, ({ gpus }) => Math.floor(gpus.length / shape.gpusPerRank));
    const header = `--ntasks-per-node=${tasks}${shape.cpusPerRank > 1 ? ` --cpus-per-task=${shape.cpusPerRank}` : ''}`;
    return [
      ...lopsidedLines(lopsided),
      `Add "#SBATCH ${header}" to the job, or pass --overcommit to share the CPUs.`,
    ];
  }
  const advice = outOfReach
    ? `A shared step sees only as many GPUs on a node as ${shape.gpuReach === 'job' ? 'the job' : 'it'} has on its poorest one, and these nodes differ. Ask sbatch for --gpus-per-node.`
    : wholeCores &&
      'Slurm hands out whole cores. A core belongs to one step, so the threads that others leave on theirs cannot be used. Ask sbatch for --hint=nomultithread, or pass --overcommit.';
  return present([advice]);
}

function lopsidedLines(nodes: Node[]): string[] {
  const holdings = ({ gpus, cpus }: Node) => `${count(gpus.length, 'GPU')} but only ${count(cpus, 'CPU')}`;
  return [...groupBy(nodes, holdings)].slice(0, 4).map(([holds, equal]) => {
    const hosts = hostList(equal.map(({ name }) => name));
    return `${hosts} ${equal.length > 1 ? 'each have' : 'has'} ${holds} in this job.`;
  });
}
