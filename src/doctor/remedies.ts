import type { Allocation } from '../allocation/allocation.ts';
import { sum } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { listed } from '../base/words.ts';

/** One change to a plain srun, and the cause that it removes. */
export interface Remedy {
  flags: string[];
  unset: string[];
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
  const inherits = (cause: string, ...names: string[]): Remedy[] => {
    const unset = names.filter((name) => env[name] !== undefined);
    return unset.length > 0
      ? [
          {
            flags: [],
            unset,
            cause: `each step inherits ${listed(unset.map((name) => `${name}=${env[name]}`))}, ${cause}`,
          },
        ]
      : [];
  };
  const memory = env.SLURM_MEM_PER_NODE
    ? `inherits SLURM_MEM_PER_NODE=${env.SLURM_MEM_PER_NODE}, and so takes`
    : 'takes';
  const takesGpus =
    nodes.some(({ gpus }) => gpus.length > 0) && !flags.some((flag) => flag.startsWith('--gpus'));
  return [
    ...inherits('and so spreads over every node', 'SLURM_NNODES', 'SLURM_JOB_NUM_NODES'),
    ...inherits('which fixes its ranks on each node', 'SLURM_NTASKS_PER_NODE'),
    ...inherits(
      "and so asks for all the job's GPUs",
      'SLURM_GPUS',
      'SLURM_GPUS_PER_NODE',
      'SLURM_GPUS_PER_SOCKET',
      'SLURM_GRES',
      'SLURM_STEP_GRES',
    ),
    ...(takesGpus
      ? [{ flags: ['--gres=none'], unset: [], cause: "a step that names no GPUs takes all the job's" }]
      : []),
    { flags: ['--mem=0'], unset: [], cause: `each step ${memory} all the job's memory on its nodes` },
    { flags: [release.exactFlag], unset: [], cause: "each step takes all the job's CPUs on its nodes" },
  ];
}
