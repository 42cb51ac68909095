import { oncePerObject } from '../../base/lists.ts';
import type { Environment } from '../../base/tool.ts';
import { usesGpus } from '../../placement/shape.ts';
import { exportsOf, stepVariables } from '../environment.ts';
import type { LaunchSpec } from '../launcher.ts';
import { hidingGpus } from '../wrapper.ts';
import { FOR_TASKS_ONLY } from './script.ts';

const keptFromWorker = oncePerObject((env: Environment) =>
  Object.keys(env).filter((name) => FOR_TASKS_ONLY.test(name)),
);

/** The changes to the worker's variables that make them those of the same step unpacked. `gpus` name its GPUs. */
export function taskVariables(spec: LaunchSpec, gpus?: Environment): Environment {
  const { step, env, shim, allocation } = spec;
  const variables: Environment = {
    COSTEP_RANK: '0',
    COSTEP_LOCAL_RANK: '0',
    COSTEP_GPU: usesGpus(step.shape) ? '0' : undefined,
  };
  for (const name of keptFromWorker(env))
    if (exportsOf(step.options).only?.includes(name) ?? true) variables[name] = env[name];
  if (shim && step.options.export === 'ALL') variables.PATH = `${shim.folder}:${env.PATH}`;
  // Without the worker's mark, a daemon that a step starts outlives the run, as it does unpacked.
  const ofSite = allocation.kind === 'local' ? { COSTEP_WORKER: env.COSTEP_WORKER } : slurmVariables(spec);
  return Object.assign(variables, ofSite, hidingGpus(spec), stepVariables(spec), gpus);
}

/** As a one-rank step of its own would have them. The worker's describe the whole node. */
function slurmVariables({ step, placement, env, allocation }: LaunchSpec): Environment {
  const { shape } = step;
  const gpus = placement.shares[0]?.gpus.length ?? 0;
  return {
    SLURM_CPUS_PER_TASK: String(shape.cpusPerRank),
    SLURM_CPUS_ON_NODE: String(shape.cpusPerRank),
    SLURM_JOB_NAME: step.named ? step.name : env.SLURM_JOB_NAME,
    SLURM_JOB_NUM_NODES: env.SLURM_JOB_NUM_NODES,
    SLURM_NTASKS_PER_NODE: (shape.maxPerNode ?? env.SLURM_NTASKS_PER_NODE) ? '1' : undefined,
    SLURM_OVERCOMMIT: undefined,
    SLURM_GPUS: undefined,
    ...(gpus > 0 && allocation.release.bindsGpus && { SLURM_GPUS_ON_NODE: String(gpus) }),
    ...(shape.memoryPerNode > 0 && { SLURM_MEM_PER_NODE: String(shape.memoryPerNode) }),
    ...(shape.memoryPerRank > 0 && {
      SLURM_MEM_PER_CPU: String(shape.memoryPerRank / shape.cpusPerRank),
      SLURM_MEM_PER_NODE: undefined,
    }),
  };
}
