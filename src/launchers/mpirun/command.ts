import { join } from 'node:path';
import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { expandHosts, foldHosts } from '../../base/hostlist.ts';
import { unique } from '../../base/lists.ts';
import { quote } from '../../base/shell.ts';
import { slurmStepName } from '../../base/step-names.ts';
import type { Environment } from '../../base/tool.ts';
import { asRound } from '../../placement/deal.ts';
import { usesGpus } from '../../placement/shape.ts';
import type { MpiFlavour } from '../../placement/step.ts';
import { bindingsOf } from '../bindings.ts';
import { cleaning, removing, stepVariables } from '../environment.ts';
import type { Launch, LaunchSpec } from '../launcher.ts';
import { inBusOrder } from '../local/command.ts';
import { outputsOf, perRankOf } from '../outputs.ts';
import { allGpusFlag, sharedFlags, unboundFlags } from '../srun/command.ts';
import { hidingGpus, wrap } from '../wrapper.ts';

interface Dialect {
  rank: [global: string, local: string];
  /** `srunWords` are for the srun that starts mpirun's daemons, and are absent with no Slurm. */
  speak: (spec: LaunchSpec, hosts: string[], variables: string[], srunWords?: string) => Speech;
}

interface Speech {
  hostLines: string[];
  flags: string[];
  env: Environment;
}

const openMpi = (mca: string, prefix: string, inOrder: string[]): Dialect => ({
  rank: ['$OMPI_COMM_WORLD_RANK', '$OMPI_COMM_WORLD_LOCAL_RANK'],
  speak: ({ hostfile, scratch, env, nodeSet }, hosts, variables, srunWords) => ({
    hostLines: hosts,
    flags: [
      ...['--hostfile', hostfile, ...inOrder],
      ...['--bind-to', 'none'], // or every run is pinned to the same first cores
      ...[mca, `${prefix}_tmpdir_base`, scratch], // concurrent runs race to create and remove a common session folder
      ...(srunWords ? [mca, 'plm_slurm_args', srunWords] : []), // Open MPI 5 ignores the variable
      ...variables.flatMap((name) => ['-x', name]),
    ],
    // It must know the whole job: with a daemon for every node that it knows, it names none to srun.
    env: srunWords
      ? asJob(
          env.SLURM_JOB_NODELIST ? expandHosts(env.SLURM_JOB_NODELIST) : [...nodeSet.index.keys()],
          hosts.length,
        )
      : {},
  }),
});

/** Hydra starts one proxy for each line, so it gets each node once and goes round them. */
const hydra = (
  flags: (hostfile: string, inJob: boolean) => string[],
  srunVariable: string,
  own?: Environment,
): Dialect => ({
  rank: ['$PMI_RANK', '$MPI_LOCALRANKID'],
  speak: ({ hostfile }, hosts, _variables, srunWords) => ({
    hostLines: asRound(hosts)?.map(([host, ranks]) => `${srunWords ? host : 'localhost'}:${ranks}`) ?? hosts,
    flags: flags(hostfile, srunWords !== undefined),
    env: { ...own, ...(srunWords && { ...asJob(unique(hosts), hosts.length), [srunVariable]: srunWords }) },
  }),
});

const DIALECTS: Record<MpiFlavour, Dialect> = {
  openmpi4: openMpi('--mca', 'orte', ['--mca', 'rmaps', 'seq', '--oversubscribe']),
  openmpi5: openMpi('--prtemca', 'prte', ['--map-by', 'seq:oversubscribe']),
  mpich: hydra(
    (hostfile, inJob) => ['-f', hostfile, '-launcher', inJob ? 'slurm' : 'fork'],
    'HYDRA_LAUNCHER_EXTRA_ARGS',
  ),
  intel: hydra(
    (hostfile, inJob) => ['-machinefile', hostfile, ...(inJob ? ['-bootstrap', 'slurm'] : [])],
    'I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS',
    { I_MPI_PIN: 'off', I_MPI_JOB_RESPECT_PROCESS_PLACEMENT: 'off' },
  ),
};

const OF_ANY_JOB = /^(SLURMD?_|HYDRA_BOOTSTRAP$|I_MPI_HYDRA_BOOTSTRAP$)/;

/** Hydra would copy this node's values over those that Slurm gives the other nodes. */
const OF_THIS_NODE = new RegExp(
  `^(${GPU_VARIABLES.join('|')}|SLURMD_NODENAME|SLURM_STEP_?ID|SLURM_NODEID|SLURM_HINT|.*_MCA_plm_slurm_args)$`,
);

