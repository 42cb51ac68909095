import { join } from 'node:path';
import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { maxOf, sum } from '../../base/lists.ts';
import type { Environment } from '../../base/tool.ts';
import type { Launch } from '../../launchers/launcher.ts';
import { asJob, OF_THIS_NODE, SRUN_VARIABLES, versionShim } from '../../launchers/mpirun/command.ts';
import type { Topic } from '../../launchers/mpirun/options.ts';
import type { Reservation } from '../../launchers/mpirun/reservation.ts';
import { cleaning, removing } from '../../slurm/leaked-variables.ts';
import type { RealTool } from '../line/real-tool.ts';
import { isLayoutVariable, type MpirunRequest } from './request.ts';
import type { MpirunResources } from './rules.ts';
import type { Scratch } from './scratch.ts';
import { rankCommand } from './wrapper.ts';

/** All that is needed to start one line in its reservation. */
export interface MpirunStart extends Pick<MpirunResources, 'choosesHosts' | 'binding' | 'keepsGpus'> {
  mpirun: RealTool;
  request: MpirunRequest;
  reservation: Reservation;
  /** Debian's srun gives its release in words that Open MPI 5 misreads. */
  hasDebianSrun: boolean;
  scratch: Scratch;
}

export interface MpirunCommand {
  /** Those after `mpirun`. */
  words: string[];
  /** The whole of it. */
  env: Environment;
  files: Launch['files'];
}

interface Amendment {
  flags?: string[];
  drops?: Topic[];
  /** Changes to mpirun's environment. */
  env?: Environment;
  /** The ranks get back what these variables were. */
  restores?: string[];
  files?: Launch['files'];
}

/** Hydra counts the job's nodes and tasks by these, and overrides them for its srun. */
const READ_BY_HYDRA = [
  'SLURM_NNODES',
  'SLURM_JOB_NUM_NODES',
  'SLURM_NTASKS',
  'SLURM_NPROCS',
  'SLURM_NTASKS_PER_NODE',
];
/** They describe the step or the rank that costep itself runs in. */
const OF_NO_NEW_RANK = /^(SLURM_STEP_?ID$|PMIX?_|OMPI_COMM_WORLD_|MPI_LOCAL)/;

/** The user's own options and variables, with only what the reservation needs changed. */
export function amendMpirunLine(start: MpirunStart): MpirunCommand {
  const { request, mpirun } = start;
  const amendments = [
    daemonsAmendment(start),
    hostsAmendment(start),
    bindingAmendment(start),
    sessionAmendment(start),
    versionAmendment(start),
  ];
  const changes: Environment = Object.assign({}, ...amendments.map(({ env }) => env));
  const dropped = new Set(amendments.flatMap(({ drops }) => drops ?? []));
  const given = (names: string[]) => Object.fromEntries(names.map((name) => [name, mpirun.env[name]]));
  const restores = amendments.flatMap(({ restores }) => restores ?? []);
  const removed = Object.keys(changes).filter(
    (name) => changes[name] === undefined && mpirun.env[name] !== undefined,
  );
  const own = request.options
    .filter(({ topic }) => !dropped.has(topic))
    .flatMap(({ topic, values: [name = ''], words }) =>
      // Open MPI warns of a -x that names a missing variable.
      topic === 'variable' && words[0] === '-x' && removed.includes(name)
        ? ['-x', `${name}=${mpirun.env[name]}`]
        : words,
    );
  const passesAll = !request.options.some(({ topic }) => topic === 'few-variables');
  const isUsers = (name: string) => passesAll && request.variables[name] === undefined;
  const rank = rankCommand(start, {
    restored: given(restores.filter((name) => isUsers(name) || name === 'SLURM_JOB_NAME')),
    fallbacks: given(
      removed.filter(
        (name) => isUsers(name) && !OF_NO_NEW_RANK.test(name) && !isLayoutVariable(name, request.flavour),
      ),
    ),
  });
  return {
    words: [...amendments.flatMap(({ flags }) => flags ?? []), ...own, ...rank],
    env: { ...mpirun.env, ...changes },
    files: amendments.flatMap(({ files }) => files ?? []),
  };
}

