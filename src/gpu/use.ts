import type { Allocation } from '../allocation/allocation.ts';
import { NVIDIA_SMI, PROCESS_USE, parseProcessUse } from '../allocation/nvidia.ts';
import { parseStat } from '../base/processes.ts';
import type { Environment } from '../base/tool.ts';
import { physicalGpus } from '../launchers/reports.ts';
import { tagged } from '../probe/session.ts';
import { piece } from '../shell/scripts.ts';
import { canSeeGpus, GpuProbes } from './probes.ts';
import { askingTool, CHOOSE_TOOL, type GpuUser, LIST_GPUS, type Listing, listingIn } from './reading.ts';

/** One process on one GPU. */
export interface GpuUse extends GpuUser {
  host: string;
  /** As a witness names it, or else the tool's index. */
  gpu: string;
  uuid?: string;
  totalMiB?: number;
  /** The part of the time for which it kept the GPU busy. */
  utilization?: number;
  hasMpsServer: boolean;
}

const ASK_PROCESS_USE = `${CHOOSE_TOOL}; ${askingTool('use', PROCESS_USE)}`;

/** The processes on the GPUs of `hosts` now. None where no tool can tell. */
export async function readGpuUse(
  allocation: Allocation,
  env: Environment,
  hosts: string[],
): Promise<GpuUse[]> {
  if (!canSeeGpus(allocation, env)) return [];
  const probes = new GpuProbes(allocation, env);
  const { uses } = await sampleGpus(probes, hosts).finally(() => probes.close());
  return [...uses.values()].flat();
}

/** The uses on each node whose tool answered, and the most that it cost any node to tell. */
export async function sampleGpus(
  probes: GpuProbes,
  hosts: string[],
): Promise<{ uses: Map<string, GpuUse[]>; cpuSeconds: number }> {
  const costs = new Map<string, number>();
  const ask = async (some: string[], script: string) => {
    const { answers } = await probes.ask(some, `${script}; ${piece('report_cost')}`);
    for (const [host, lines] of answers)
      costs.set(host, (costs.get(host) ?? 0) + (parseStat(tagged(lines, 'cost')[0] ?? '')?.cpuSeconds ?? 0));
    return answers;
  };
  const listings = [...(await ask(hosts, LIST_GPUS))].flatMap(([host, lines]) => {
    const listing = listingIn(lines);
    return 'fault' in listing ? [] : [{ host, listing }];
  });
  const crowded = listings.filter(({ listing }) => needsProcessUse(listing)).map(({ host }) => host);
  const details = await ask(crowded, ASK_PROCESS_USE);
  const isLocal = probes.allocation.kind === 'local';
  const uses = listings.map(({ host, listing }) => {
    const byProcess = parseProcessUse(tagged(details.get(host) ?? [], 'use'));
    return [host, usesOn(host, listing, byProcess, isLocal)] as const;
  });
  return { uses: new Map(uses), cpuSeconds: Math.max(0, ...costs.values()) };
}

/** Asking for each process's use takes a second. It adds nothing for a GPU with one process, or under MPS, whose server is booked for all. */
function needsProcessUse({ tool, installed }: Listing): boolean {
  return (
    tool === NVIDIA_SMI &&
    installed.some(({ users, utilization }) => users.length > 1 && utilization && !users.some(isMpsServer))
  );
}

function usesOn(host: string, listing: Listing, byProcess: Map<string, number>, isLocal: boolean): GpuUse[] {
  return listing.installed.flatMap(({ index, uuid, totalMiB, users, utilization }) => {
    const programs = users.filter((user) => !isMpsServer(user));
    const hasMpsServer = programs.length < users.length;
    const evenPart = utilization === undefined ? undefined : utilization / programs.length;
    const [gpu = index] = physicalGpus(index, listing.devices, isLocal) ?? [];
    return programs.map((user) => ({
      ...user,
      ...{ host, gpu, uuid, totalMiB, hasMpsServer },
      utilization: (hasMpsServer ? undefined : byProcess.get(`${index} ${user.pid}`)) ?? evenPart,
    }));
  });
}

function isMpsServer({ name }: GpuUser): boolean {
  return name.endsWith('nvidia-cuda-mps-server');
}
