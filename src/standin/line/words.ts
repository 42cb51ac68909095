import { maxOf, minOf } from '../../base/lists.ts';
import { count, listed } from '../../base/words.ts';
import { usesGpus } from '../../placement/shape.ts';
import type { MpirunResources } from '../mpirun/rules.ts';
import type { LineResources } from '../srun/rules.ts';
import type { LineFacts } from './report.ts';

export const SHIM_CURE = 'eval "$(costep shim --mpirun)"';

export function srunLineFacts({ srunOptions, shape, cpus, gpus, gres }: LineResources): LineFacts {
  // --gres names the GPUs as well.
  const lesses = [
    cpus.less,
    gres.less && gpus.less ? { ...gpus.less, flag: '' } : gpus.less,
    gres.less,
  ].filter((less) => less !== undefined);
  const all = (key: 'gets' | 'instead') => listed(lesses.map((less) => less[key]));
  const flags = lesses.flatMap(({ flag }) => flag || []).join(' ');
  const shares = usesGpus(shape) ? '-n, -c and --gpus-per-task (or --gres=none)' : '-n and -c';
  return {
    ...{ tool: 'srun', name: srunOptions.name, shape },
    less: lesses.length > 0 ? describeLess('srun', all('gets'), all('instead'), `add ${flags}`) : undefined,
    howToShare: `Lines share a node when they state ${shares}.`,
  };
}

export function mpirunLineFacts(name: string, resources: MpirunResources): LineFacts {
  const { shape, slots, cannotShareOn } = resources;
  return {
    ...{ tool: 'mpirun', name, shape },
    less: lessThanMpirun(resources),
    howToShare: cannotShareOn
      ? 'Start the ranks with srun --mpi=pmi2 or pmix to share them.'
      : `Lines share nodes when they state -np, and it is less than the job's ${slots} tasks.`,
    warning:
      cannotShareOn &&
      `Slurm ${cannotShareOn} cannot share a node's GPUs between mpiruns (22.05 can), so each line takes whole nodes, and they may run in turn. To overlap them, start the ranks with srun --mpi=pmi2 or pmix.`,
  };
}

function lessThanMpirun({ shape, alone, binding }: MpirunResources): string | undefined {
  if (shape.allCpus || alone.length === 0) return undefined;
  const fewest = minOf(alone, ({ ranks }) => ranks);
  const cpus = maxOf(alone, ({ node }) => node.cpus);
  const gpus = maxOf(alone, ({ node }) => node.gpus.length);
  const ownGpus = shape.gpusPerNode || fewest * shape.gpusPerRank;
  const gpusGot = shape.gpusPerNode
    ? `${count(ownGpus, 'GPU')} a node`
    : `${count(shape.gpusPerRank, 'GPU')} a rank`;
  const lesses = [
    ...(fewest * shape.cpusPerRank < cpus && binding !== 'core'
      ? [[`${count(shape.cpusPerRank, 'CPU')} a rank`, count(cpus, 'CPU')]]
      : []),
    ...(ownGpus > 0 && ownGpus < gpus ? [[gpusGot, count(gpus, 'GPU')]] : []),
  ];
  const all = (side: 0 | 1) => listed(lesses.map((less) => less[side] ?? ''));
  return lesses.length > 0
    ? describeLess('mpirun', all(0), `the job's ${all(1)} on a node`, 'set COSTEP_WHOLE=1 for the line')
    : undefined;
}

function describeLess(tool: string, gets: string, instead: string, repair: string): string {
  return `gets ${gets}, so that other steps fit beside it, where ${tool} alone would give it ${instead}. For that, ${repair}.`;
}

/** For a reason that holds for every line of the job. */
export function describeGivingUp(tool: string, reason: string): string {
  return `${tool} lines go to plain ${tool} here, because ${reason}. Lines in the background may then ${tool === 'srun' ? 'run in turn' : 'run in turn, or on the same cores'}.`;
}

export function describeUnplaced(tool: string, reason: string): string {
  return `a line goes to plain ${tool}, because ${reason}. It may wait for other steps, or share their cores and GPUs.`;
}

export function describeBypass(): string {
  return `an mpirun has passed the shim by, so it may wait for other steps, or share their cores and GPUs. Call it by name, after ${SHIM_CURE}, and repeat that line whenever PATH has changed.`;
}
