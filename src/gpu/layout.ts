import { type Allocation, coresOf, cpusOfCores, gpuEntries, type Node } from '../allocation/allocation.ts';
import { listFolder } from '../base/fresh-files.ts';
import { expandNumbers, unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { physicalGpus } from '../launchers/reports.ts';
import { tagged } from '../probe/session.ts';
import { piece } from '../shell/scripts.ts';
import type { GpuProbes } from './probes.ts';
import { entryOf } from './reading.ts';

/** Whether the nodes may have several NUMA nodes. Those of a job are taken to be like the one that costep runs on. */
export function mayHaveNuma({ kind, nodes }: Allocation, env: Environment): boolean {
  if (nodes.every((node) => coresOf(node) === 1)) return false;
  if (kind === 'slurm' && !env.SLURMD_NODENAME) return true;
  return listFolder('/sys/devices/system/node').filter((name) => /^node\d/.test(name)).length > 1;
}

/** Asks each node how its cores and GPUs lie, and notes that on it. */
export async function learnLayouts(probes: GpuProbes): Promise<void> {
  const { nodes } = probes.allocation;
  const hosts = nodes.map(({ name }) => name);
  const { answers } = await probes.ask(hosts, piece('describe_layout'));
  for (const node of nodes) noteLayout(node, answers.get(node.name) ?? []);
}

/** `lines` are the node's answer to `describe_layout`. */
export function noteLayout(node: Node, lines: string[]): void {
  const numaNodes = tagged(lines, 'numa').map(expandNumbers);
  const numaOf = (cpu = -1) => numaNodes.findIndex((cpus) => cpus.includes(cpu));
  const cores = node.cpuIds
    ? node.cpuIds.map((cpu) => [cpu, numaOf(cpu)] as const)
    : cpusOfCores(node, tagged(lines, 'cpus')[0] ?? '', tagged(lines, 'siblings')).map(
        ([cpu], position) => [position, numaOf(cpu)] as const,
      );
  if (unique(cores.map(([, numa]) => numa)).length < 2) return;
  node.numaOfCore = new Map(cores);
  const devices = gpuEntries(tagged(lines, 'devices')[0]);
  const visible = gpuEntries(tagged(lines, 'visible')[0]);
  node.gpus.forEach((gpu, position) => {
    const [name = ''] =
      physicalGpus(entryOf(gpu, position, { devices, visible }) ?? '', devices, false) ?? [];
    const [cpus = ''] = tagged(lines, `near ${name}`);
    gpu.nearNuma = unique(expandNumbers(cpus).map((cpu) => numaOf(cpu)));
  });
}
