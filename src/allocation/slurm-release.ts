import { Refusal } from '../base/errors.ts';

/** Everything that costep does differently from one Slurm release to another. */
export interface Release {
  version: string;
  /** Keeps a step to the CPUs that it asked for. */
  exactFlag: '--exact' | '--exclusive';
  /** `--overlap` exists. Before it, steps shared CPUs unless told not to. */
  hasOverlap: boolean;
  /** `--gpus-per-task` gives each rank its own. Otherwise every rank sees all its step's GPUs on the node. */
  bindsGpus: boolean;
  /** `--overlap` shares memory and GPUs as well as CPUs, and holds nothing against other steps. */
  sharesAll: boolean;
  /** A step may not ask for more GPUs a task, or a node, than the job has on its poorest node. */
  capsGpuRequests: boolean;
  /** A step on K nodes is refused when any K of the job's nodes lack its GPUs, even nodes that it does not use. */
  countsUnusedNodes: boolean;
  /** `--external-launcher` gives mpirun's daemons all that the job has on each node. */
  hasExternalLauncher: boolean;
  /** `-c` on an srun line implies `--exact`. */
  cpusImplyExact: boolean;
  /** srun takes the header's `--cpus-per-task` from the environment. */
  inheritsCpusPerTask: boolean;
  /** With `-N` on an srun line, `--ntasks-per-node` decides the rank count, and not SLURM_NTASKS. */
  perNodeBeatsJobTasks: boolean;
  /** `--cpus-per-gpu` implies `--exact`. */
  cpusPerGpuImplyExact: boolean;
  /** `--ntasks-per-node` is a cap. Before, srun dropped it unless it gave the very rank count. */
  perNodeIsCap: boolean;
  /** Ranks see an srun line's own `--gpus` and the like in their variables, and not the header's. */
  exportsLinesGpus: boolean;
  /** `--gpus` on an srun line beats the header's `--gpus-per-node`. */
  linesGpusBeatJobs: boolean;
  /** A job that ends within its GraceTime counts as pre-empted, and Slurm requeues it. Before, it just ended. */
  requeuesAfterGrace: boolean;
}

const OLDEST: Omit<Release, 'version'> = {
  exactFlag: '--exclusive',
  hasOverlap: false,
  bindsGpus: false,
  sharesAll: false,
  capsGpuRequests: true,
  countsUnusedNodes: false,
  hasExternalLauncher: false,
  cpusImplyExact: false,
  inheritsCpusPerTask: true,
  perNodeBeatsJobTasks: false,
  cpusPerGpuImplyExact: false,
  perNodeIsCap: false,
  exportsLinesGpus: false,
  linesGpusBeatJobs: false,
  requeuesAfterGrace: false,
};

/** A new release gets a row even if nothing changes: the last row is the newest that costep knows. */
const CHANGES: [since: string, change: Partial<Release>][] = [
  ['20.11.0', { hasOverlap: true }],
  ['20.11.3', { exactFlag: '--exact' }],
  ['21.08.0', { bindsGpus: true, cpusImplyExact: true }],
  ['22.05.0', { sharesAll: true, countsUnusedNodes: true, inheritsCpusPerTask: false }],
  [
    '23.02.0',
    { capsGpuRequests: false, countsUnusedNodes: false, perNodeBeatsJobTasks: true, perNodeIsCap: true },
  ],
  [
    '23.11.0',
    {
      hasExternalLauncher: true,
      inheritsCpusPerTask: true,
      cpusPerGpuImplyExact: true,
      exportsLinesGpus: true,
    },
  ],
  ['24.05.0', { requeuesAfterGrace: true }],
  ['24.05.5', { linesGpusBeatJobs: true }],
  ['26.05.0', {}],
];

/** Assumed on paper, and where there is no Slurm to ask. */
export const NEWEST = releaseOf(CHANGES.at(-1)?.[0] ?? '');

/** Reads "24.11.5", "slurm 24.11.5" or Debian's "slurm-wlm 24.11.5". */
export function releaseOf(text: string): Release {
  const version = /\d+\.\d+(\.\d+)?/.exec(text)?.[0];
  if (!version) throw new Refusal(`cannot read a Slurm release in ${JSON.stringify(text)}.`);
  const changes = CHANGES.filter(([since]) => ordinal(since) <= ordinal(version)).map(([, change]) => change);
  return Object.assign({ version }, OLDEST, ...changes);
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
