import { join } from 'node:path';
import { GPU_VARIABLES } from '../allocation/allocation.ts';
import { foldHosts } from '../base/hostlist.ts';
import { quote } from '../base/shell.ts';
import { slurmStepName } from '../base/step-names.ts';
import type { Environment } from '../base/tool.ts';
import { asRound } from '../placement/deal.ts';
import { usesGpus } from '../placement/shape.ts';
import type { MpiFlavour } from '../placement/step.ts';
import { cleaning, removing, stepVariables } from './environment.ts';
import type { Launch, Order } from './launch.ts';
import { inBusOrder } from './local.ts';
import { outputsOf, perRankOf } from './outputs.ts';
import { seatsOf } from './seats.ts';
import { allGpusFlag, sharedFlags } from './srun.ts';
import { hidingGpus, wrap } from './wrapper.ts';

interface Dialect {
  rank: [global: string, local: string];
  hostLines: (hosts: string[]) => string[];
  flags: (order: Order, variables: string[]) => string[];
  /** The variable whose words mpirun adds to the srun that starts its daemons. */
  srunWords: string;
  env?: Environment;
}

const openMpi = (mca: string, prefix: string, inOrder: string[], srunWords: string): Dialect => ({
  rank: ['$OMPI_COMM_WORLD_RANK', '$OMPI_COMM_WORLD_LOCAL_RANK'],
  hostLines: (hosts) => hosts,
  srunWords,
  flags: ({ hostfile, scratch, allocation }, variables) => [
    ...['--hostfile', hostfile, ...inOrder],
    ...['--bind-to', 'none'], // or every run is pinned to the same first cores
    ...[mca, `${prefix}_tmpdir_base`, scratch], // concurrent runs race to create and remove a common session folder
    // Ranks forked by mpirun itself would be confined to the enclosing step, and unknown to sacct.
    ...(allocation.kind === 'local' ? [] : [mca, 'ras_base_launch_orted_on_hn', '1']),
    ...variables.flatMap((name) => ['-x', name]),
  ],
});

/** Hydra starts one proxy for each line, so it gets each node once and goes round them. */
const hydra = (flags: (order: Order) => string[], srunWords: string, env?: Environment): Dialect => ({
  rank: ['$PMI_RANK', '$MPI_LOCALRANKID'],
  hostLines: (hosts) => asRound(hosts)?.map(([host, ranks]) => `${host}:${ranks}`) ?? hosts,
  flags,
  srunWords,
  env,
});

const DIALECTS: Record<MpiFlavour, Dialect> = {
  openmpi4: openMpi('--mca', 'orte', ['--mca', 'rmaps', 'seq', '--oversubscribe'], 'OMPI_MCA_plm_slurm_args'),
  openmpi5: openMpi('--prtemca', 'prte', ['--map-by', 'seq:oversubscribe'], 'PRTE_MCA_plm_slurm_args'),
  mpich: hydra(
    ({ hostfile, allocation }) => [
      '-f',
      hostfile,
      '-launcher',
      allocation.kind === 'local' ? 'fork' : 'slurm',
    ],
    'HYDRA_LAUNCHER_EXTRA_ARGS',
  ),
  intel: hydra(
    ({ hostfile, allocation }) => [
      '-machinefile',
      hostfile,
      ...(allocation.kind === 'local' ? [] : ['-bootstrap', 'slurm']),
    ],
    'I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS',
    { I_MPI_PIN: 'off', I_MPI_JOB_RESPECT_PROCESS_PLACEMENT: 'off' },
  ),
};

/** Reads `mpirun --version`. */
export function flavourOf(version: string): MpiFlavour | undefined {
  if (/Intel\(R\) MPI/.test(version)) return 'intel';
  if (/HYDRA build details/.test(version)) return 'mpich';
  const major = Number(/\((?:Open MPI|OpenRTE)\) (\d+)\./.exec(version)?.[1]);
  return major >= 5 ? 'openmpi5' : major === 4 ? 'openmpi4' : undefined;
}

