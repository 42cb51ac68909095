import { basename } from 'node:path';
import { Refusal } from '../../base/errors.ts';
import type { Environment } from '../../base/tool.ts';
import type { SrunLine } from './line.ts';

/** srun's input variables for the options that costep must know of, strongest first. A header leaves them too. */
const VARIABLES: Record<string, string[]> = {
  ntasks: ['SLURM_NTASKS', 'SLURM_NPROCS'],
  nodes: ['SLURM_JOB_NUM_NODES'],
  'ntasks-per-node': ['SLURM_NTASKS_PER_NODE'],
  'ntasks-per-core': ['SLURM_NTASKS_PER_CORE'],
  'ntasks-per-gpu': ['SLURM_NTASKS_PER_GPU', 'SLURM_NTASKS_PER_TRES'],
  'cpus-per-task': ['SLURM_CPUS_PER_TASK'],
  'cpus-per-gpu': ['SLURM_CPUS_PER_GPU'],
  'cpu-bind': ['SLURM_CPU_BIND'],
  'threads-per-core': ['SLURM_THREADS_PER_CORE'],
  'sockets-per-node': ['SLURM_NSOCKETS_PER_NODE'],
  'cores-per-socket': ['SLURM_NCORES_PER_SOCKET'],
  hint: ['SLURM_HINT'],
  distribution: ['SLURM_DISTRIBUTION'],
  exact: ['SLURM_EXACT'],
  exclusive: ['SLURM_EXCLUSIVE'],
  overlap: ['SLURM_OVERLAP'],
  overcommit: ['SLURM_OVERCOMMIT'],
  gpus: ['SLURM_GPUS'],
  'gpus-per-node': ['SLURM_GPUS_PER_NODE'],
  'gpus-per-socket': ['SLURM_GPUS_PER_SOCKET'],
  'gpus-per-task': ['SLURM_GPUS_PER_TASK'],
  'tres-per-task': ['SLURM_TRES_PER_TASK'],
  gres: ['SLURM_GRES', 'SLURM_STEP_GRES'],
  'gpu-bind': ['SLURM_GPU_BIND'],
  'tres-bind': ['SLURM_TRES_BIND'],
  mem: ['SLURM_MEM_PER_NODE'],
  'mem-per-cpu': ['SLURM_MEM_PER_CPU'],
  'mem-per-gpu': ['SLURM_MEM_PER_GPU'],
  'job-name': ['SLURM_JOB_NAME'],
  output: ['SRUN_OUTPUT', 'SLURM_STDOUTMODE'],
  error: ['SRUN_ERROR', 'SLURM_STDERRMODE'],
  input: ['SRUN_INPUT', 'SLURM_STDINMODE'],
  export: ['SRUN_EXPORT_ENV', 'SLURM_EXPORT_ENV'],
  'multi-prog': ['SLURM_SRUN_MULTI'],
  bcast: ['SLURM_BCAST'],
  container: ['SRUN_CONTAINER'],
  clusters: ['SLURM_CLUSTERS'],
  'external-launcher': ['SLURM_EXTERNAL_LAUNCHER'],
  mpi: ['SLURM_MPI_TYPE'],
};

/** What a line asks of srun, by its options or else by srun's input variables. A bare flag's value is "". */
export class SrunOptions {
  constructor(
    readonly line: SrunLine,
    readonly env: Environment,
  ) {}

  /** The step's, as sacct shows it. */
  get name(): string {
    return this.onLine('job-name') ?? basename(this.line.command[0] ?? '');
  }

  onLine(name: string): string | undefined {
    const option = this.line.options.findLast((one) => one.name === name);
    return option && (option.value ?? '');
  }

  inherited(name: string): string | undefined {
    return VARIABLES[name]?.map((variable) => this.env[variable]).find((value) => value !== undefined);
  }

  get(name: string): string | undefined {
    return this.onLine(name) ?? this.inherited(name);
  }

  has(...names: string[]): boolean {
    return names.some((name) => this.get(name) !== undefined);
  }

  isOnLine(...names: string[]): boolean {
    return names.some((name) => this.onLine(name) !== undefined);
  }
}

export function variablesFor(...names: string[]): string[] {
  return names.flatMap((name) => VARIABLES[name] ?? []);
}

/** Whatever is not a plain count is left to srun, which knows more spellings and has its own errors. */
export function countIn(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (!/^[1-9]\d{0,6}$/.test(text)) throw new Refusal(`costep does not read ${text} as a count`);
  return Number(text);
}
