import type { GpuProcess, GpuTool, InstalledGpu } from './gpu-tool.ts';

const FORMAT = '--format=csv,noheader,nounits';

export const NVIDIA_SMI: GpuTool = {
  program: 'nvidia-smi',
  variable: 'CUDA_VISIBLE_DEVICES',
  questions: {
    memory: ['--query-gpu=index,uuid,memory.total,memory.free', FORMAT],
    processes: ['--query-compute-apps=gpu_uuid,pid,used_memory,process_name', FORMAT],
    instances: ['-L'],
  },
  parse: ({ memory = '', processes = '', instances = '' }) =>
    rows(memory).flatMap(([index = '', uuid, total, free]): InstalledGpu[] => {
      if (!/^\d+$/.test(index) || !uuid) return [];
      const [totalMiB, freeMiB] = [amount(total), amount(free)];
      return [
        {
          index,
          uuid,
          totalMiB,
          freeMiB,
          processes: processesOn(uuid, processes),
          instances: instancesOf(uuid, instances),
        },
      ];
    }),
};

function processesOn(gpu: string, output: string): GpuProcess[] {
  return rows(output).flatMap(([uuid, pid = '', used, ...name]) =>
    uuid === gpu && /^\d+$/.test(pid)
      ? [{ pid: Number(pid), usedMiB: amount(used), name: name.join(', ') }]
      : [],
  );
}

/** `nvidia-smi -L` lists a GPU's instances below it, as MIG-UUID or, before driver 470, as MIG-GPU-UUID/GI/CI. */
function instancesOf(gpu: string, list: string): string[] {
  const own = list.split(/^(?=GPU \d)/m).find((block) => block.includes(`(UUID: ${gpu})`)) ?? '';
  return [...own.matchAll(/\(UUID: (MIG-[^)\s]+)\)/g)].map(([, uuid = '']) => uuid);
}

function rows(output: string): string[][] {
  return output.split('\n').map((line) => line.split(',').map((cell) => cell.trim()));
}

function amount(cell = ''): number | undefined {
  return /^\d+/.test(cell) ? Number.parseInt(cell, 10) : undefined;
}
