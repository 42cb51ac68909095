import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { hetGroupFlags, hetGroupOf, nodesOfComponent } from '../../allocation/components.ts';
import { expandHosts, foldHosts } from '../../base/hostlist.ts';
import { maxOf, unique } from '../../base/lists.ts';
import { slurmStepName } from '../../base/step-names.ts';
import { type Environment, valuesOf } from '../../base/tool.ts';
import { asRound } from '../../placement/deal.ts';
import { variablesFor } from '../../placement/plain-srun/options.ts';
import { usesGpus } from '../../placement/shape.ts';
import { allGpusFlag, sharedFlags, unboundFlags } from '../../placement/shared-flags.ts';
import { versionShim } from '../../shim/write.ts';
import { cleaning, removing } from '../../slurm/leaked-variables.ts';
import { stepVariables } from '../environment.ts';
import { otherGresOf } from '../gpu-parts.ts';
import type { Launch, LaunchSpec } from '../launcher.ts';
import { localGpuVariables } from '../local/gpus.ts';
import type { MpirunCall } from './call.ts';
import { isOpenMpi, type MpiFlavour } from './flavours.ts';
import type { Topic } from './options.ts';
import { rankLaunch } from './rank.ts';
import { isLayoutVariable } from './request.ts';

interface Amendment {
  flags?: string[];
  drops?: Topic[];
  /** Changes to mpirun's environment. */
  env?: Environment;
  /** A line's ranks get back what these variables were. */
  restores?: string[];
  hostLines?: string[];
}

/** Each holds further options for the srun that starts mpirun's daemons. */
const SRUN_VARIABLES: Record<MpiFlavour, string> = {
  openmpi4: 'OMPI_MCA_plm_slurm_args',
  openmpi5: 'PRTE_MCA_plm_slurm_args',
  mpich: 'HYDRA_LAUNCHER_EXTRA_ARGS',
  intel: 'I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS',
};
const OF_ANY_JOB = /^(SLURMD?_|HYDRA_BOOTSTRAP$|I_MPI_HYDRA_BOOTSTRAP$)/;
/** Hydra would copy this node's values over those that Slurm gives the other nodes. */
const OF_THIS_NODE = new RegExp(
  `^(${GPU_VARIABLES.join('|')}|SLURMD_NODENAME|SLURM_STEP_?ID|SLURM_NODEID|SLURM_HINT|.*_MCA_plm_slurm_args)$`,
);
/** Hydra counts the job's nodes and tasks by these, and overrides them for its srun. */
const READ_BY_HYDRA = ['SLURM_NNODES', ...variablesFor('nodes', 'ntasks', 'ntasks-per-node')];

/**
 * The command that starts a call's ranks in the room that `spec` holds: the user's own options and variables, with
 * what the room needs changed. `session` is a folder of the attempt's own.
 */
export function mpirunLaunch(spec: LaunchSpec, call: MpirunCall, session?: string): Launch {
  const { request, line } = call;
  const isLocal = spec.allocation.kind === 'local';
  const variables = line ? {} : stepVariables(spec);
  const daemons = isLocal ? localAmendment(spec, call) : daemonsAmendment(spec, call);
  const hosts = (isOpenMpi(request.flavour) ? openMpiHosts : hydraHosts)(spec, call);
  const exported = isOpenMpi(request.flavour) ? Object.keys(variables).flatMap((name) => ['-x', name]) : [];
  const amendments: Amendment[] = [
    hosts,
    daemons,
    bindingAmendment(spec, call),
    sessionAmendment(spec, call, session),
    { env: variables, flags: exported },
  ];
  // The hosts come last, since they set some of the job's variables anew.
  const env: Environment = Object.assign({}, ...amendments.map((one) => one.env), hosts.env);
  const shim = request.flavour === 'openmpi5' && !isLocal ? versionShim(spec.env) : undefined;
  if (shim) env.PATH = `${shim}:${env.PATH ?? spec.env.PATH}`;
  const removed = Object.keys(env).filter((name) => env[name] === undefined && spec.env[name] !== undefined);
  const restores = amendments.flatMap((one) => one.restores ?? []);
  const { command, outputs, reports } = rankLaunch(spec, call, { removed, restores, shim });

  const dropped = new Set(amendments.flatMap(({ drops }) => drops ?? []));
  const wordsOf = (isWanted: (topic: Topic) => boolean) =>
    request.options
      .filter(({ topic }) => isWanted(topic) && !dropped.has(topic))
      .flatMap(({ values: [name = ''], words }) =>
        // Open MPI warns of a -x that names a missing variable.
        words[0] === '-x' && removed.includes(name) ? ['-x', `${name}=${spec.env[name]}`] : words,
      );
  const words = [
    ...wordsOf((topic) => topic === 'count'),
    ...amendments.flatMap(({ flags }) => flags ?? []),
    ...wordsOf((topic) => topic !== 'count'),
  ];
  return {
    commands: [[call.program, ...words, ...command]],
    env,
    cwd: spec.step.options.chdir,
    files: hosts.hostLines ? [{ path: spec.hostfile, lines: hosts.hostLines }] : [],
    outputs,
    reports,
  };
}

