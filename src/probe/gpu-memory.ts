import { type Gpu, gpuEntries, isAmdDevice } from '../allocation/allocation.ts';
import { findGpu, GPU_TOOL_SECONDS, type GpuTool, type InstalledGpu } from '../allocation/gpu-tool.ts';
import { GPU_TOOLS } from '../allocation/local-gpus.ts';
import { sum, unique } from '../base/lists.ts';
import { commandLine } from '../base/shell.ts';
import { lineage } from '../base/step-names.ts';
import { printable } from '../base/words.ts';
import type { Claim } from '../engine/ports.ts';
import { piece } from '../shell/scripts.ts';
import { tagged } from './session.ts';

/** Processes are listed before free memory, so that what grows in between is counted twice and not missed. */
const QUESTIONS = ['processes', 'memory', 'order'] as const;
const KILLED = '137';

export const MEASURE_GPUS = [
  `patience=${GPU_TOOL_SECONDS}`,
  `tools='${GPU_TOOLS.map(({ program }) => program).join(' ')}'`,
  `variables='${unique(GPU_TOOLS.map(({ variable }) => variable)).join(' ')}'`,
  piece('choose_gpu_tool'),
  `case $tool in ${GPU_TOOLS.map((tool) => `${tool.program}) ${asking(tool)};;`).join(' ')} esac`,
].join('; ');

function asking({ questions }: GpuTool): string {
  return QUESTIONS.flatMap((name) => {
    const words = questions[name];
    if (!words) return [];
    const ask = `name=${name} words=(${commandLine(words)}); ${piece('ask_gpu_tool')}`;
    return name === 'processes' ? [ask, piece('name_gpu_users')] : [ask];
  }).join('; ');
}

export interface GpuUser {
  pid: number;
  name: string;
  user: string;
  claim: string;
  usedMiB?: number;
}

export interface Reading {
  totalMiB: number;
  freeMiB: number;
  /** The runtime's number for it. */
  index: string;
  users: GpuUser[];
}

/** One node's answer to `MEASURE_GPUS`: a reading for each of `gpus` that has one, and why others have none. */
export function readGpus(gpus: Gpu[], lines: string[]): { readings: Map<string, Reading>; fault?: string } {
  const readings = new Map<string, Reading>();
  const devices = gpuEntries(tagged(lines, 'devices')[0]);
  const listing = listingIn(lines, devices);
  if ('fault' in listing) return { readings, fault: listing.fault };

  const { tool, installed } = listing;
  const visible = gpuEntries(tagged(lines, tool.variable)[0] ?? tagged(lines, 'CUDA_VISIBLE_DEVICES')[0]);
  let fault: string | undefined;
  gpus.forEach(({ id, device, entry }, position) => {
    const seenAt = device === undefined ? position : devices.indexOf(String(device));
    const name = entry ?? (visible.length > 0 ? visible[seenAt] : String(seenAt));
    const gpu = findGpu(installed, name ?? '');
    if (!gpu) fault = `${tool.program} does not list GPU ${name ?? id}`;
    else if (gpu.totalMiB === undefined || gpu.freeMiB === undefined)
      fault = `${tool.program} prints [N/A] for the memory of GPU ${gpu.index}`;
    else {
      const { index, totalMiB, freeMiB } = gpu;
      readings.set(id, { index, totalMiB, freeMiB, users: usersOf(gpu, lines) });
    }
  });
  return { readings, fault };
}

function listingIn(
  lines: string[],
  devices: string[],
): { tool: GpuTool; installed: InstalledGpu[] } | { fault: string } {
  const tool = GPU_TOOLS.find(({ program }) => program === tagged(lines, 'tool')[0]);
  const isAmd = devices.some(isAmdDevice);
  if (!tool)
    return { fault: isAmd ? 'neither amd-smi nor rocm-smi is on PATH' : 'nvidia-smi is not on PATH' };
  const { program } = tool;
  if (tagged(lines, 'status').includes(KILLED))
    return { fault: `${program} did not answer in ${GPU_TOOL_SECONDS}s` };
  const installed = tool.parse(
    Object.fromEntries(QUESTIONS.map((name) => [name, tagged(lines, name).join('\n')])),
  );
  if (installed.length === 0)
    return { fault: `${program} said "${printable(tagged(lines, 'memory')[0] ?? '')}"` };
  // ROCm counts only the GPUs that it may open, so the numbers would name other GPUs than the tool's.
  if (isAmd && installed.length !== devices.length)
    return {
      fault: `${program} lists ${installed.length} GPUs, and the job may open only ${devices.length}`,
    };
  return { tool, installed };
}

function usersOf({ processes }: InstalledGpu, lines: string[]): GpuUser[] {
  const owners = tagged(lines, 'user').map((line) => line.split('|'));
  return processes.map((process) => {
    const [, claim = '', user = ''] = owners.find(([pid]) => Number(pid) === process.pid) ?? [];
    return { ...process, claim, user };
  });
}

/**
 * What costep's claims on a GPU may add up to: what is free, and what they have taken up already. A claim
 * whose processes cannot be found has taken nothing, so it is counted twice rather than not at all.
 */
export function budgetOf({ freeMiB, totalMiB, users }: Reading, claims: ClaimOnGpu[]): number {
  const taken = ({ id, claimedMiB }: ClaimOnGpu) =>
    Math.min(
      claimedMiB,
      sum(users, ({ claim, usedMiB = 0 }) => (lineage(claim).includes(id) ? usedMiB : 0)),
    );
  return Math.min(totalMiB, freeMiB + sum(claims, taken));
}

export interface ClaimOnGpu {
  id: string;
  name: string;
  claimedMiB: number;
}

export function claimsOnGpu(
  claims: readonly Claim[],
  host: string,
  gpu: string,
  totalMiB: number,
): ClaimOnGpu[] {
  return claims.flatMap(({ id, name, hold, shares }) => {
    const share = hold === 'none' ? undefined : shares.find((one) => one.host === host);
    const slices = share?.gpus.filter((one) => one === gpu).length ?? 0;
    return slices > 0 ? [{ id, name, claimedMiB: slices * (share?.gpuMiB ?? totalMiB) }] : [];
  });
}
