import { gpusOfJob } from '../../allocation/allocation.ts';
import { headerOn, hetGroupFlags } from '../../allocation/components.ts';
import type { Environment } from '../../base/tool.ts';
import { workerName } from '../../placement/packed.ts';
import { usesGpus } from '../../placement/shape.ts';
import { sharedFlags, unboundFlags } from '../../placement/shared-flags.ts';
import { cleaning, removing } from '../../slurm/leaked-variables.ts';
import { exportsOf } from '../environment.ts';
import { otherGresOf } from '../gpu-parts.ts';
import type { LaunchSpec } from '../launcher.ts';
import type { WorkerSite } from './site.ts';

/** srun would take these as options that label or redirect the worker's streams. */
const REDIRECTING = /^(SLURM_(LABELIO|UNBUFFEREDIO|STD(IN|OUT|ERR)MODE)|SRUN_(INPUT|OUTPUT|ERROR))$/;

/** A worker as the one task of a shared Slurm step. */
export const SLURM_SITE: WorkerSite = {
  isSlurm: true,
  workerKey: (spec) => workerFlags(spec).join(' '),
  launcherWords,
  workerEnvironment,
  taskVariables,
  taskGpus: ({ placement }, view) => view.gpusOf(placement.shares[0]?.gpus ?? []),
};

/** The flags in which two workers may differ. */
function workerFlags(spec: LaunchSpec): string[] {
  const { only } = exportsOf(spec.step.options);
  const host = spec.placement.hosts[0] ?? '';
  return [
    `--nodelist=${host}`,
    ...hetGroupFlags(spec.allocation, host),
    gpuFlag(spec, host),
    `--export=${only ? only.join(',') || 'NONE' : 'ALL'}`, // overrides sbatch --export=NONE
  ];
}

function launcherWords(spec: LaunchSpec, runId: string): string[] {
  return [
    'srun',
    '--nodes=1',
    '--ntasks=1',
    ...workerFlags(spec),
    ...sharedFlags(spec.allocation),
    ...unboundFlags(spec.allocation),
    '--mpi=none', // or every task would take itself for rank 0 of one PMI server
    '--immediate', // srun gives up after a second, and costep does the waiting aloud
    `--job-name=${workerName(runId)}`,
  ];
}

function workerEnvironment({ env }: LaunchSpec): Environment {
  return {
    ...env,
    ...cleaning(env),
    ...removing(env, REDIRECTING),
    ...removing(env, /^PMI(?!X_MCA_)/),
    SLURM_HINT: undefined, // it and --cpu-bind exclude each other
  };
}

/** As a one-rank step of its own would have them. The worker's describe the whole node. */
function taskVariables({ step, placement, env, allocation }: LaunchSpec): Environment {
  const { shape } = step;
  const gpus = placement.shares[0]?.gpus.length ?? 0;
  return {
    SLURM_CPUS_PER_TASK: String(shape.cpusPerRank),
    SLURM_CPUS_ON_NODE: String(shape.cpusPerRank),
    SLURM_JOB_NAME: env.SLURM_JOB_NAME,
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

/** A worker for steps with GPUs sees all the job's on its node. */
function gpuFlag(spec: LaunchSpec, host: string): string {
  const { step, allocation, nodeSet } = spec;
  // A step that names no GPUs inherits the job's.
  if (!usesGpus(step.shape)) return `--gres=${otherGresOf(spec).join(',') || 'none'}`;
  const count = gpusOfJob(nodeSet.node(host));
  const type = headerOn(allocation, host)?.gpuType;
  const gpus = type ? `${type}:${count}` : count;
  // A total gets round the cap on GPUs a node, but 24.11 finds room for one only on the job's first nodes.
  const isCapped = allocation.release.capsGpuRequests && count > (nodeSet.gpuCounts[0] ?? count);
  return isCapped ? `--gpus=${gpus}` : `--gres=gpu:${gpus}`;
}
