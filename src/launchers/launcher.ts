import type { Allocation } from '../allocation/allocation.ts';
import type { Environment } from '../base/tool.ts';
import type { NodeSet } from '../placement/pool.ts';
import type { Start } from '../placement/schedule.ts';
import type { Outputs } from './outputs.ts';

/** One attempt at a step: all that is needed to build its command line. */
export interface LaunchSpec extends Start {
  allocation: Allocation;
  nodeSet: NodeSet;
  env: Environment;
  /** Counts this run's launches. It stands for the step's number where Slurm gives none. */
  serial: number;
  port: number;
  hostfile: string;
  /** A folder of this attempt's own, for what mpirun keeps while it runs. */
  scratch: string;
  /** mpirun needs help to read this srun's release. */
  hasDebianSrun?: boolean;
  /** Absent in a plan, whose command lines must work with no costep to watch them. */
  watched?: {
    claim: string;
    journal: string;
    witness: boolean;
    /** costep reads the step's output, rather than letting it pass. */
    piped: boolean;
    /** An earlier attempt has written to the output files. */
    isRetry: boolean;
  };
}

export interface Launch {
  /** One for srun or mpirun; one a rank where costep starts the ranks itself. */
  commands: string[][];
  /** Changes to costep's own environment. `undefined` removes a variable. */
  env: Environment;
  cwd?: string;
  /** To be written first. The first is the hostfile. */
  files: { path: string; lines: string[]; executable?: true }[];
  outputs: Outputs;
  witnessed: boolean;
}

/** Shell code that is written over several lines for its readers, as the one line that ps and sacct show. */
export function oneLine(script: string): string {
  return script.trim().replace(/\s*\n\s*/g, ' ');
}
