import { gpusOfJob } from '../../allocation/allocation.ts';
import { headerOn, hetGroupFlags } from '../../allocation/components.ts';
import { bashCommand } from '../../base/shell.ts';
import type { Environment } from '../../base/tool.ts';
import { workerName } from '../../placement/packed.ts';
import { usesGpus } from '../../placement/shape.ts';
import { sharedFlags, unboundFlags } from '../../placement/shared-flags.ts';
import { cleaning, removing } from '../../slurm/leaked-variables.ts';
import { exportsOf } from '../environment.ts';
import { otherGresOf } from '../gpu-parts.ts';
import type { LaunchSpec } from '../launcher.ts';

/** `--posix` kept BASH_ENV out, but before bash 5.1 it has no process substitution. */
const BOOTSTRAP = 'set +o posix; IFS= read -r -d "" w_script; eval "$w_script"';

/** These would change how the worker's own bash runs, so only its tasks get them. */
export const FOR_TASKS_ONLY =
  /^(SHELLOPTS|BASHOPTS|BASH_COMPAT|POSIXLY_CORRECT|TMOUT|FUNCNEST|GLOBIGNORE|w_\w+)$/;

/** srun would take these as options that label or redirect the worker's streams. */
const REDIRECTING = /^(SLURM_(LABELIO|UNBUFFEREDIO|STD(IN|OUT|ERR)MODE)|SRUN_(INPUT|OUTPUT|ERROR))$/;

/** The flags in which two workers may differ. Steps that give the same can share one. */
export function workerFlags(spec: LaunchSpec): string[] {
  const { only } = exportsOf(spec.step.options);
  const host = spec.placement.hosts[0] ?? '';
  return [
    `--nodelist=${host}`,
    ...hetGroupFlags(spec.allocation, host),
    gpuFlag(spec, host),
    `--export=${only ? only.join(',') || 'NONE' : 'ALL'}`, // overrides sbatch --export=NONE
  ];
}

/** Every process of the worker inherits `id`, by which it finds and kills them all. So srun itself must not have it. */
export function workerCommand(spec: LaunchSpec, runId: string, id: string): string[] {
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
    '/usr/bin/env',
    `COSTEP_WORKER=${id}`,
    ...bashCommand(BOOTSTRAP, 'costep-worker'),
  ];
}

export function workerEnvironment(env: Environment): Environment {
  return {
    ...env,
    ...cleaning(env),
    ...removing(env, FOR_TASKS_ONLY),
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
