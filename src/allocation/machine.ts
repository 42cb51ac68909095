import { hostname, totalmem } from 'node:os';
import { expandNumbers } from '../base/lists.ts';
import { allowedCpus } from '../base/processes.ts';
import type { Environment } from '../base/tool.ts';
import type { Allocation } from './allocation.ts';
import { readLocalGpus } from './local-gpus.ts';
import { NEWEST } from './slurm-release.ts';

/** This machine as a one-node allocation. */
export async function readMachine(env: Environment, wantsGpus: boolean): Promise<Allocation> {
  const { gpus, variable, fault } = await readLocalGpus(env, wantsGpus);
  const cpuIds = expandNumbers(allowedCpus());
  const node = {
    name: shortHostName(),
    cpus: cpuIds.length,
    cpuIds,
    threads: 1,
    memoryMiB: Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 20),
    gpus,
  };
  const assumptions = fault ? [`${fault}; assuming no GPU`] : [];
  return { kind: 'local', nodes: [node], release: NEWEST, gpuVariable: variable, assumptions };
}

export function shortHostName(): string {
  return hostname().replace(/\..*/, '');
}
