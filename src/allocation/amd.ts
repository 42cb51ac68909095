import type { GpuProcess, GpuTool, InstalledGpu } from './gpu-tool.ts';

const MIB = 2 ** 20;

export const AMD_SMI: GpuTool = {
  program: 'amd-smi',
  variable: 'ROCR_VISIBLE_DEVICES',
  questions: {
    memory: ['metric', '--mem-usage', '--json'],
    processes: ['process', '--json'],
    order: ['list', '--json'],
  },
  parse(answers) {
    const [processes, list] = [gpusIn(answers.processes), gpusIn(answers.order)];
    return inRuntimeOrder(
      gpusIn(answers.memory).map((gpu) => {
        const isSame = (other: unknown) => get(other, 'gpu') === get(gpu, 'gpu');
        return {
          node: amount(get(list.find(isSame), 'node_id')),
          totalMiB: amount(get(gpu, 'mem_usage', 'total_vram')),
          freeMiB: amount(get(gpu, 'mem_usage', 'free_vram')),
          processes: arrayOf(get(processes.find(isSame), 'process_list')).flatMap(processOf),
        };
      }),
    );
  },
};

/** The older tool. It does not say which GPU a process uses. */
export const ROCM_SMI: GpuTool = {
  program: 'rocm-smi',
  variable: 'ROCR_VISIBLE_DEVICES',
  questions: { memory: ['--showmeminfo', 'vram', '--showproductname', '--json'] },
  parse: ({ memory }) =>
    inRuntimeOrder(
      Object.entries(jsonIn(memory) ?? {}).flatMap(([name, card]) => {
        if (!/^card\d+$/.test(name)) return [];
        const [totalMiB, usedMiB] = ['VRAM Total Memory (B)', 'VRAM Total Used Memory (B)'].map((key) =>
          inMiB(get(card, key)),
        );
        const freeMiB = totalMiB === undefined || usedMiB === undefined ? undefined : totalMiB - usedMiB;
        return [{ node: amount(get(card, 'Node ID')), totalMiB, freeMiB, processes: [] }];
      }),
    ),
};

/** The tools number GPUs by bus, and ROCm's runtime by their node in the kernel's topology. Old tools do not tell the node. */
function inRuntimeOrder(gpus: (Omit<InstalledGpu, 'index'> & { node?: number })[]): InstalledGpu[] {
  return gpus
    .toSorted((a, b) => (a.node ?? 0) - (b.node ?? 0))
    .map(({ node: _, ...gpu }, index) => ({ index: String(index), ...gpu }));
}

function processOf(entry: unknown): GpuProcess[] {
  const info = get(entry, 'process_info');
  const pid = amount(get(info, 'pid'));
  const usedMiB = inMiB(get(info, 'memory_usage', 'vram_mem'));
  return pid === undefined ? [] : [{ pid, name: String(get(info, 'name') ?? ''), usedMiB }];
}

/** A bare list, or from ROCm 7 one under "gpu_data". */
function gpusIn(output?: string): unknown[] {
  const document = jsonIn(output);
  return arrayOf(get(document, 'gpu_data') ?? document).filter((gpu) => get(gpu, 'gpu') !== undefined);
}

/** Warnings may stand before and after the document. */
function jsonIn(output = ''): object | undefined {
  try {
    return JSON.parse(/^[[{]\s*["{].*[\]}]$/ms.exec(output)?.[0] ?? '');
  } catch {
    return undefined;
  }
}

function get(value: unknown, ...path: string[]): unknown {
  return path.reduce((inner, key) => (inner as Record<string, unknown> | undefined)?.[key], value);
}

function arrayOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** A number, its text, or `{ value, unit }`. "N/A" is none. */
function amount(value: unknown): number | undefined {
  const text = String(get(value, 'value') ?? value);
  return /^\d+$/.test(text) ? Number(text) : undefined;
}

function inMiB(bytes: unknown): number | undefined {
  const number = amount(bytes);
  return number === undefined ? undefined : Math.floor(number / MIB);
}
