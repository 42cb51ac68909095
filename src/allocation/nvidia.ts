import type { GpuProcess, GpuTool } from './gpu-tool.ts';

const FORMAT = '--format=csv,noheader,nounits';

export const NVIDIA_SMI: GpuTool = {
  program: 'nvidia-smi',
  variable: 'CUDA_VISIBLE_DEVICES',
  questions: {
    memory: ['--query-gpu=index,uuid,memory.total,memory.free,utilization.gpu,compute_mode', FORMAT],
    processes: ['--query-compute-apps=gpu_uuid,pid,used_memory,process_name', FORMAT],
    instances: ['-L'],
  },
  parse: ({ memory = '', processes = '', instances = '' }) =>
    rows(memory)
      .filter(([index = '', uuid]) => /^\d+$/.test(index) && uuid)
      .map(([index = '', uuid = '', total, free, busy, mode]) => ({
        index,
        uuid,
        totalMiB: amount(total),
        freeMiB: amount(free),
        utilization: partOf(busy),
        isExclusive: mode === 'Exclusive_Process',
        processes: processesOn(uuid, processes),
        instances: instancesOf(uuid, instances),
      })),
};

/** The arguments that ask for each process's use of its GPU, over a second. */
export const PROCESS_USE = ['pmon', '-c', '2', '-s', 'um'];

/** The part of the time for which each process computed, by "INDEX PID". An idle one has "-", and the last sample counts. */
export function parseProcessUse(lines: readonly string[]): Map<string, number> {
  return new Map(
    lines.flatMap((line) => {
      const [, index, pid, busy] = /^\s*(\d+)\s+(\d+)\s+\S+\s+(\S+)/.exec(line) ?? [];
      return pid ? [[`${index} ${pid}`, partOf(busy) ?? 0]] : [];
    }),
  );
}

function partOf(percent?: string): number | undefined {
  const known = amount(percent);
  return known === undefined ? undefined : known / 100;
}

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
