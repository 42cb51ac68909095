import { type Gpu, gpuEntries } from '../allocation/allocation.ts';
import {
  findNvidiaGpu,
  GPU_QUERY,
  NVIDIA_TIMEOUT_SECONDS,
  PROCESS_QUERY,
  parseNvidiaGpus,
  parseNvidiaProcesses,
} from '../allocation/nvidia.ts';
import { sum } from '../base/lists.ts';
import { commandLine } from '../base/shell.ts';
import { lineage } from '../base/step-names.ts';
import { printable } from '../base/words.ts';
import type { Claim } from '../engine/ports.ts';
import { piece } from '../shell/scripts.ts';

export const MEASURE_GPUS = [
  `patience=${NVIDIA_TIMEOUT_SECONDS}`,
  `process_query=(${commandLine(PROCESS_QUERY)})`,
  `gpu_query=(${commandLine(GPU_QUERY)})`,
  piece('measure_gpus'),
].join('; ');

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
  /** nvidia-smi's number for it. */
  index: string;
  users: GpuUser[];
}

/** One node's answer to `MEASURE_GPUS`: a reading for each of `gpus` that has one, and why others have none. */
export function readGpus(gpus: Gpu[], lines: string[]): { readings: Map<string, Reading>; fault?: string } {
  const tagged = (tag: string) =>
    lines.flatMap((line) => (line.startsWith(`${tag} `) ? [line.slice(tag.length + 1)] : []));
  const readings = new Map<string, Reading>();
  const status = Number(tagged('status')[0]);
  if (status === 127) return { readings, fault: 'nvidia-smi is not on PATH' };
  if (status === 137) return { readings, fault: `nvidia-smi did not answer in ${NVIDIA_TIMEOUT_SECONDS}s` };
  const installed = parseNvidiaGpus(tagged('gpu').join('\n'));
  if (installed.length === 0)
    return { readings, fault: `nvidia-smi said "${printable(tagged('gpu')[0] ?? '')}"` };

  const [visible, devices] = ['visible', 'devices'].map((tag) => gpuEntries(tagged(tag)[0]));
  const users = tagged('app').flatMap((line) => {
    const [claim = '', user = '', ...row] = line.split('|');
    return parseNvidiaProcesses(row.join('|')).map((process) => ({ ...process, claim, user }));
  });
  let fault: string | undefined;
  gpus.forEach(({ id, device }, position) => {
    const seenAt = device === undefined ? position : (devices?.indexOf(String(device)) ?? -1);
    const gpu = findNvidiaGpu(installed, visible?.length ? (visible[seenAt] ?? '') : String(seenAt));
    if (gpu?.totalMiB === undefined || gpu.freeMiB === undefined) {
      fault = gpu
        ? `nvidia-smi prints [N/A] for the memory of GPU ${gpu.index}`
        : `nvidia-smi does not list GPU ${visible?.[seenAt] ?? id}`;
    } else
      readings.set(id, {
        index: gpu.index,
        totalMiB: gpu.totalMiB,
        freeMiB: gpu.freeMiB,
        users: users.filter(({ uuid }) => uuid === gpu.uuid),
      });
  });
  return { readings, fault };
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
