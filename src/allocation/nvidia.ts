export interface NvidiaGpu {
  index: string;
  uuid: string;
  /** Absent where nvidia-smi prints [N/A] or [Insufficient Permissions], as for MIG and unified memory. */
  totalMiB?: number;
  freeMiB?: number;
}

export interface NvidiaProcess {
  uuid: string;
  pid: number;
  usedMiB?: number;
  name: string;
}

export const NVIDIA_TIMEOUT_SECONDS = 10;
const FORMAT = '--format=csv,noheader,nounits';
export const GPU_QUERY = ['--query-gpu=index,uuid,memory.total,memory.free', FORMAT];
export const PROCESS_QUERY = ['--query-compute-apps=gpu_uuid,pid,used_memory,process_name', FORMAT];

export function parseNvidiaGpus(output: string): NvidiaGpu[] {
  return rows(output).flatMap(([index = '', uuid, total, free]) =>
    /^\d+$/.test(index) && uuid ? [{ index, uuid, totalMiB: amount(total), freeMiB: amount(free) }] : [],
  );
}

export function parseNvidiaProcesses(output: string): NvidiaProcess[] {
  return rows(output).flatMap(([uuid = '', pid = '', used, ...name]) =>
    /^\d+$/.test(pid) ? [{ uuid, pid: Number(pid), usedMiB: amount(used), name: name.join(', ') }] : [],
  );
}

/** The GPU that an entry of CUDA_VISIBLE_DEVICES means: an index, a UUID, or the start of one. */
export function findNvidiaGpu(gpus: NvidiaGpu[], entry: string): NvidiaGpu | undefined {
  return gpus.find(
    ({ index, uuid }) => index === entry || (entry.startsWith('GPU-') && uuid.startsWith(entry)),
  );
}

function rows(output: string): string[][] {
  return output.split('\n').map((line) => line.split(',').map((cell) => cell.trim()));
}

function amount(cell = ''): number | undefined {
  return /^\d+/.test(cell) ? Number.parseInt(cell, 10) : undefined;
}
