import { GPU_VARIABLES, gpuEntries } from '../../allocation/allocation.ts';
import { AMD_SMI } from '../../allocation/amd.ts';
import type { Environment } from '../../base/tool.ts';
import { claimsGpuMemory, usesGpus } from '../../placement/shape.ts';
import { removing } from '../../slurm/leaked-variables.ts';
import type { LaunchSpec } from '../launcher.ts';

/** ROCm would apply these to the GPUs that ROCR_VISIBLE_DEVICES has left. */
const STACKED_BY_ROCM = /^((CUDA|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL)$/;

/** Lists this machine's GPUs in costep's own order, so that a rank can take its own by position. */
export function localGpuVariables({ step, env, allocation }: LaunchSpec): Environment {
  const { gpuVariable = 'CUDA_VISIBLE_DEVICES', nodes } = allocation;
  if (!usesGpus(step.shape)) return {};
  const entries = nodes.flatMap(({ gpus }) => gpus.map(({ id, entry }) => entry ?? id));
  const positions = entries.map((entry) => gpuEntries(env[gpuVariable]).indexOf(entry));
  // The other vendors' variables list the same GPUs in their own words.
  const reordered = GPU_VARIABLES.filter((name) => env[name]).map((name) => [
    name,
    positions.flatMap((position) => gpuEntries(env[name])[position] ?? []).join(','),
  ]);
  const variables = { ...Object.fromEntries(reordered), [gpuVariable]: entries.join(',') };
  if (gpuVariable === AMD_SMI.variable) return { ...variables, ...removing(env, STACKED_BY_ROCM) };
  // nvidia-smi numbers GPUs by their bus, and CUDA by their speed unless it is told otherwise.
  const isNumberedByCostep = claimsGpuMemory(step.shape) || env.CUDA_VISIBLE_DEVICES === undefined;
  return isNumberedByCostep ? { ...variables, CUDA_DEVICE_ORDER: 'PCI_BUS_ID' } : variables;
}
