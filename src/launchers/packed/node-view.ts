import { cpusOfCores, GPU_VARIABLES, gpuEntries, type Node } from '../../allocation/allocation.ts';
import type { Environment } from '../../base/tool.ts';
import { threadsFor } from '../../placement/pool.ts';
import type { Shape } from '../../placement/shape.ts';
import { forContainers } from '../environment.ts';
import type { LaunchSpec } from '../launcher.ts';
import { localGpuVariables } from '../local/gpus.ts';
import { physicalGpus } from '../reports.ts';

/** A task's GPUs: the variables that say so, and their names for its witness. */
type GpuChoice = { variables: Environment; physical?: string[] } | { fault: string };

/** A node as its worker sees it. It turns the plan's positions into the kernel's CPUs and the driver's GPUs. */
export class NodeView {
  readonly host: string;
  readonly stepId?: string;
  /** Each bash that starts there reads a file first. */
  readonly hasBashEnv: boolean;
  readonly cpus: string;
  readonly onlineCpus: string;
  /** The programs that tasks have started there. */
  readonly proven = new Set<string>();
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

  /** Narrows each variable that lists GPUs to the step's own. */
  gpusOf(spec: LaunchSpec): GpuChoice {
    const isLocal = spec.allocation.kind === 'local';
    const ofLocal = isLocal ? localGpuVariables(spec) : {};
    const positions = (spec.placement.shares[0]?.gpus ?? []).map((id) => this.positionOf(id));
    const narrowed = (all: string[]) => positions.map((position) => all[position]).join(',');
    const own: Record<string, string> = {};
    for (const name of GPU_VARIABLES) {
      const all = gpuEntries(isLocal ? ofLocal[name] : this.fact(name));
      if (all.length === 0) continue;
      const missing = positions.find((position) => all[position] === undefined);
      if (missing !== undefined)
        return { fault: `its worker has no GPU ${missing} in ${name}=${all.join(',')}` };
      own[name] = narrowed(all);
    }
    const [visible = positions.join(',')] = Object.values(own);
    if (Object.keys(own).length === 0) own.CUDA_VISIBLE_DEVICES = visible;
    const variables = { ...ofLocal, ...(positions.length === 1 ? forContainers(own) : own) };
    const ofStep = gpuEntries(this.fact('SLURM_STEP_GPUS'));
    if (!isLocal && ofStep.length > 0) variables.SLURM_STEP_GPUS = narrowed(ofStep);
    return { variables, physical: physicalGpus(visible, isLocal ? [] : this.devices, isLocal) };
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