/** The srun that starts mpirun's daemons must take nothing from the header, and hold nothing against other steps. */
function daemonsAmendment({
  request: { flavour },
  mpirun: { env },
  reservation,
  keepsGpus,
  choosesHosts,
}: MpirunStart): Amendment {
  const variable = SRUN_VARIABLES[flavour];
  const words = [env[variable] ?? [], reservation.daemonFlags].flat().join(' ');
  const kept = [
    ...(keepsGpus ? GPU_VARIABLES : []),
    ...(choosesHosts || flavour.startsWith('openmpi') ? [] : READ_BY_HYDRA),
  ];
  const changes = {
    ...cleaning(env),
    ...removing(env, OF_THIS_NODE),
    ...Object.fromEntries(kept.map((name) => [name, env[name]])),
    SLURM_EXPORT_ENV: 'ALL',
    LC_ALL: undefined, // bash complains of a locale that the node lacks
  };
  const restores = ['SLURM_JOB_NAME', 'SLURM_EXPORT_ENV', variable];
  // Given hosts, Hydra may otherwise reach them by ssh, where no step shows the ranks their GPUs.
  const bootstrap = flavour === 'intel' ? 'I_MPI_HYDRA_BOOTSTRAP' : 'HYDRA_BOOTSTRAP';
  if (!flavour.startsWith('openmpi'))
    return { env: { ...changes, [variable]: words, [bootstrap]: 'slurm' }, restores };
  return { env: changes, flags: [parameterFlag(flavour), 'plm_slurm_args', words], restores };
}

function hostsAmendment({ request, reservation, choosesHosts, scratch }: MpirunStart): Amendment {
  if (!choosesHosts) return {};
  const { flavour, perNode, mapping } = request;
  const { nodes, jobHosts } = reservation;
  const [path, ranks] = [join(scratch.files, 'hosts'), sum(nodes, (node) => node.ranks)];
  const restores = ['SLURM_NODELIST', 'SLURM_NNODES', 'SLURM_TASKS_PER_NODE'];
  if (flavour.startsWith('openmpi')) {
    // Open MPI 5 skips rank numbers when it goes round nodes with unequal slots.
    const even = perNode ?? (mapping === 'node' ? maxOf(nodes, (node) => node.ranks) : undefined);
    const lines = nodes.map(({ host, ranks }) => `${host} slots=${even ?? ranks}`);
    return {
      flags: ['--hostfile', path],
      files: [{ path, lines }],
      env: asJob(jobHosts, Math.max(ranks, even ?? 0)),
      restores,
    };
  }
  const lines = nodes.map(({ host, ranks }) => `${host}:${perNode ?? ranks}`);
  return {
    flags: flavour === 'intel' ? ['-machinefile', path] : ['-f', path],
    files: [{ path, lines }],
    env: {
      ...asJob(
        nodes.map(({ host }) => host),
        ranks,
      ),
      ...(flavour === 'intel' && { I_MPI_JOB_RESPECT_PROCESS_PLACEMENT: 'off' }),
    },
    restores: [...restores, 'I_MPI_JOB_RESPECT_PROCESS_PLACEMENT'],
  };
}

/** mpirun would count from each node's first core, whichever step has it. The rank's shell binds it instead. */
function bindingAmendment({ request: { flavour, mapBy }, mpirun: { env }, binding }: MpirunStart): Amendment {
  if (!binding) return {};
  const stated = Object.keys(env).filter((name) => isLayoutVariable(name, flavour));
  const common: Amendment = {
    drops: ['binding', 'cpus', 'mapping', 'show-binding'],
    env: {
      ...Object.fromEntries(stated.map((name) => [name, undefined])),
      ...(flavour === 'intel' && { I_MPI_PIN: 'off' }),
    },
  };
  if (!flavour.startsWith('openmpi')) return common;
  return { ...common, flags: ['--bind-to', 'none', ...(mapBy ? ['--map-by', mapBy] : [])] };
}

/**
 * Concurrent runs of Open MPI 4 race to create and remove a common session folder. Its daemons remove one of the
 * line's own from their nodes. Those of Open MPI 5 each have their own, and only mpirun's needs looking after.
 */
function sessionAmendment({
  request: { flavour, options },
  mpirun: { env },
  scratch,
}: MpirunStart): Amendment {
  const names = [...options.map(({ values }) => values[0] ?? ''), ...Object.keys(env)];
  if (!flavour.startsWith('openmpi') || names.some((name) => /(tmpdir_base|session_dir)$/.test(name)))
    return {};
  const name = flavour === 'openmpi4' ? 'orte_top_session_dir' : 'prte_local_tmpdir_base';
  return { flags: [parameterFlag(flavour), name, scratch.session] };
}

function versionAmendment({ hasDebianSrun, mpirun: { env }, reservation, scratch }: MpirunStart): Amendment {
  if (!hasDebianSrun) return {};
  return {
    files: [versionShim(scratch.files)],
    env: { PATH: `${scratch.files}:${env.PATH}`, COSTEP_SLURM_VERSION: reservation.slurmVersion },
    restores: ['COSTEP_SLURM_VERSION'],
  };
}

function parameterFlag(flavour: string): string {
  return flavour === 'openmpi4' ? '--mca' : '--prtemca';
}
