import { foldHosts } from '../../base/hostlist.ts';
import { slurmStepName } from '../../base/step-names.ts';
import type { Environment } from '../../base/tool.ts';
import type { LaunchSpec } from '../../launchers/launcher.ts';
import { gresCounts, gresEntries } from '../../placement/gres.ts';
import { fullGpuMask } from '../../placement/holding.ts';
import { place } from '../../placement/place.ts';
import { type LineOption, wordOf } from '../../placement/plain-srun/line.ts';
import { type SrunOptions, variablesFor } from '../../placement/plain-srun/options.ts';
import { Pool } from '../../placement/pool.ts';
import type { LineResources } from './rules.ts';
import { sharedAmendment } from './shared.ts';

/** The user's own options and variables, with only what placement needs added. */
export interface Amended {
  options: string[];
  /** Changes to srun's environment. */
  env: Environment;
  /** What the ranks must then be given, to see what they would under plain srun. */
  restored: Environment;
  /** The lines of SLURM_HOSTFILE, where costep sets one. */
  hostfile?: string[];
}

export type Amendment = Partial<Amended> & { drops?: string[] };

export function amendLine(resources: LineResources, spec: LaunchSpec): Amended {
  const { srunOptions } = resources;
  const amendments: Amendment[] = [
    ...(resources.shape.hold === 'shared'
      ? [sharedAmendment(resources, spec)]
      : exclusiveAmendments(resources, spec)),
    takesWrapper(srunOptions) ? wrapperAmendment(srunOptions, spec) : {},
    { options: ['--immediate'] }, // srun gives up at once, and costep does the waiting aloud
  ];
  const dropped = new Set(amendments.flatMap(({ drops }) => drops ?? []));
  return {
    options: [
      ...srunOptions.line.options.filter(({ name }) => !dropped.has(name)).map(wordOf),
      ...amendments.flatMap(({ options }) => options ?? []),
    ],
    env: Object.assign({}, ...amendments.map(({ env }) => env)),
    restored: Object.assign({}, ...amendments.map(({ restored }) => restored)),
    hostfile: amendments.find(({ hostfile }) => hostfile)?.hostfile,
  };
}

function exclusiveAmendments(resources: LineResources, spec: LaunchSpec): Amendment[] {
  return [
    nodesAmendment(resources, spec),
    cpusAmendment(resources),
    hidingAmendment(resources, spec),
    gresAmendment(resources, spec),
    memoryAmendment(resources),
    spec.allocation.inside ? { options: ['--overlap'] } : {}, // the step that it runs in holds CPUs
  ];
}

/** srun reads or copies the program's own file under the first two, and a container need not have bash. */
export function takesWrapper(srunOptions: SrunOptions): boolean {
  return !srunOptions.has('multi-prog', 'bcast', 'container');
}

/** Slurm lays the ranks out by itself on the nodes that it is given. Only counts that other steps forced take a hostfile. */
function nodesAmendment({ srunOptions, layout, shape }: LineResources, spec: LaunchSpec): Amendment {
  const { placement, nodeSet } = spec;
  const hosts = placement.shares.map(({ host }) => host);
  if (shape.fixed) return {};
  const alone = place(new Pool(nodeSet), { ...shape, only: hosts, nodeCount: hosts.length });
  const isSlurmsLayout = alone?.shares.every(({ ranks }, index) => ranks === placement.shares[index]?.ranks);
  if (layout.isFlexible && !isSlurmsLayout) {
    return {
      drops: ['exclude'],
      env: { SLURM_HOSTFILE: spec.hostfile },
      hostfile: placement.hosts,
      restored: {
        ...asGiven(srunOptions, ['SLURM_HOSTFILE', 'SLURM_ARBITRARY_NODELIST']),
        SLURM_DISTRIBUTION: shape.plane ? 'cyclic' : 'block',
      },
    };
  }
  if (hosts.length === nodeSet.nodes.length) return {};
  const nodelist = `--nodelist=${foldHosts(hosts)}`;
  if (hosts.length === layout.nodes.length) return { options: [nodelist] };
  return {
    options: [nodelist, `--nodes=${hosts.length}`],
    restored: asGiven(srunOptions, ['SLURM_JOB_NUM_NODES']),
  };
}

/** The ranks still see the values that srun would have given them. */
function hidingAmendment({ srunOptions, gpus }: LineResources, { allocation }: LaunchSpec): Amendment {
  const hidden = gpus.hides ?? [];
  const value = (name: string) =>
    allocation.release.exportsLinesGpus ? srunOptions.get(name) : srunOptions.inherited(name);
  const seen = hidden.flatMap((name) => variablesFor(name).map((variable) => [variable, value(name)]));
  return { drops: hidden, env: unset(variablesFor(...hidden)), restored: Object.fromEntries(seen) };
}

function cpusAmendment({ srunOptions, cpus }: LineResources): Amendment {
  const addsCount = cpus.flags.length > 1 && !srunOptions.isOnLine('cpus-per-task');
  const restored = addsCount
    ? { ...asGiven(srunOptions, ['SLURM_CPUS_PER_TASK']), ...perTaskAsGiven(srunOptions) }
    : {};
  return { options: cpus.flags, restored };
}

