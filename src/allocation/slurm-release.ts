import { Refusal } from '../base/errors.ts';

export type Release = ReturnType<typeof releaseOf>;

/** The newest that costep knows. It is assumed on paper, and where there is no Slurm to ask. */
export const NEWEST = releaseOf('26.05.0');

/**
 * Everything that costep does differently from one Slurm release to another. It reads "24.11.5", "slurm 24.11.5" or
 * Debian's "slurm-wlm 24.11.5".
 */
export function releaseOf(text: string) {
  const version = /\d+\.\d+(\.\d+)?/.exec(text)?.[0];
  if (!version) throw new Refusal(`cannot read a Slurm release in ${JSON.stringify(text)}.`);
  const since = (first: string) => ordinal(version) >= ordinal(first);
  return {
    version,
    /** Keeps a step to the CPUs that it asked for. */
    exactFlag: since('20.11.3') ? '--exact' : '--exclusive',
    /** `--overlap` exists. Before it, steps shared CPUs unless told not to. */
    hasOverlap: since('20.11'),
    /** `--gpus-per-task` gives each rank its own. Otherwise every rank sees all its step's GPUs on the node. */
    bindsGpus: since('21.08'),
    /** `--overlap` shares memory and GPUs as well as CPUs, and holds nothing against other steps. */
    sharesAll: since('22.05'),
    /** A step may not ask for more GPUs a task, or a node, than the job has on its poorest node. */
    capsGpuRequests: !since('23.02'),
    /** A step on K nodes is refused when any K of the job's nodes lack its GPUs, even nodes that it does not use. */
    countsUnusedNodes: since('22.05') && !since('23.02'),
    /** `--external-launcher` gives mpirun's daemons all that the job has on each node. */
    hasExternalLauncher: since('23.11'),
    /** `-c` on an srun line implies `--exact`. */
    cpusImplyExact: since('21.08'),
    /** srun takes the header's `--cpus-per-task` from the environment. */
    inheritsCpusPerTask: !since('22.05') || since('23.11'),
    /** With `-N` on an srun line, `--ntasks-per-node` decides the rank count, and not SLURM_NTASKS. */
    perNodeBeatsJobTasks: since('23.02'),
    /** `--cpus-per-gpu` implies `--exact`. */
    cpusPerGpuImplyExact: since('23.11'),
    /** `--ntasks-per-node` is a cap. Before, srun dropped it unless it gave the very rank count. */
    perNodeIsCap: since('23.02'),
    /** Ranks see an srun line's own `--gpus` and the like in their variables, and not the header's. */
    exportsLinesGpus: since('23.11'),
    /** `--gpus` on an srun line beats the header's `--gpus-per-node`. */
    linesGpusBeatJobs: since('24.05.5'),
    /** A job that ends within its GraceTime counts as pre-empted, and Slurm requeues it. Before, it just ended. */
    requeuesAfterGrace: since('24.05'),
    /** A step's streams have no TCP_NODELAY, so a short write waits until the one before it has been acknowledged. */
    delaysShortWrites: !since('24.11'),
  };
}

/** "24.11" of "24.11.5". */
export function seriesOf({ version }: Release): string {
  return version.split('.').slice(0, 2).join('.');
}

export function isNewerThanKnown(release: Release): boolean {
  return ordinal(seriesOf(release)) > ordinal(seriesOf(NEWEST));
}

function ordinal(version: string): number {
  const [year = 0, month = 0, patch = 0] = version.split('.').map(Number);
  return year * 1e6 + month * 1e3 + patch;
}
