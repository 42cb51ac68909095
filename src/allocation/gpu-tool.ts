/** A GPU as its vendor's tool describes it. */
export interface InstalledGpu {
  /** The number by which CUDA_VISIBLE_DEVICES, in bus order, or ROCR_VISIBLE_DEVICES names it. */
  index: string;
  uuid?: string;
  /** Absent where the tool prints N/A, as for MIG and unified memory. */
  totalMiB?: number;
  freeMiB?: number;
  /** The part of the last moments in which it was computing. */
  utilization?: number;
  /** Its compute mode is EXCLUSIVE_PROCESS. */
  isExclusive?: boolean;
  processes: GpuProcess[];
  /** The UUIDs of its MIG instances. */
  instances?: string[];
}

export interface GpuProcess {
  pid: number;
  name: string;
  usedMiB?: number;
}

/** `order` tells how the runtime numbers the GPUs, and `instances` into which parts they are split. */
export type GpuQuestion = 'processes' | 'memory' | 'order' | 'instances';

/** What a tool printed for the questions that it answered. */
export type GpuAnswers = Partial<Record<GpuQuestion, string>>;

export interface GpuTool {
  program: string;
  /** The variable that picks among its GPUs. */
  variable: string;
  /** The arguments for each question that it can answer. */
  questions: Partial<Record<GpuQuestion, string[]>> & { memory: string[] };
  parse(answers: GpuAnswers): InstalledGpu[];
}

export const GPU_TOOL_SECONDS = 10;

/** The GPU that an entry of a variable such as CUDA_VISIBLE_DEVICES means: an index, a UUID, or the start of one. */
export function findGpu<T extends InstalledGpu>(gpus: T[], entry: string): T | undefined {
  return gpus.find(
    ({ index, uuid }) => index === entry || (entry.startsWith('GPU-') && uuid?.startsWith(entry)),
  );
}
