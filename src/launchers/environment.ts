import { findProgram } from '../base/files.ts';
import type { Environment } from '../base/tool.ts';
import { sharesGpu } from '../placement/shape.ts';
import type { StepOptions } from '../request/options/table.ts';
import type { LaunchSpec } from './launcher.ts';

/** The variables that every rank of a step gets, under every launcher. */
export function stepVariables(spec: LaunchSpec): Record<string, string> {
  const { step, placement, port, watched, allocation, shim } = spec;
  const own = Object.fromEntries([...exportsOf(step.options).assigned, ...(step.options.env ?? [])]);
  const variables = Object.assign(threadCounts(spec, own), forContainers(gpuMemoryShares(spec, own)), own);
  variables.COSTEP_STEP = step.name;
  variables.COSTEP_SIZE = String(step.shape.ranks);
  variables.COSTEP_HEAD_HOST = allocation.kind === 'local' ? 'localhost' : (placement.hosts[0] ?? '');
  variables.COSTEP_PORT = String(port);
  if (watched) {
    variables.COSTEP_ATTEMPT = String(watched.attempt);
    variables.COSTEP_CLAIM = watched.claim;
    variables.COSTEP_JOURNAL = watched.journal;
  }
  if (watched?.after) variables.COSTEP_AFTER = watched.after.file;
  if (variables.PATH && shim && findProgram('srun', variables.PATH))
    variables.PATH = `${shim.folder}:${variables.PATH}`;
  return Object.assign(variables, spec.variables);
}

/** Adds the copies that `apptainer exec --cleanenv` and its like still pass on. */
export function forContainers(variables: Record<string, string>): Record<string, string> {
  const all = { ...variables };
  for (const [name, value] of Object.entries(variables))
    all[`APPTAINERENV_${name}`] = all[`SINGULARITYENV_${name}`] = value;
  return all;
}

/** numpy and its like start a thread for each core that they can see, or as many as a job script gave the whole job. */
function threadCounts({ step: { threads }, env }: LaunchSpec, own: Environment): Record<string, string> {
  const counts: Record<string, string> = {};
  if (threads === undefined) return counts;
  const most = Number.parseInt(own.OMP_NUM_THREADS ?? '', 10) || threads;
  if (!env.OMP_NUM_THREADS) counts.OMP_NUM_THREADS = String(threads);
  for (const name of ['OMP_NUM_THREADS', 'MKL_NUM_THREADS', 'OPENBLAS_NUM_THREADS'])
    if (Number.parseInt(env[name] ?? '', 10) > most) counts[name] = String(most);
  return counts;
}

/** JAX takes three quarters of a GPU as it starts, and TensorFlow nearly all. JAX refuses its share under two names. */
function gpuMemoryShares(
  { step, placement, nodeSet, env }: LaunchSpec,
  own: Environment,
): Record<string, string> {
  const [share] = placement.shares;
  if (!share || !sharesGpu(step.shape)) return {};
  const isSet = (name: string) => (own[name] ?? env[name]) !== undefined;
  const { totalMiB } = nodeSet.node(share.host)?.gpus.find(({ id }) => id === share.gpus[0])?.memory ?? {};
  const allowedMiB = step.shape.gpuMiB || share.gpuMiB;
  const hasJaxShare = ['XLA_PYTHON_CLIENT_MEM_FRACTION', 'XLA_CLIENT_MEM_FRACTION'].some(isSet);
  const variables: Record<string, string> = {};
  if (!isSet('TF_FORCE_GPU_ALLOW_GROWTH')) variables.TF_FORCE_GPU_ALLOW_GROWTH = 'true';
  if (hasJaxShare) return variables;
  if (!isSet('XLA_PYTHON_CLIENT_PREALLOCATE')) variables.XLA_PYTHON_CLIENT_PREALLOCATE = 'false';
  if (allowedMiB && totalMiB) variables.XLA_PYTHON_CLIENT_MEM_FRACTION = (allowedMiB / totalMiB).toFixed(4);
  return variables;
}

/**
 * Reads `--export`. The values go into the launcher's environment, because with `--export=ALL,X=new`
 * srun lets an existing X win. `only` is absent when everything is exported.
 */
export function exportsOf(options: StepOptions): { only?: string[]; assigned: [string, string][] } {
  if (options.export === 'ALL') return { assigned: [] };
  const entries = options.export.split(/,(?=[A-Za-z_]\w*(?:[=,]|$))/);
  const named = entries.filter((entry) => !/^(ALL|NONE)$/i.test(entry)).map((entry) => entry.split(/=(.*)/s));
  const exportsAll = entries.some((entry) => entry.toUpperCase() === 'ALL');
  return {
    only: exportsAll ? undefined : named.map(([name = '']) => name),
    assigned: named
      .filter(([, value]) => value !== undefined)
      .map(([name = '', value = '']) => [name, value]),
  };
}
