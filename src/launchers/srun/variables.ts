import { maxOf } from '../../base/lists.ts';
import type { Environment } from '../../base/tool.ts';
import type { StepOptions } from '../../request/options/table.ts';
import type { LaunchSpec } from '../launcher.ts';

/** These would act on srun or on the shell in front of a rank, and are meant for the program alone. */
const FOR_THE_PROGRAM = /^(PATH|LD_\w+|LC_ALL|S(LURM|RUN)\w*|SHELLOPTS|BASH\w*|POSIXLY_CORRECT)$/;

/** The header's variables that srun must not see, each with the options that stand in its place. */
const OF_THE_JOB: [name: string, replacedBy: (keyof StepOptions)[]][] = [
  ...['GPUS', 'GPUS_PER_NODE', 'GPUS_PER_SOCKET', 'GPUS_PER_TASK'].map((name) =>
    unless(name, 'gpus', 'gpus-per-node', 'gpus-per-task', 'gres', 'gpu-mem'),
  ),
  ...['NODE', 'CPU', 'GPU'].map((unit) => unless(`MEM_PER_${unit}`, 'mem', 'mem-per-cpu', 'mem-per-gpu')),
  unless('CPUS_PER_GPU', 'cpus-per-task', 'cpus-per-gpu'),
  ...['JOB_NUM_NODES', 'NTASKS_PER_CORE', 'NTASKS_PER_SOCKET', 'GPU_BIND'].map((name) => unless(name)),
];

/** Splits a step's variables into those for srun's environment, and a command that sets the others. */
export function shielded(
  variables: Record<string, string>,
  command: string[],
): { env: Environment; command: string[] } {
  const entries = Object.entries(variables);
  const own = entries.filter(([name]) => FOR_THE_PROGRAM.test(name)).map((entry) => entry.join('='));
  if (own.length === 0) return { env: variables, command };
  // env would take a program with "=" in its path for a variable.
  const guard = command[0]?.includes('=') ? ['/usr/bin/nice', '-n', '0'] : [];
  return {
    env: Object.fromEntries(entries.filter(([name]) => !FOR_THE_PROGRAM.test(name))),
    command: ['/usr/bin/env', ...own, ...guard, ...command],
  };
}

/** Gives the ranks the variables that a plain srun would have, and none that would break an srun of their own. */
export function restoring(spec: LaunchSpec): Environment {
  const { step, placement, env, watched } = spec;
  const jobName = step.named ? step.name : env.SLURM_JOB_NAME;
  const statesPerNode = step.shape.maxPerNode ?? env.SLURM_NTASKS_PER_NODE;
  return {
    SLURM_HOSTFILE: undefined,
    SLURM_DISTRIBUTION: undefined,
    ...(watched && { SLURM_ARBITRARY_NODELIST: undefined, ...jobsValues(spec) }),
    ...(jobName && watched && { SLURM_JOB_NAME: jobName }),
    ...(statesPerNode && { SLURM_NTASKS_PER_NODE: String(maxOf(placement.shares, ({ ranks }) => ranks)) }),
    ...(step.shape.hold !== 'exclusive' && { SLURM_CPUS_PER_TASK: String(step.shape.cpusPerRank) }),
  };
}

function jobsValues({ step: { options }, env }: LaunchSpec): Environment {
  const values: Environment = {};
  for (const [name, replacedBy] of OF_THE_JOB)
    if (env[name] !== undefined && !replacedBy.some((option) => options[option])) values[name] = env[name];
  // It is the 0 of costep's own --mem=0.
  if (!options.mem && !('SLURM_MEM_PER_NODE' in values)) values.SLURM_MEM_PER_NODE = undefined;
  return values;
}

function unless(name: string, ...options: (keyof StepOptions)[]): [string, (keyof StepOptions)[]] {
  return [`SLURM_${name}`, options];
}
