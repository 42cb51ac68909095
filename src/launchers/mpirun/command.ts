import { join } from 'node:path';
import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { hetGroupFlags, hetGroupOf, nodesOfComponent } from '../../allocation/components.ts';
import { expandHosts, foldHosts } from '../../base/hostlist.ts';
import { unique } from '../../base/lists.ts';
import { quote } from '../../base/shell.ts';
import { slurmStepName } from '../../base/step-names.ts';
import type { Environment } from '../../base/tool.ts';
import { asRound } from '../../placement/deal.ts';
import { usesGpus } from '../../placement/shape.ts';
import { allGpusFlag, sharedFlags, unboundFlags } from '../../placement/shared-flags.ts';
import versionScript from '../../shim/srun-version.sh';
import { cleaning, removing } from '../../slurm/leaked-variables.ts';
import { bindingsOf } from '../bindings.ts';
import { stepVariables } from '../environment.ts';
import { otherGresOf, usesGpuParts } from '../gpu-parts.ts';
import type { Launch, LaunchSpec } from '../launcher.ts';
import { localGpuVariables } from '../local/gpus.ts';
import { type Outputs, outputsOf, perRankOf } from '../outputs.ts';
import { hidingGpus, reportsFor, type Wrapping, wrap } from '../wrapper.ts';
import { bindsItself, bySlots, mappingFlags, mapsItself } from './own-layout.ts';

export const FLAVOURS = ['openmpi4', 'openmpi5', 'mpich', 'intel'] as const;
export type MpiFlavour = (typeof FLAVOURS)[number];

type RankWords = [global: string, local: string];
const OF_OPEN_MPI: RankWords = ['$OMPI_COMM_WORLD_RANK', '$OMPI_COMM_WORLD_LOCAL_RANK'];
const OF_HYDRA: RankWords = ['$PMI_RANK', '$MPI_LOCALRANKID'];

/** Words of bash that give a rank's number, and its number on its node. */
export const RANK_VARIABLES: Record<MpiFlavour, RankWords> = {
  openmpi4: OF_OPEN_MPI,
  openmpi5: OF_OPEN_MPI,
  mpich: OF_HYDRA,
  intel: OF_HYDRA,
};

/** Each holds further options for the srun that starts mpirun's daemons. */
export const SRUN_VARIABLES: Record<MpiFlavour, string> = {
  openmpi4: 'OMPI_MCA_plm_slurm_args',
  openmpi5: 'PRTE_MCA_plm_slurm_args',
  mpich: 'HYDRA_LAUNCHER_EXTRA_ARGS',
  intel: 'I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS',
};

/** `scratch` is a folder of the attempt's own. */
type MpiSpec = LaunchSpec & { scratch: string };

interface Dialect {
  /** `srunWords` are for the srun that starts mpirun's daemons, and are absent with no Slurm. */
  speak: (spec: MpiSpec, variables: string[], srunWords?: string) => MpirunArguments;
}

interface MpirunArguments {
  hostLines: string[];
  flags: string[];
  env: Environment;
}

const openMpi = (mca: string, prefix: string, inOrder: string[]): Dialect => ({
  speak: (spec, variables, srunWords) => ({
    hostLines: mapsItself(spec.step)
      ? spec.placement.shares.map(({ host, ranks }) => `${host} slots=${ranks} max_slots=${ranks}`)
      : spec.placement.hosts,
    flags: [
      ...['--hostfile', spec.hostfile, ...mappingFlags(spec.step, inOrder)],
      ...(bindsItself(spec.step) ? [] : ['--bind-to', 'none']), // or every run is pinned to the same first cores
      ...[mca, `${prefix}_tmpdir_base`, spec.scratch], // concurrent runs race to create and remove a common session folder
      ...(srunWords ? [mca, 'plm_slurm_args', srunWords] : []), // Open MPI 5 ignores the variable
      ...variables.flatMap((name) => ['-x', name]),
    ],
    // It must know the whole job: with a daemon for every node that it knows, it names none to srun.
    env: srunWords ? asJob(hostsOfJob(spec), spec.placement.hosts.length) : {},
  }),
});

