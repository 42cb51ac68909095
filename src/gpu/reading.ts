import { type Gpu, gpuEntries, isAmdDevice } from '../allocation/allocation.ts';
import {
  findGpu,
  GPU_TOOL_SECONDS,
  type GpuProcess,
  type GpuTool,
  type InstalledGpu,
} from '../allocation/gpu-tool.ts';
import { GPU_TOOLS } from '../allocation/local-gpus.ts';
import { unique } from '../base/lists.ts';
import { commandLine } from '../base/shell.ts';
import { printable } from '../base/words.ts';
import { tagged } from '../probe/session.ts';
import { piece } from '../shell/scripts.ts';
import { type ProcessFacts, processFactsIn } from './processes.ts';

export type GpuUser = GpuProcess & ProcessFacts;

/** What the vendor's tool lists on one node. */
export interface Listing {
  tool: GpuTool;
  installed: (InstalledGpu & { users: GpuUser[] })[];
  /** The device files that the job may open, and the entries of the variable that names its GPUs. */
  devices: string[];
  visible: string[];
}

/** One of the job's GPUs. */
export interface GpuReading extends InstalledGpu {
  totalMiB: number;
  freeMiB: number;
  users: GpuUser[];
  /** How a rank's variable spells it. */
  entry: string;
}

/** A reading for each of the job's GPUs on a node that has one, by its id, and why others have none. */
export type NodeReadings = { readings: Map<string, GpuReading>; fault?: string };

/** Processes are listed before free memory, so that what grows in between is counted twice and not missed. */
const QUESTIONS = ['processes', 'memory', 'order'] as const;
const KILLED = '137';

export const CHOOSE_TOOL = [
  `patience=${GPU_TOOL_SECONDS}`,
  `tools='${GPU_TOOLS.map(({ program }) => program).join(' ')}'`,
  `variables='${unique(GPU_TOOLS.map(({ variable }) => variable)).join(' ')}'`,
  piece('choose_gpu_tool'),
].join('; ');

export const LIST_GPUS = `${CHOOSE_TOOL}; case $tool in ${GPU_TOOLS.map((tool) => `${tool.program}) ${askingAll(tool)};;`).join(' ')} esac`;

/** Bash that runs the chosen tool, and prints its answer under `tag`. */
export function askingTool(tag: string, words: string[]): string {
  return `name=${tag} words=(${commandLine(words)}); ${piece('ask_gpu_tool')}`;
}

/** Reads a node's answer to `LIST_GPUS`. */
export function listingIn(lines: string[]): Listing | { fault: string } {
  const devices = gpuEntries(tagged(lines, 'devices')[0]);
  const tool = GPU_TOOLS.find(({ program }) => program === tagged(lines, 'tool')[0]);
  const isAmd = devices.some(isAmdDevice);
  if (!tool)
    return { fault: isAmd ? 'neither amd-smi nor rocm-smi is on PATH' : 'nvidia-smi is not on PATH' };
  const { program } = tool;
  if (tagged(lines, 'status').includes(KILLED))
    return { fault: `${program} did not answer in ${GPU_TOOL_SECONDS}s` };
  const listed = tool.parse(
    Object.fromEntries(QUESTIONS.map((name) => [name, tagged(lines, name).join('\n')])),
  );
  if (listed.length === 0)
    return { fault: `${program} said "${printable(tagged(lines, 'memory')[0] ?? '')}"` };
  // ROCm counts only the GPUs that it may open, so the numbers would name other GPUs than the tool's.
  if (isAmd && listed.length !== devices.length)
    return { fault: `${program} lists ${listed.length} GPUs, and the job may open only ${devices.length}` };
  const installed = listed.map((gpu) => ({
    ...gpu,
    users: gpu.processes.map((process) => ({ ...process, ...processFactsIn(lines, process.pid) })),
  }));
  const visible = gpuEntries(tagged(lines, tool.variable)[0] ?? tagged(lines, 'CUDA_VISIBLE_DEVICES')[0]);
  return { tool, installed, devices, visible };
}

export function readGpus(gpus: Gpu[], listing: Listing | { fault?: string }): NodeReadings {
  const readings = new Map<string, GpuReading>();
  if (!('tool' in listing)) return { readings, fault: listing.fault };
  const { tool, installed } = listing;
  let fault: string | undefined;
  gpus.forEach((own, position) => {
    const entry = entryOf(own, position, listing) ?? '';
    const gpu = findGpu(installed, entry);
    const { totalMiB, freeMiB } = gpu ?? {};
    if (!gpu) fault = `${tool.program} does not list GPU ${entry || own.id}`;
    else if (totalMiB === undefined || freeMiB === undefined)
      fault = `${tool.program} prints [N/A] for the memory of GPU ${gpu.index}`;
    else readings.set(own.id, { ...gpu, totalMiB, freeMiB, entry });
  });
  return { readings, fault };
}

/** How a step that sees all the job's GPUs on a node spells the one at `position`. */
export function entryOf(
  { device, entry }: Gpu,
  position: number,
  { devices, visible }: Pick<Listing, 'devices' | 'visible'>,
): string | undefined {
  const seenAt = device === undefined ? position : devices.indexOf(String(device));
  return entry ?? (visible.length > 0 ? visible[seenAt] : String(seenAt));
}

function askingAll({ questions }: GpuTool): string {
  return QUESTIONS.flatMap((name) => {
    const words = questions[name];
    const describing = name === 'processes' ? [piece('describe_gpu_users')] : [];
    return words ? [askingTool(name, words), ...describing] : [];
  }).join('; ');
}
