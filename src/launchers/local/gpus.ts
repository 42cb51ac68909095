import { type Allocation, GPU_VARIABLES } from '../../allocation/allocation.ts';
import { AMD_SMI } from '../../allocation/amd.ts';
import { shellSeesGpus } from '../../allocation/local-gpus.ts';
import type { Environment } from '../../base/tool.ts';
import { listed } from '../../base/words.ts';
import { usesGpus } from '../../placement/shape.ts';
import type { Step } from '../../placement/step.ts';
import type { LaunchSpec, RunContext } from '../launcher.ts';

/** Lists this machine's GPUs in costep's own order, so that a rank can take its own by position. */
export function localGpuVariables({ step, env, allocation }: LaunchSpec): Environment {
  const { gpuVariable = 'CUDA_VISIBLE_DEVICES', nodes } = allocation;
  if (!usesGpus(step.shape)) return {};
  const list = nodes.flatMap(({ gpus }) => gpus.map(({ id, entry }) => entry ?? id)).join(',');
  const others = Object.fromEntries(GPU_VARIABLES.map((name) => [name, undefined]));
  // ROCm would apply the others after its own.
  if (gpuVariable === AMD_SMI.variable)
    return { ...others, HIP_VISIBLE_DEVICES: undefined, [gpuVariable]: list };
  const copies = GPU_VARIABLES.filter((name) => env[name] && env[name] === env[gpuVariable]);
  // nvidia-smi numbers GPUs by their bus, and CUDA by their speed unless it is told otherwise.
  const isNumberedByCostep = step.shape.gpuMiB > 0 || env.CUDA_VISIBLE_DEVICES === undefined;
  return {
    ...others,
    ...Object.fromEntries([gpuVariable, ...copies].map((name) => [name, list])),
    ...(isNumberedByCostep && { CUDA_DEVICE_ORDER: 'PCI_BUS_ID' }),
  };
}

/** Without Slurm, one line on the steps that say nothing of GPUs and so lose those that the shell sees. */
export function hiddenGpusNote(
  steps: readonly Step[],
  { kind }: Allocation,
  lone: boolean,
  env: Environment,
): string[] {
  const bare =
    kind === 'local' && !lone
      ? steps.filter(({ defaulted, shape }) => defaulted.gpus && shape.hold !== 'none')
      : [];
  if (bare.length === 0 || !shellSeesGpus(env)) return [];
  const names = listed(
    bare.map(({ name }) => name),
    4,
  );
  return [
    `${names} ${bare.length > 1 ? 'get' : 'gets'} no GPU, though this shell sees some. Ask with --gpus-per-task or --gpu-mem, or say --gres=none.`,
  ];
}

/** Returns a function that says, once for each GPU, when a step is given one that another program uses. */
export function heldGpuWarner({ nodeSet, say }: RunContext): (spec: LaunchSpec) => void {
  const held = new Map(
    nodeSet.nodes.flatMap(({ gpus }) =>
      gpus.flatMap(({ id, heldBy }) => (heldBy ? [[id, heldBy] as const] : [])),
    ),
  );
  return ({ step, placement }) => {
    if (held.size === 0 || step.shape.gpuMiB) return;
    for (const id of placement.shares.flatMap(({ gpus }) => gpus)) {
      const holder = held.get(id);
      if (held.delete(id))
        say(
          `no idle GPU is left, so ${step.name} shares GPU ${id} with ${holder}. To wait for room instead, use --gpu-mem SIZE.`,
        );
    }
  };
}
