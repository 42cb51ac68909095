import { hostname, totalmem } from 'node:os';
import { expandNumbers } from '../base/lists.ts';
import { allowedCpus } from '../base/processes.ts';
import { ask, type Environment } from '../base/tool.ts';
import { NEWEST } from '../slurm/releases.ts';
import { type Allocation, GPU_VARIABLES, gpuEntries } from './allocation.ts';
import { findNvidiaGpu, GPU_QUERY, NVIDIA_TIMEOUT_SECONDS, parseNvidiaGpus } from './nvidia.ts';

/** This machine as a one-node allocation. nvidia-smi is slow to start, so it is asked only when GPUs matter. */
export async function readMachine(env: Environment, wantsGpus: boolean): Promise<Allocation> {
  const answer = wantsGpus
    ? await ask('nvidia-smi', GPU_QUERY, { timeoutMs: NVIDIA_TIMEOUT_SECONDS * 1000 })
    : undefined;
  const installed = answer?.ok ? parseNvidiaGpus(answer.text) : [];
  const list = GPU_VARIABLES.map((name) => env[name]).find((value) => value !== undefined);
  const entries = list === undefined ? installed.map(({ index }) => index) : gpuEntries(list);
  const cpuIds = expandNumbers(allowedCpus());
  const node = {
    name: shortHostName(),
    cpus: cpuIds.length,
    cpuIds,
    threads: 1,
    memoryMiB: Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 20),
    // The index is the same for every costep process, however each one's variable spells the GPU.
    gpus: entries.map((entry) => ({ id: findNvidiaGpu(installed, entry)?.index ?? entry })),
  };
  const assumptions =
    answer && !answer.ok && !answer.missing && list === undefined
      ? [`${answer.reason}; assuming no GPU`]
      : [];
  return { kind: 'local', nodes: [node], release: NEWEST, assumptions };
}

export function shortHostName(): string {
  return hostname().replace(/\..*/, '');
}