function openMpiHosts(spec: LaunchSpec, { request, hosts }: MpirunCall): Amendment {
  if (hosts === 'own') return {};
  const { placement, hostfile } = spec;
  // Open MPI 5 skips rank numbers when it goes round nodes with unequal slots.
  const even =
    request.perNode ??
    (request.mapping === 'node' ? maxOf(placement.shares, ({ ranks }) => ranks) : undefined);
  const inOrder =
    request.flavour === 'openmpi4'
      ? ['--mca', 'rmaps', 'seq', '--oversubscribe']
      : ['--map-by', 'seq:oversubscribe'];
  const counts = placement.shares.map(({ host, ranks }) => `${host} slots=${even ?? ranks}`);
  return {
    flags: ['--hostfile', hostfile, ...(hosts === 'by-rank' ? inOrder : [])],
    hostLines: hosts === 'by-rank' ? placement.hosts : counts,
    // It must know the whole job: with a daemon for every node that it knows, it names none to srun.
    ...asJob(spec, hostsOfJob(spec), Math.max(placement.hosts.length, even ?? 0)),
  };
}

/** Hydra starts one proxy for each line, so it gets each node once and goes round them. */
function hydraHosts(spec: LaunchSpec, { request: { flavour, perNode }, hosts }: MpirunCall): Amendment {
  if (hosts === 'own') return {};
  const { placement, hostfile, allocation } = spec;
  const counts = placement.shares.map(({ host, ranks }) => [host, perNode ?? ranks] as const);
  const round = (hosts === 'by-rank' && asRound(placement.hosts)) || counts;
  const job = asJob(spec, unique(placement.hosts), placement.hosts.length);
  return {
    flags: [flavour === 'intel' ? '-machinefile' : '-f', hostfile],
    hostLines: round.map(([host, ranks]) => `${allocation.kind === 'local' ? 'localhost' : host}:${ranks}`),
    env: { ...job.env, ...(flavour === 'intel' && { I_MPI_JOB_RESPECT_PROCESS_PLACEMENT: 'off' }) },
    restores: [...(job.restores ?? []), 'I_MPI_JOB_RESPECT_PROCESS_PLACEMENT'],
  };
}

/** The variables by which mpirun knows the job. Inside a step, Slurm's describe only that step. */
function asJob({ allocation }: LaunchSpec, hosts: string[], slots: number): Amendment {
  if (allocation.kind === 'local') return {};
  const env = {
    SLURM_NODELIST: foldHosts(hosts),
    SLURM_NNODES: String(hosts.length),
    SLURM_TASKS_PER_NODE: `${slots}(x${hosts.length})`,
  };
  return { env, restores: Object.keys(env) };
}

/** In a heterogeneous job, those of the step's component. */
function hostsOfJob({ allocation, placement, env, nodeSet }: LaunchSpec): string[] {
  const group = hetGroupOf(allocation, placement.hosts[0]);
  if (group !== undefined) return nodesOfComponent(allocation, group).map(({ name }) => name);
  return env.SLURM_JOB_NODELIST ? expandHosts(env.SLURM_JOB_NODELIST) : [...nodeSet.index.keys()];
}

