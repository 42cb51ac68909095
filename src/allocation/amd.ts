import { listAt, pick } from '../base/json.ts';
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
        const isSame = (other: unknown) => pick(other, 'gpu') === pick(gpu, 'gpu');
        return {
          node: amount(pick(list.find(isSame), 'node_id')),
          totalMiB: amount(pick(gpu, 'mem_usage', 'total_vram')),
          freeMiB: amount(pick(gpu, 'mem_usage', 'free_vram')),
          processes: listAt(processes.find(isSame), 'process_list').flatMap(processOf),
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
          inMiB(pick(card, key)),
        );
        const freeMiB = totalMiB === undefined || usedMiB === undefined ? undefined : totalMiB - usedMiB;
        return [{ node: amount(pick(card, 'Node ID')), totalMiB, freeMiB, processes: [] }];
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
  const info = pick(entry, 'process_info');
  const pid = amount(pick(info, 'pid'));
  const usedMiB = inMiB(pick(info, 'memory_usage', 'vram_mem'));
  return pid === undefined ? [] : [{ pid, name: String(pick(info, 'name') ?? ''), usedMiB }];
}

/** A bare list, or from ROCm 7 one under "gpu_data". */
function gpusIn(output?: string): unknown[] {
  const document = jsonIn(output);
  return listAt(pick(document, 'gpu_data') ?? document).filter((gpu) => pick(gpu, 'gpu') !== undefined);
}

/** Warnings may stand before and after the document. */
function jsonIn(output = ''): object | undefined {
  try {
    return JSON.parse(/^[[{]\s*["{].*[\]}]$/ms.exec(output)?.[0] ?? '');
  } catch {
    return undefined;
  }
}

/** A number, its text, or `{ value, unit }`. "N/A" is none. */
function amount(value: unknown): number | undefined {
  const text = String(pick(value, 'value') ?? value);
  return /^\d+$/.test(text) ? Number(text) : undefined;
}

function inMiB(bytes: unknown): number | undefined {
  const number = amount(bytes);
  return number === undefined ? undefined : Math.floor(number / MIB);
}
