import type { Environment } from '../base/tool.ts';
import type { RawOption } from './options/raw.ts';

/** The job header's `--gpu-bind`, less the `per_task` that Slurm adds by itself. */
export function headersGpuBinding(env: Environment): string | undefined {
  const binding = env.SLURM_GPU_BIND ?? gpuBindingIn(env.SLURM_TRES_BIND);
  return binding?.includes('per_task') ? undefined : binding;
}

/** What a `--tres-bind` says of GPUs. */
export function gpuBindingIn(tresBind = ''): string | undefined {
  return /(?:^|\+)(?:gres\/)?gpu:([^+]*)/.exec(tresBind)?.[1];
}

/** `--gpu-bind=none` in costep's terms. Handed to srun, it would let ranks use the GPUs of other steps. */
export function asVisibility(binding: string | undefined, place: string): RawOption[] {
  return /^(verbose,)?none$/.test(binding ?? '') ? [{ name: 'gpu-visibility', text: 'step', place }] : [];
}