function localAmendment(spec: LaunchSpec, { request }: MpirunCall): Amendment {
  return {
    flags: request.flavour === 'mpich' ? ['-launcher', 'fork'] : [],
    env: { ...removing(spec.env, OF_ANY_JOB), ...localGpuVariables(spec) },
  };
}

/** The srun that starts mpirun's daemons must take nothing from the header, and hold nothing against other steps. */
function daemonsAmendment(spec: LaunchSpec, { request: { flavour }, hosts, line }: MpirunCall): Amendment {
  const { env, allocation, step } = spec;
  const variable = SRUN_VARIABLES[flavour];
  const seesGpus = usesGpus(step.shape) || Boolean(line?.keepsGpus);
  const words = [env[variable] ?? [], daemonFlags(spec, seesGpus)].flat().join(' ');
  const kept = [
    ...(line?.keepsGpus ? GPU_VARIABLES : []),
    ...(hosts === 'own' && !isOpenMpi(flavour) ? READ_BY_HYDRA : []),
  ];
  const changes = {
    ...cleaning(env),
    ...removing(env, OF_THIS_NODE),
    ...valuesOf(kept, env),
    SLURM_EXPORT_ENV: 'ALL',
    ...(line && { LC_ALL: undefined }), // bash complains of a locale that the node lacks
  };
  const restores = ['SLURM_JOB_NAME', 'SLURM_EXPORT_ENV', variable];
  // Given hosts, Hydra may otherwise reach them by ssh, where no step shows the ranks their GPUs.
  const bootstrap = [flavour === 'intel' ? '-bootstrap' : '-launcher', 'slurm'];
  if (!isOpenMpi(flavour))
    return { flags: bootstrap, drops: ['launcher'], env: { ...changes, [variable]: words }, restores };
  const parameter = flavour === 'openmpi4' ? '--mca' : '--prtemca';
  const flags = [
    ...[parameter, 'plm_slurm_args', words], // Open MPI 5 ignores the variable
    // Ranks that mpirun forks itself would be confined to the step that it runs in. The seq mapper crashes on this.
    ...(allocation.inside && hosts !== 'by-rank' ? [parameter, 'ras_base_launch_orted_on_hn', '1'] : []),
  ];
  return { flags, env: changes, restores };
}

/** They make a shared step, which with `seesGpus` sees the job's. */
function daemonFlags(spec: LaunchSpec, seesGpus: boolean): string[] {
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

/**
 * mpirun would count from each node's first core, whichever step has it. The rank's shell binds it instead. Only an
 * option beats mpirun's own files, such as ~/.mpiexec.hydra.conf.
 */
function bindingAmendment({ env }: LaunchSpec, { request, binding }: MpirunCall): Amendment {
  if (!binding) return {};
  const { flavour, mapBy } = request;
  const stated = Object.keys(env).filter((name) => isLayoutVariable(name, flavour));
  const change: Amendment = {
    drops: ['binding', 'cpus', 'mapping', 'show-binding'],
    env: Object.fromEntries(stated.map((name) => [name, undefined])),
  };
  if (flavour === 'intel') return { ...change, env: { ...change.env, I_MPI_PIN: 'off' } };
  if (flavour === 'mpich') return { ...change, flags: ['-bind-to', 'none'] };
  return { ...change, flags: ['--bind-to', 'none', ...(mapBy ? ['--map-by', mapBy] : [])] };
}

/**
 * Concurrent runs of Open MPI 4 race to create and remove a common session folder. Its daemons remove one of the
 * call's own from their nodes. Open MPI 5 names its folders after its processes, and needs none.
 */
function sessionAmendment({ env }: LaunchSpec, { request }: MpirunCall, session?: string): Amendment {
  const names = [...request.options.map(({ values }) => values[0] ?? ''), ...Object.keys(env)];
  const isChosen = names.some((name) => /(tmpdir_base|session_dir)$/.test(name));
  return session && !isChosen ? { flags: ['--mca', 'orte_top_session_dir', session] } : {};
}
