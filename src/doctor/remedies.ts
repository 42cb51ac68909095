import type { Allocation } from '../allocation/allocation.ts';
import { present, sum } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { listed } from '../base/words.ts';
import { variablesFor } from '../placement/plain-srun/options.ts';

/** One change to a plain srun, and the cause that it removes. */
export interface Remedy {
  flag?: string;
  unset?: string[];
  cause: string;
}

const MOST_RANKS = 64;

/** The flags of a step that takes half the job, as people write it. Nothing when the job has only one task. */
export function plainFlags({ header, nodes }: Allocation): string[] | undefined {
  const cpusPerTask = header?.cpusPerTask ?? 1;
  const gpus = sum(nodes, (node) => node.gpus.length);
  const places = Math.floor(sum(nodes, ({ cpus }) => cpus) / cpusPerTask);
  const perTask = gpus < 2 ? 0 : (header?.gpusPerTask ?? 1);
  const ranks = Math.min(MOST_RANKS, Math.floor(Math.min(places, perTask ? gpus / perTask : Infinity) / 2));
  if (ranks === 0) return undefined;
  return [`-n${ranks}`, `-c${cpusPerTask}`, ...(perTask ? [`--gpus-per-task=${perTask}`] : [])];
}

/** All that could make plain steps run in turn in this job. Trials show which of them do. */
export function remediesFor({ release, nodes }: Allocation, flags: string[], env: Environment): Remedy[] {
  const inherits = (effect: string, ...names: string[]) => {
    const unset = names.filter((name) => env[name] !== undefined);
    const values = listed(unset.map((name) => `${name}=${env[name]}`));
    return unset.length > 0 && { unset, cause: `each step inherits ${values}, ${effect}` };
  };
  const memory = env.SLURM_MEM_PER_NODE
    ? `inherits SLURM_MEM_PER_NODE=${env.SLURM_MEM_PER_NODE}, and so takes`
    : 'takes';
  const takesGpus =
    nodes.some(({ gpus }) => gpus.length > 0) && !flags.some((flag) => flag.startsWith('--gpus'));
  return present<Remedy>([
    inherits('and so spreads over every node', 'SLURM_NNODES', 'SLURM_JOB_NUM_NODES'),
    inherits('which fixes its ranks on each node', 'SLURM_NTASKS_PER_NODE'),
    inherits(
      "and so asks for all the job's GPUs",
      ...variablesFor('gpus', 'gpus-per-node', 'gpus-per-socket', 'gres'),
    ),
    takesGpus && { flag: '--gres=none', cause: "a step that names no GPUs takes all the job's" },
    { flag: '--mem=0', cause: `each step ${memory} all the job's memory on its nodes` },
    { flag: release.exactFlag, cause: "each step takes all the job's CPUs on its nodes" },
  ]);
}