function gresAmendment(
  { srunOptions, gpus, gres: counted, shape }: LineResources,
  spec: LaunchSpec,
): Amendment {
  if (!gpus.isPart && !counted.isPart) return {};
  const { placement, allocation } = spec;
  const type = shape.gpuType ? `${shape.gpuType}:` : '';
  // A step that names any generic resource inherits none of the job's.
  const uncounted = allocation.header?.otherGres?.filter((entry) => !gresCounts([entry], spec.nodeSet)) ?? [];
  const others = [...gresEntries(placement), ...uncounted];
  const gres = (...entries: string[]) => (entries.length > 0 ? [`--gres=${entries.join(',')}`] : []);
  if (!gpus.isPart) return { options: gres(...others) };
  const [onNode, other] = new Set(placement.shares.map((share) => share.gpus.length));
  if (other === undefined) return { options: gres(`gpu:${type}${onNode}`, ...others) };
  // --gpu-bind=none would leave CUDA_VISIBLE_DEVICES unset. A mask of all GPUs gives each rank the step's.
  const mask = allocation.release.bindsGpus ? [`--gpu-bind=mask_gpu:${fullGpuMask(allocation.nodes)}`] : [];
  return {
    options: [`--gpus-per-task=${type}${shape.gpusPerRank}`, ...mask, ...gres(...others)],
    restored: {
      ...asGiven(srunOptions, [
        'SLURM_TRES_BIND',
        'SLURMD_TRES_BIND',
        'SLURM_GPUS_PER_TASK',
        'SLURM_GPU_BIND',
      ]),
      ...perTaskAsGiven(srunOptions),
    },
  };
}

/** With no wrapper the ranks would see the flag's value, and on whole nodes there is nobody to leave the memory to. */
function memoryAmendment({ srunOptions, memory, shape }: LineResources): Amendment {
  if (memory.flags.length === 0 || (shape.allCpus && !takesWrapper(srunOptions))) return {};
  const distribution = defaultDistribution(srunOptions, shape.ranks);
  return {
    options: memory.flags,
    env: takesWrapper(srunOptions) ? {} : distribution,
    restored: {
      ...asGiven(srunOptions, variablesFor('mem', 'mem-per-cpu', 'mem-per-gpu')),
      ...distribution,
    },
  };
}

/** srun names the distribution that it chose in this variable, but not under `--mem=0`. */
function defaultDistribution(srunOptions: SrunOptions, ranks: number): Environment {
  const isZero = srunOptions.get('mem') === '0' || srunOptions.get('mem-per-cpu') === '0';
  if (isZero || srunOptions.has('distribution') || srunOptions.env.SLURM_HOSTFILE) return {};
  return {
    SLURM_DISTRIBUTION: ranks <= Number.parseInt(srunOptions.get('nodes') ?? '', 10) ? 'cyclic' : 'block',
  };
}

function wrapperAmendment(srunOptions: SrunOptions, { allocation, watched }: LaunchSpec): Amendment {
  const { LC_ALL: locale } = srunOptions.env;
  const jobName = srunOptions.get('job-name');
  // bash complains of a locale that the node lacks.
  const hidesLocale = locale && /^ALL(?!.*LC_ALL)/i.test(srunOptions.get('export') ?? 'ALL');
  // A step's own line may run on another node than the ledger's, so it is known by its name.
  const claim = allocation.inside && watched?.claim;
  const isNamed = srunOptions.isOnLine('job-name') && !claim;
  const value = claim ? slurmStepName(srunOptions.name, claim) : srunOptions.name;
  // The step would be named bash. Naming it changes SLURM_JOB_NAME, and with that %x.
  const name = isNamed ? [] : [{ name: 'job-name', value }, ...patternsWith(srunOptions, jobName)];
  return {
    options: name.map(wordOf),
    env: hidesLocale ? { LC_ALL: undefined } : {},
    restored: {
      ...(!isNamed && jobName && { SLURM_JOB_NAME: jobName }),
      ...(hidesLocale && { LC_ALL: locale }),
    },
  };
}

function patternsWith(srunOptions: SrunOptions, jobName: string | undefined): LineOption[] {
  return ['input', 'output', 'error'].flatMap((name) => {
    const pattern = srunOptions.get(name) ?? '';
    const value = pattern.replace(/%(%|\d*x)/g, (field) => (field === '%%' ? field : (jobName ?? field)));
    // One backslash turns every pattern off.
    return value === pattern || pattern.includes('\\') ? [] : [{ name, value }];
  });
}

/** srun writes the line's own `-c` and `--gpus-per-task` into this variable. */
function perTaskAsGiven(srunOptions: SrunOptions): Environment {
  const isStated = srunOptions.isOnLine('cpus-per-task', 'gpus-per-task', 'tres-per-task');
  return isStated ? {} : asGiven(srunOptions, ['SLURM_TRES_PER_TASK']);
}

function asGiven({ env }: SrunOptions, names: string[]): Environment {
  return Object.fromEntries(names.map((name) => [name, env[name]]));
}

function unset(names: string[]): Environment {
  return Object.fromEntries(names.map((name) => [name, undefined]));
}
