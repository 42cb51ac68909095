import type { Allocation, Node } from '../allocation/allocation.ts';
import { groupBy, maxOf } from '../base/lists.ts';
import { count, listed, size } from '../base/words.ts';
import type { Shortage } from '../placement/shortage.ts';
import type { Step } from '../placement/step.ts';
import { describeAllocation, describeNeed, hostList } from './resources.ts';

const LACKS = {
  cpus: 'CPUs',
  gpus: 'GPUs',
  memory: 'memory',
  kind: 'nodes that carry no step of the other kind (shared or exclusive)',
};

/** "it needs 6 ranks with 1 CPU and 1 GPU each, and 2 such places are free (short of GPUs)", then any cure. */
export function describeShortage(step: Step, shortage: Shortage): string {
  const { places, lacking } = shortage;
  const free =
    places >= step.shape.ranks
      ? 'the free places are not laid out that way'
      : `${places === 0 ? 'no such place is' : count(places, 'such place is', 'such places are')} free`;
  const short = lacking.length > 0 ? ` (short of ${listed(lacking.map((resource) => LACKS[resource]))})` : '';
  return [`it needs ${describeNeed(step.shape)}, and ${free}${short}.`, ...obstacles(step, shortage)].join(
    '\n',
  );
}

/** Why a step would not fit even if nothing else ran, and what to change. */
export function describeMisfit(step: Step, shortage: Shortage, allocation: Allocation): string {
  const { shape, defaulted } = step;
  const { largest, places, lacking } = shortage;
  const isLocal = allocation.kind === 'local';
  const memory = shape.memoryPerRank + shape.memoryPerNode;
  const gpus = Math.max(shape.gpusPerRank, shape.gpusPerNode, shape.gpuMiB && 1);
  const noNode = (limit: string) =>
    allocation.nodes.length > 1
      ? `no node has more than ${limit}`
      : `there ${/^1 |memory/.test(limit) ? 'is' : 'are'} only ${limit}`;
  const larger = isLocal ? '' : ', or for a larger allocation';
  const [fact, repair] =
    gpus > 0 && largest.gpus === 0
      ? [
          'there is no GPU',
          isLocal
            ? 'costep finds GPUs in CUDA_VISIBLE_DEVICES, or else with nvidia-smi, which is missing or lists none.'
            : allocation.kind === 'paper'
              ? 'Add --node-gpus.'
              : 'Ask sbatch for GPUs, such as with --gres=gpu:4.',
        ]
      : gpus > largest.gpus
        ? [noNode(count(largest.gpus, 'GPU')), `Ask for fewer${larger}.`]
        : memory > largest.memoryMiB
          ? [noNode(`${size(largest.memoryMiB)} of memory`), `Ask for less${larger}.`]
          : shape.cpusPerRank > largest.cpus && !shape.overcommit
            ? [noNode(count(largest.cpus, 'CPU')), `Lower -c, or pass --overcommit.`]
            : places >= shape.ranks
              ? ['the nodes cannot hold them in that layout', 'Loosen -N, -w or -m.']
              : [
                  `there is room for ${places} (short of ${listed(lacking.map((resource) => LACKS[resource])) || 'nodes'})`,
                  `Ask for fewer ranks${larger}${shortage.overcommitHelps ? '; or pass --overcommit to share CPUs' : ''}.`,
                ];
  const cures = obstacles(step, shortage);
  const inherited =
    defaulted.gpus && shape.gpusPerRank > 0 && lacking.includes('gpus')
      ? ["A rank gets as many GPUs as one of the job's tasks; --gres=none asks for none."]
      : [];
  return [
    `${step.name} can never fit ${describeAllocation(allocation)}: it needs ${describeNeed(shape)}, and ${fact}.`,
    ...(cures.length > 0 ? cures : [repair]),
    ...inherited,
  ].join('\n');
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
  if (outOfReach)
    return [
      `A shared step sees only as many GPUs on a node as ${shape.gpuReach === 'job' ? 'the job' : 'it'} has on its poorest one, and these nodes differ. Ask sbatch for --gpus-per-node.`,
    ];
  return wholeCores
    ? [
        'A core belongs to one step, so the threads that others leave on theirs cannot be used. Ask sbatch for --hint=nomultithread, or pass --overcommit.',
      ]
    : [];
}

export function lopsidedLines(nodes: Node[]): string[] {
  const groups = groupBy(
    nodes,
    ({ gpus, cpus }) => `${count(gpus.length, 'GPU')} but only ${count(cpus, 'CPU')}`,
  );
  return [...groups]
    .slice(0, 4)
    .map(
      ([holds, equal]) =>
        `${hostList(equal.map(({ name }) => name))} ${equal.length > 1 ? 'each have' : 'has'} ${holds} in this job.`,
    );
}
