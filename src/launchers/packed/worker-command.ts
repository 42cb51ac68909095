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
import { withheldVariables } from '../local/command.ts';
import { FOR_TASKS_ONLY, workerWords } from './script.ts';

/** srun would take these as options that label or redirect the worker's streams. */
const REDIRECTING = /^(SLURM_(LABELIO|UNBUFFEREDIO|STD(IN|OUT|ERR)MODE)|SRUN_(INPUT|OUTPUT|ERROR))$/;

/** A worker is the one task of a shared Slurm step, or without Slurm costep's own child. */
export function workerCommand(spec: LaunchSpec, runId: string): string[] {
  if (spec.allocation.kind === 'local') return workerWords();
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
    ...workerWords(),
  ];
}

/** Steps that give the same flags can share a worker. */
export function workerFlags(spec: LaunchSpec): string[] {
  const { only } = exportsOf(spec.step.options);
  const exported = `--export=${only ? only.join(',') || 'NONE' : 'ALL'}`; // overrides sbatch --export=NONE
  if (spec.allocation.kind === 'local') return [exported];
  const host = spec.placement.hosts[0] ?? '';
  return [`--nodelist=${host}`, ...hetGroupFlags(spec.allocation, host), gpuFlag(spec, host), exported];
}

export function workerEnvironment(spec: LaunchSpec): Environment {
  const env = { ...spec.env, ...removing(spec.env, FOR_TASKS_ONLY) };
  if (spec.allocation.kind === 'local') return { ...env, ...withheldVariables(spec) };
  return {
    ...env,
    ...cleaning(spec.env),
    ...removing(env, REDIRECTING),
    ...removing(env, /^PMI(?!X_MCA_)/),
    SLURM_HINT: undefined, // it and --cpu-bind exclude each other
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
