import { cpusOfCores, GPU_VARIABLES, gpuEntries, type Node } from '../../allocation/allocation.ts';
import type { Environment } from '../../base/tool.ts';
import { threadsFor } from '../../placement/pool.ts';
import type { Shape } from '../../placement/shape.ts';
import { forContainers } from '../environment.ts';
import { physicalGpus } from '../reports.ts';

/** A task's GPUs: the variables that say so, and their names for its witness. */
export type GpuChoice = { variables: Environment; physical?: string[] } | { fault: string };

/** A node as its worker sees it. It turns the plan's positions into the kernel's CPUs and the driver's GPUs. */
export class NodeView {
  readonly host: string;
  readonly stepId?: string;
  /** Each bash that starts there reads a file first. */
  readonly hasBashEnv: boolean;
  readonly cpus: string;
  readonly onlineCpus: string;
  /** The CPUs of each of the job's cores. Empty where it is not known which those are. */
  private readonly cores: number[][];
  private readonly devices: string[];

  /** `facts` has the values of each `fact` frame, by name. */
  constructor(
    private readonly node: Node,
    private readonly facts: ReadonlyMap<string, string[]>,
  ) {
    this.host = this.fact('SLURMD_NODENAME') ?? this.fact('hostname') ?? node.name;
    this.stepId = this.fact('SLURM_STEP_ID');
    this.hasBashEnv = facts.has('BASH_ENV');
    this.cpus = this.fact('cpus') ?? '';
    this.onlineCpus = this.fact('online') ?? '';
    this.devices = gpuEntries(this.fact('devices'));
    this.cores = cpusOfCores(node, this.cpus, facts.get('siblings') ?? []);
  }

  /** What to pin a task with these cores to: all the worker's CPUs where it cannot have its own. */
  cpusOf(cores: readonly number[], shape: Shape): string {
    if (cores.length * threadsFor(this.node, shape) < shape.cpusPerRank) return this.cpus;
    if (this.node.cpuIds) return cores.join(',');
    const own = cores.map((position) => this.cores[position]);
    return own.includes(undefined) ? this.cpus : own.join(',');
  }

  gpusOf(ids: readonly string[]): GpuChoice {
    const positions = ids.map((id) => this.positionOf(id));
    const own = narrowedGpuVariables(positions, (name) => this.fact(name));
    if ('fault' in own) return own;
    const { variables, visible } = own;
    const ofStep = gpuEntries(this.fact('SLURM_STEP_GPUS'));
    if (ofStep.length > 0)
      variables.SLURM_STEP_GPUS = positions.map((position) => ofStep[position]).join(',');
    return { variables, physical: physicalGpus(visible, this.devices, false) };
  }

  private fact(name: string): string | undefined {
    return this.facts.get(name)?.[0];
  }

  private positionOf(id: string): number {
    const position = this.node.gpus.findIndex((gpu) => gpu.id === id);
    const device = this.node.gpus[position]?.device;
    return device === undefined ? position : this.devices.indexOf(String(device));
  }
}

/** Narrows each variable that lists GPUs to those at `positions`. `visible` is the list that a program goes by. */
export function narrowedGpuVariables(
  positions: readonly number[],
  listOf: (name: string) => string | undefined,
): { variables: Record<string, string>; visible: string } | { fault: string } {
  const variables: Record<string, string> = {};
  for (const name of GPU_VARIABLES) {
    const all = gpuEntries(listOf(name));
    if (all.length === 0) continue;
    const missing = positions.find((position) => all[position] === undefined);
    if (missing !== undefined)
      return { fault: `its worker has no GPU ${missing} in ${name}=${all.join(',')}` };
    variables[name] = positions.map((position) => all[position]).join(',');
  }
  const [visible = positions.join(',')] = Object.values(variables);
  if (Object.keys(variables).length === 0) variables.CUDA_VISIBLE_DEVICES = visible;
  return { variables: positions.length === 1 ? forContainers(variables) : variables, visible };
}