/** Reads `mpirun --version`. */
export function flavourOf(version: string): MpiFlavour | undefined {
  if (/Intel\(R\) MPI/.test(version)) return 'intel';
  if (/HYDRA build details/.test(version)) return 'mpich';
  const major = Number(/\((?:Open MPI|OpenRTE)\) (\d+)\./.exec(version)?.[1]);
  return major >= 5 ? 'openmpi5' : major === 4 ? 'openmpi4' : undefined;
}

export function mpirunLaunch(spec: LaunchSpec, flavour: MpiFlavour): Launch {
  const { step, placement, watched, allocation, env } = spec;
  const dialect = DIALECTS[flavour];
  const isLocal = allocation.kind === 'local';
  const variables = stepVariables(spec);
  const outputs = outputsOf(spec);
  const shim = flavour === 'openmpi5' && spec.hasDebianSrun ? versionShim(spec) : undefined;
  const ownGpus = GPU_VARIABLES.flatMap((name) => (env[name] ? [`${name}=${quote(env[name])}`] : []));
  const command = wrap(spec, {
    rank: dialect.rank,
    env: { ...hidingGpus(spec), ...(shim && { PATH: variables.PATH ?? env.PATH }) },
    // A rank that mpirun forked, with no step around it, sees what costep sees.
    prelude:
      !isLocal && usesGpus(step.shape) && ownGpus.length > 0
        ? `[[ $SLURM_STEP_ID ]] || export ${ownGpus.join(' ')}`
        : undefined,
    seats: bindingsOf(spec, { gpus: 'claimed', pins: step.shape.hold !== 'none' }),
    outputs: watched ? perRankOf(outputs) : outputs,
    witnessTo: watched ? 2 : undefined,
    keep: watched && 'reporting',
  });
  const speech = dialect.speak(
    spec,
    placement.hosts,
    Object.keys(variables),
    isLocal ? undefined : daemonFlags(spec).join(' '),
  );
  const own = [...speech.flags, ...(step.options['launcher-arg'] ?? [])];
  return {
    commands: [[step.options.mpirun, '-n', String(step.shape.ranks), ...own, ...command]],
    env: {
      ...(isLocal
        ? { ...removing(env, OF_ANY_JOB), ...inBusOrder(spec) }
        : { ...cleaning(env), ...removing(env, OF_THIS_NODE), SLURM_EXPORT_ENV: 'ALL' }),
      ...speech.env,
      ...variables,
      ...(shim && { PATH: `${spec.scratch}:${variables.PATH ?? env.PATH}` }),
    },
    cwd: step.options.chdir,
    files: [{ path: spec.hostfile, lines: speech.hostLines }, ...(shim ? [shim] : [])],
    outputs,
    witnessed: Boolean(watched?.witness),
  };
}

/** mpirun starts its daemons through srun, which must make a shared step that sees the job's GPUs. */
function daemonFlags({ step, placement, watched, allocation, nodeSet }: LaunchSpec): string[] {
  const hosts = placement.shares.map(({ host }) => host);
  const gpus = usesGpus(step.shape) ? allGpusFlag(hosts, nodeSet, allocation) : '--gres=none';
  return [
    ...(allocation.release.hasExternalLauncher
      ? ['--external-launcher']
      : [...sharedFlags(allocation), ...unboundFlags(allocation), gpus]),
    `--job-name=${slurmStepName(step.name, watched?.claim ?? 'plan')}`,
  ];
}

/** The variables by which mpirun knows the job. Inside a step, Slurm's describe only that step. */
function asJob(hosts: string[], slots: number): Environment {
  return {
    SLURM_NODELIST: foldHosts(hosts),
    SLURM_NNODES: String(hosts.length),
    SLURM_TASKS_PER_NODE: `${slots}(x${hosts.length})`,
  };
}

/** Open MPI 5 reads Debian's "slurm-wlm 24.11.5" as release 0 and refuses to start, so it gets an srun that speaks as upstream's. */
function versionShim({ scratch, allocation }: LaunchSpec): Launch['files'][number] {
  const lines = [
    '#!/bin/sh',
    `[ "$1" = --version ] && exec echo slurm ${allocation.release.version}`,
    `PATH=$(echo "$PATH" | sed 's|${scratch}:||')`,
    'exec srun "$@"',
  ];
  return { path: join(scratch, 'srun'), lines, executable: true };
}
