import { Refusal } from '../../base/errors.ts';
import { foldHosts } from '../../base/hostlist.ts';
import { unique } from '../../base/lists.ts';
import type { Environment } from '../../base/tool.ts';
import { listed } from '../../base/words.ts';
import type { Share } from '../../placement/shape.ts';
import type { Launcher, LaunchSpec } from '../launcher.ts';
import { local } from '../local/launcher.ts';
import { srun } from '../srun/launcher.ts';
import { MPIRUN_LINE, mpirunCallsIn } from './own-call.ts';

/** Without Slurm, every mpirun would bind its ranks to the machine's first cores. */
const UNBOUND = {
  OMPI_MCA_hwloc_base_binding_policy: 'none',
  PRTE_MCA_hwloc_default_binding_policy: 'none',
  I_MPI_PIN: 'off',
};

/** The variables that keep an mpirun without Slurm from binding, where the user has not chosen otherwise. */
export function unbinding(env: Environment): Record<string, string> {
  return Object.fromEntries(Object.entries(UNBOUND).filter(([name]) => env[name] === undefined));
}

/** For a step that holds room for the ranks of its own mpirun. Its command runs once, on the room's first node. */
export const mpirunRoom: Launcher = {
  names: [MPIRUN_LINE],
  choose: ({ options }) =>
    options['calls-mpirun'] ? { launcher: MPIRUN_LINE, sharedBecause: 'mpirun' } : undefined,
  check({ options }) {
    const unserved = (['torch', 'mps'] as const).find((name) => options[name]);
    if (unserved)
      throw new Refusal(
        `its command calls mpirun itself, so --${unserved} cannot reach the ranks. Drop mpirun from the command, and use --launcher mpirun.`,
      );
  },
  notes(steps, { kind }) {
    const byPath = steps.filter(
      ({ launcher, command }) =>
        kind !== 'local' && launcher === MPIRUN_LINE && mpirunCallsIn(command).some((call) => call.isByPath),
    );
    if (byPath.length === 0) return [];
    const names = byPath.map(({ name }) => name);
    return [
      `${listed(names)}: mpirun is called by its path, so only its ranks on the step's first node keep to the step's cores and GPUs. Put its folder on PATH, and call it by name.`,
    ];
  },
  describe: (spec) => launcherFor(spec).describe(commandsSpec(spec)),
  async open(context) {
    const starter = await launcherFor(context).open(context);
    return { start: (spec, emit) => starter.start(commandsSpec(spec), emit) };
  },
};

function launcherFor({ allocation }: Pick<LaunchSpec, 'allocation'>): Launcher {
  return allocation.kind === 'local' ? local : srun;
}

/** The command as a step of one rank, which has all that the room has on its first node. */
function commandsSpec<Spec extends LaunchSpec>(spec: Spec): Spec {
  const { step, placement, allocation, watched, env, shim } = spec;
  const first = placement.shares[0] as Share;
  const isLocal = allocation.kind === 'local';
  const gpus = unique(first.gpus);
  const shape = {
    ...step.shape,
    ...{ ranks: 1, cpusPerRank: first.ranks * step.shape.cpusPerRank },
    ...{ gpusPerRank: 0, gpuMiB: 0, gpuPart: undefined, isDealt: undefined, gpusPerNode: gpus.length },
  };
  return {
    ...spec,
    step: { ...step, shape, launcher: isLocal ? 'local' : 'srun' },
    placement: { ...placement, hosts: [first.host], shares: [{ ...first, ranks: 1, gpus }] },
    watched: watched && { ...watched, witness: false },
    shim: shim && { ...shim, folder: shim.withMpirun },
    variables: {
      ...spec.variables,
      COSTEP_SIZE: String(step.shape.ranks),
      ...(isLocal ? unbinding(env) : roomAsJob(spec)),
    },
  };
}

/** A script sizes its mpirun by these, and an mpirun that passes the shim by takes them for its job. */
function roomAsJob({ step, placement: { shares } }: LaunchSpec): Record<string, string> {
  return {
    SLURM_NTASKS: String(step.shape.ranks),
    SLURM_CPUS_PER_TASK: String(step.shape.cpusPerRank),
    SLURM_NNODES: String(shares.length),
    SLURM_NODELIST: foldHosts(shares.map(({ host }) => host)),
    SLURM_TASKS_PER_NODE: shares.map(({ ranks }) => ranks).join(','),
  };
}
