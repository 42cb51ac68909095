import type { Allocation } from '../allocation/allocation.ts';
import { groupBy, present, sum } from '../base/lists.ts';
import { count } from '../base/words.ts';
import { picksOwnGpus } from '../placement/gpu-sharing.ts';
import { sharesGpu, usesGpus } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import { names } from './resources.ts';

/** Says which steps get other CPUs or GPUs than the job's header gives a task, since those would not fit. */
export function defaultsNotes(steps: readonly Step[]): string[] {
  const changed = steps.filter(({ unfitDefaults }) => unfitDefaults);
  return [...groupBy(changed, ({ shape }) => shape).values()].flatMap((alike) =>
    changesOf(alike[0] as Step).map((change) => `${names(alike)}: ${change}`),
  );
}

/** Says which steps say nothing of GPUs, and cannot share them as such steps otherwise do. */
export function gpuDefaultsNotes(steps: readonly Step[], allocation: Allocation, lone: boolean): string[] {
  const { header, kind, release, inside } = allocation;
  const gpus = sum(allocation.nodes, (node) => node.gpus.length);
  if (gpus === 0 || inside?.claim || (!header && (lone || kind !== 'local'))) return [];
  const silent = steps.filter(
    ({ defaulted, shape, options }) =>
      defaulted.gpus && shape.hold !== 'none' && !options.setup && !picksOwnGpus(options),
  );
  const hasGpusInReach = ({ shape: { only, excluded } }: Step) =>
    allocation.nodes.some(
      ({ name, gpus }) => gpus.length > 0 && (only?.includes(name) ?? true) && !excluded?.includes(name),
    );
  const bare = [...groupBy(silent, ({ shape }) => shape)].flatMap(([shape, alike]) =>
    !usesGpus(shape) && hasGpusInReach(alike[0] as Step) ? alike : [],
  );
  const inTurn = release.sharesAll
    ? []
    : silent.filter((step) => step.shape.gpusPerNode && !step.unfitDefaults);
  const cannotShare = `Slurm ${release.version} cannot share GPUs between steps`;
  const isCrowdedOut = steps.some(({ defaulted, shape }) => !defaulted.gpus && usesGpus(shape));
  const whyNone = isCrowdedOut
    ? 'the other steps ask for all that there are'
    : 'the steps cannot share them here';
  return present([
    bare.length > 0 && `no GPU for ${names(bare)}: ${whyNone}. Ask with --gpus-per-task, or say --gres=none.`,
    inTurn.length > gpus &&
      `${cannotShare}, so ${names(inTurn)} take turns on them. --pack shares them, and --gres=none asks for none.`,
  ]);
}

function changesOf({ shape, unfitDefaults }: Step): string[] {
  const { cpusPerRank, gpusPerRank } = unfitDefaults ?? shape;
  const repair = unfitDefaults?.oneGpuEachFits ? ' --gpus-per-task=1 gives each its own.' : '';
  const crowd = sharesGpu(shape) ? 'the ranks that share a GPU' : count(shape.ranks, 'such rank');
  const unfit = (each: string) => `each of the job's tasks has ${each}, and ${crowd} would not fit`;
  return present([
    shape.gpusPerRank < gpusPerRank &&
      `${unfit(count(gpusPerRank, 'GPU'))}, so the ranks on a node share ${count(shape.gpusPerNode, 'GPU')}, as under srun.${repair}`,
    shape.cpusPerRank < cpusPerRank &&
      `${unfit(count(cpusPerRank, 'CPU'))}, so each gets ${shape.cpusPerRank}. -c sets another number.`,
  ]);
}