export function mpirunLaunch(order: Order, flavour: MpiFlavour): Launch {
  const { step, placement, watched, allocation, env } = order;
  const dialect = DIALECTS[flavour];
  const isLocal = allocation.kind === 'local';
  const variables = stepVariables(order);
  const outputs = outputsOf(order);
  const shim = flavour === 'openmpi5' && order.hasDebianSrun ? versionShim(order) : undefined;
  const ownGpus = GPU_VARIABLES.flatMap((name) => (env[name] ? [`${name}=${quote(env[name])}`] : []));
  const command = wrap(order, {
    rank: dialect.rank,
    env: { ...hidingGpus(order), ...(shim && { PATH: variables.PATH ?? env.PATH }) },
    // A rank that mpirun forked, with no step around it, sees what costep sees.
    prelude:
      !isLocal && usesGpus(step.shape) && ownGpus.length > 0
        ? `[[ $SLURM_STEP_ID ]] || export ${ownGpus.join(' ')}`
        : undefined,
    seats: seatsOf(order, { gpus: 'claimed', pins: step.shape.hold !== 'none' }),
    outputs: watched ? perRankOf(outputs) : outputs,
    witnessTo: watched ? 2 : undefined,
    keep: watched && 'reporting',
  });
  const own = [...dialect.flags(order, Object.keys(variables)), ...(step.options['launcher-arg'] ?? [])];
  return {
    commands: [[step.options.mpirun, '-n', String(step.shape.ranks), ...own, ...command]],
    env: {
      ...(isLocal
        ? { ...removing(env, /^(SLURMD?_|HYDRA_BOOTSTRAP$|I_MPI_HYDRA_BOOTSTRAP$)/), ...inBusOrder(order) }
        : forDaemons(order, dialect)),
      ...dialect.env,
      ...variables,
      ...(shim && { PATH: `${order.scratch}:${variables.PATH ?? env.PATH}` }),
    },
    cwd: step.options.chdir,
    files: [
      {
        path: order.hostfile,
        lines: dialect.hostLines(isLocal ? placement.hosts.map(() => 'localhost') : placement.hosts),
      },
      ...(shim ? [shim] : []),
    ],
    outputs,
    witnessed: Boolean(watched?.witness),
  };
}

/** mpirun starts its daemons through srun, which must make a shared step that sees the job's GPUs. */
function forDaemons(
  { step, placement, watched, allocation, ground, env }: Order,
  { srunWords }: Dialect,
): Environment {
  const hosts = placement.shares.map(({ host }) => host);
  const gpus = usesGpus(step.shape) ? allGpusFlag(hosts, ground, allocation) : '--gres=none';
  const words = allocation.release.hasExternalLauncher
    ? ['--external-launcher']
    : [...sharedFlags(allocation), '--cpu-bind=none', gpus];
  return {
    ...cleaning(env),
    // Hydra would copy this node's values over those that Slurm gives the other nodes.
    ...removing(
      env,
      new RegExp(
        `^(${GPU_VARIABLES.join('|')}|SLURMD_NODENAME|SLURM_STEP_?ID|SLURM_NODEID|SLURM_HINT|.*_MCA_plm_slurm_args)$`,
      ),
    ),
    // These are how mpirun knows the job. Inside a step they describe only that step.
    SLURM_NODELIST: foldHosts(hosts),
    SLURM_NNODES: String(hosts.length),
    SLURM_TASKS_PER_NODE: placement.shares.map(({ ranks }) => ranks).join(','),
    SLURM_EXPORT_ENV: 'ALL',
    [srunWords]: [...words, `--job-name=${slurmStepName(step.name, watched?.claim ?? 'plan')}`].join(' '),
  };
}

/** Open MPI 5 reads Debian's "slurm-wlm 24.11.5" as release 0 and refuses to start, so it gets an srun that speaks as upstream's. */
function versionShim({ scratch, allocation }: Order): Launch['files'][number] {
  const lines = [
    '#!/bin/sh',
    `[ "$1" = --version ] && exec echo slurm ${allocation.release.version}`,
    `PATH=$(echo "$PATH" | sed 's|${scratch}:||')`,
    'exec srun "$@"',
  ];
  return { path: join(scratch, 'srun'), lines, executable: true };
}
