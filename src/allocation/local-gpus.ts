import { findProgram, readIfThere } from '../base/files.ts';
import { sum } from '../base/lists.ts';
import { ask, type Environment } from '../base/tool.ts';
import { printable } from '../base/words.ts';
import { GPU_VARIABLES, type Gpu, gpuEntries } from './allocation.ts';
import { AMD_SMI, ROCM_SMI } from './amd.ts';
import { findGpu, GPU_TOOL_SECONDS, type GpuTool, type InstalledGpu } from './gpu-tool.ts';
import { NVIDIA_SMI } from './nvidia.ts';

/** The first that lists a GPU is used. */
export const GPU_TOOLS = [NVIDIA_SMI, AMD_SMI, ROCM_SMI];

/** A desktop takes a few percent of a GPU's memory. */
export const IDLE_PART = 0.1;

interface LocalGpus {
  /** The idle ones first, which makes placement prefer them. */
  gpus: Gpu[];
  /** The variable whose entries they are. */
  variable: string;
  /** Why there may be more. */
  fault?: string;
}

/** The GPUs that this shell may use. The vendors' tools are slow to start, so they are asked only with `asksTool`. */
export async function readLocalGpus(env: Environment, asksTool: boolean): Promise<LocalGpus> {
  const { tool, installed = [], fault } = asksTool ? await askTools(env) : {};
  const stated = statedGpus(env, tool);
  const entries =
    stated?.entries ?? installed.flatMap(({ index, instances }) => (instances?.length ? instances : index));
  const found = entries.map((entry) => {
    const gpu = findGpu(installed, entry);
    const heldBy = gpu && holderOf(gpu);
    // The index is the same for every costep process, however each one's variable spells the GPU.
    const own = { id: gpu?.index ?? entry, entry, heldBy, isExclusive: gpu?.isExclusive };
    return { own, freeMiB: heldBy ? (gpu.freeMiB ?? 0) : Number.MAX_SAFE_INTEGER };
  });
  return {
    gpus: found.sort((a, b) => b.freeMiB - a.freeMiB).map(({ own }) => own),
    variable: stated?.variable ?? tool?.variable ?? NVIDIA_SMI.variable,
    fault: stated ? undefined : fault,
  };
}

export function gpuToolsOnPath(env: Environment): GpuTool[] {
  return GPU_TOOLS.filter(({ program }) => findProgram(program, env.PATH));
}

/** What the shell's variables allow, if any is set. */
function statedGpus(env: Environment, tool?: GpuTool): { variable: string; entries: string[] } | undefined {
  const isAmd = tool ? tool !== NVIDIA_SMI : env.CUDA_VISIBLE_DEVICES === undefined;
  // HIP's list counts among the GPUs that ROCR_VISIBLE_DEVICES has left.
  const [outer, inner] = [env.ROCR_VISIBLE_DEVICES, env.HIP_VISIBLE_DEVICES ?? env.CUDA_VISIBLE_DEVICES];
  if (isAmd && (outer ?? inner) !== undefined) {
    const left = gpuEntries(outer ?? inner);
    const isStacked = outer !== undefined && inner !== undefined && inner !== outer;
    const entries = isStacked ? gpuEntries(inner).flatMap((entry) => left[Number(entry)] ?? []) : left;
    return { variable: AMD_SMI.variable, entries };
  }
  const variable = GPU_VARIABLES.find((name) => env[name] !== undefined);
  return variable === undefined ? undefined : { variable, entries: gpuEntries(env[variable]) };
}

async function askTools(
  env: Environment,
): Promise<{ tool?: GpuTool; installed?: InstalledGpu[]; fault?: string }> {
  let fault: string | undefined;
  for (const tool of gpuToolsOnPath(env)) {
    const question = (args: string[]) => ask(tool.program, args, { timeoutMs: GPU_TOOL_SECONDS * 1000 });
    const memory = await question(tool.questions.memory);
    if (!memory.ok) {
      fault ??= memory.reason;
      continue;
    }
    const [processes, order, instances] = await Promise.all(
      [tool.questions.processes, tool.questions.order, tool.questions.instances].map(async (args) => {
        const answer = args && (await question(args));
        return answer?.ok ? answer.text : undefined;
      }),
    );
    const installed = tool.parse({ memory: memory.text, processes, order, instances });
    if (installed.length > 0) return { tool, installed };
  }
  return { fault };
}

/** Who uses a GPU, other than costep's steps, which the ledger knows of. */
function holderOf({ processes, totalMiB = 0, freeMiB = 0 }: InstalledGpu): string | undefined {
  const isStep = (pid: number) => /(^|\0)COSTEP_CLAIM=/.test(readIfThere(`/proc/${pid}/environ`) ?? '');
  const strangers = processes.filter(({ pid }) => !isStep(pid));
  const [largest] = strangers.sort((a, b) => (b.usedMiB ?? 0) - (a.usedMiB ?? 0));
  const usage = `${totalMiB - freeMiB} MiB of ${totalMiB}`;
  if (largest)
    return `${printable(largest.name)} (pid ${largest.pid})${totalMiB ? `, with ${usage} taken` : ''}`;
  // The processes of another container are not listed.
  const unlistedMiB = totalMiB - freeMiB - sum(processes, ({ usedMiB }) => usedMiB ?? totalMiB);
  return unlistedMiB > IDLE_PART * totalMiB ? `an unlisted process, with ${usage} taken` : undefined;
}