/** Hydra starts one proxy for each line, so it gets each node once and goes round them. */
const hydra = (
  flags: (hostfile: string, inJob: boolean) => string[],
  srunVariable: string,
  own?: Environment,
): Dialect => ({
  speak: ({ hostfile, placement: { hosts } }, _variables, srunWords) => ({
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
    SRUN_VARIABLES.mpich,
  ),
  intel: hydra(
    (hostfile, inJob) => ['-machinefile', hostfile, ...(inJob ? ['-bootstrap', 'slurm'] : [])],
    SRUN_VARIABLES.intel,
    { I_MPI_PIN: 'off', I_MPI_JOB_RESPECT_PROCESS_PLACEMENT: 'off' },
  ),
};

export const OF_ANY_JOB = /^(SLURMD?_|HYDRA_BOOTSTRAP$|I_MPI_HYDRA_BOOTSTRAP$)/;

/** Hydra would copy this node's values over those that Slurm gives the other nodes. */
export const OF_THIS_NODE = new RegExp(
  `^(${GPU_VARIABLES.join('|')}|SLURMD_NODENAME|SLURM_STEP_?ID|SLURM_NODEID|SLURM_HINT|.*_MCA_plm_slurm_args)$`,
);

/** Reads `mpirun --version`. */
export function flavourOf(version: string): MpiFlavour | undefined {
  if (/Intel\(R\) MPI/.test(version)) return 'intel';
  if (/HYDRA build details/.test(version)) return 'mpich';
  const major = Number(/\((?:Open MPI|OpenRTE)\) (\d+)\./.exec(version)?.[1]);
  if (major >= 5) return 'openmpi5';
  return major === 4 ? 'openmpi4' : undefined;
}

export function mpirunLaunch(launchSpec: LaunchSpec, scratch: string): Launch {
  const spec = { ...launchSpec, scratch };
  const flavour = spec.step.launcher as MpiFlavour;
  const { step, allocation, env } = spec;
  const isLocal = allocation.kind === 'local';
  const variables = stepVariables(spec);
  const outputs = outputsOf(spec);
  const shim = flavour === 'openmpi5' && spec.hasDebianSrun ? versionShim(scratch) : undefined;
  // Where mpirun maps the ranks, only their own word tells where they are.
  const reports = spec.watched && mapsItself(step) ? 'witness' : reportsFor(spec);
  const unshimmed = shim && { PATH: variables.PATH ?? env.PATH, COSTEP_SLURM_VERSION: undefined };
  const command = rankCommand(spec, { env: { ...hidingGpus(spec), ...unshimmed }, outputs, reports });
  const mpirunArguments = DIALECTS[flavour].speak(
    spec,
    Object.keys(variables),
    isLocal ? undefined : daemonFlags(spec).join(' '),
  );
  const own = [...mpirunArguments.flags, ...(step.options['launcher-arg'] ?? [])];
  return {
    commands: [[step.options.mpirun, '-n', String(step.shape.ranks), ...own, ...command]],
    env: {
      ...(isLocal
        ? { ...removing(env, OF_ANY_JOB), ...localGpuVariables(spec) }
        : { ...cleaning(env), ...removing(env, OF_THIS_NODE), SLURM_EXPORT_ENV: 'ALL' }),
      ...mpirunArguments.env,
      ...variables,
      ...(shim && {
        PATH: `${scratch}:${variables.PATH ?? env.PATH}`,
        COSTEP_SLURM_VERSION: allocation.release.version,
      }),
    },
    cwd: step.options.chdir,
    files: [{ path: spec.hostfile, lines: mpirunArguments.hostLines }, ...(shim ? [shim] : [])],
    outputs,
    reports,
  };
}

function rankCommand(
  planned: LaunchSpec,
  { env, outputs, reports }: Pick<Wrapping, 'env' | 'outputs' | 'reports'>,
): string[] {
  const { step, watched } = planned;
  const flavour = step.launcher as MpiFlavour;
  const mapped = mapsItself(step) ? bySlots(planned) : undefined;
  const spec = mapped?.spec ?? planned;
  return wrap(spec, {
    rank: RANK_VARIABLES[flavour],
    env,
    prelude: [
      ...forkedRanksGpus(spec),
      ...(mapped ? [mapped.prelude] : []),
      ...nodeNumbering(spec, outputs, mapped?.slot),
    ].join('; '),
    slot: mapped?.slot,
    bindings: bindingsOf(spec, { gpus: 'claimed', pins: step.shape.hold !== 'none' && !bindsItself(step) }),
    outputs: watched ? perRankOf(outputs) : outputs,
    reports,
    // Open MPI takes "-mca" wherever it stands.
    isLauncherWord: (word) => flavour.startsWith('openmpi') && word.startsWith('-'),
    keep: watched && 'reporting',
  });
}

/** `%n` in a file's name is SLURM_NODEID, which under mpirun is missing or counts its daemons. */
function nodeNumbering({ placement }: LaunchSpec, { out, err }: Outputs, slot = '$COSTEP_RANK'): string[] {
  if (![out, err].some((file) => file?.has('n'))) return [];
  const nodes = new Map(placement.shares.map(({ host }, node) => [host, node]));
  return [
    `all=(${placement.hosts.map((host) => nodes.get(host)).join(' ')})`,
    `SLURM_NODEID=\${all[${slot}]}`,
  ];
}

/** A rank that mpirun forked, with no step around it, sees what costep sees. */
function forkedRanksGpus(spec: LaunchSpec): string[] {
  const { step, allocation, env } = spec;
  const own = GPU_VARIABLES.flatMap((name) => (env[name] ? [`${name}=${quote(env[name])}`] : []));
  const needsThem = allocation.kind !== 'local' && (usesGpus(step.shape) || usesGpuParts(spec));
  return needsThem && own.length > 0 ? [`[[ $SLURM_STEP_ID ]] || export ${own.join(' ')}`] : [];
}

/** mpirun starts its daemons through srun, which must make a shared step that sees the job's GPUs. */
export function daemonFlags(spec: LaunchSpec, seesGpus = usesGpus(spec.step.shape)): string[] {
  const { step, placement, watched, allocation, nodeSet } = spec;
  const hosts = placement.shares.map(({ host }) => host);
  const gpus = seesGpus
    ? allGpusFlag(hosts, nodeSet, allocation)
    : `--gres=${otherGresOf(spec).join(',') || 'none'}`;
  return [
    ...hetGroupFlags(allocation, hosts[0]),
    ...(allocation.release.hasExternalLauncher
      ? ['--external-launcher']
      : [...sharedFlags(allocation), ...unboundFlags(allocation), gpus]),
    `--job-name=${slurmStepName(step.name, watched?.claim ?? 'plan')}`,
  ];
}

/** In a heterogeneous job, those of the step's component. */
export function hostsOfJob({ allocation, placement, env, nodeSet }: LaunchSpec): string[] {
  const group = hetGroupOf(allocation, placement.hosts[0]);
  if (group !== undefined) return nodesOfComponent(allocation, group).map(({ name }) => name);
  return env.SLURM_JOB_NODELIST ? expandHosts(env.SLURM_JOB_NODELIST) : [...nodeSet.index.keys()];
}

/** The variables by which mpirun knows the job. Inside a step, Slurm's describe only that step. */
export function asJob(hosts: string[], slots: number): Environment {
  return {
    SLURM_NODELIST: foldHosts(hosts),
    SLURM_NNODES: String(hosts.length),
    SLURM_TASKS_PER_NODE: `${slots}(x${hosts.length})`,
  };
}

export function versionShim(scratch: string): Launch['files'][number] {
  const lines = versionScript.split('\n').filter((line) => line && !line.startsWith('# '));
  return { path: join(scratch, 'srun'), lines, executable: true };
}
