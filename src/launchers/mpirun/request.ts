import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { JobRefusal, Refusal } from '../../base/errors.ts';
import type { Environment } from '../../base/tool.ts';
import { countIn } from '../../placement/plain-srun/options.ts';
import { type Binding, bindingOf, type Mapping, mappingOf } from './binding.ts';
import type { MpiFlavour } from './flavours.ts';
import type { MpirunLine, MpirunOption, Topic } from './options.ts';

/** What a line asks of mpirun, by its options or else by mpirun's variables. */
export interface MpirunRequest {
  flavour: MpiFlavour;
  /** A parameter or a variable that stands for an option has that option's topic. */
  options: MpirunOption[];
  command: string[];
  ranks?: number;
  hosts?: { topic: 'hosts' | 'hostfile' | 'machinefile'; text: string };
  perNode?: number;
  mapping: Mapping['by'];
  /** Open MPI's `--map-by`, less what would make mpirun bind the ranks. */
  mapBy?: string;
  binding: Binding;
  cpusPerRank?: number;
  /** OMP_NUM_THREADS, as the ranks will see it. */
  threads?: number;
  folder?: string;
  /** Those that the line sets for its ranks. */
  variables: Environment;
  /** The ranks' standard error is tagged or sent elsewhere. */
  reshapesOutput: boolean;
}

/** Open MPI's parameters, and Hydra's variables, that stand for an option. */
const TOPICS: [name: RegExp, topic: Topic][] = [
  [/^(rmaps_base_mapping_policy|rmaps_default_mapping_policy)$/, 'mapping'],
  [
    /^(hwloc_base_binding_policy|hwloc_default_binding_policy|HYDRA_BINDING|I_MPI_PIN(_DOMAIN|_PROCESSOR_LIST)?)$/,
    'binding',
  ],
  [/^hwloc_base_report_bindings$/, 'show-binding'],
  [/^I_MPI_PERHOST$/, 'per-node'],
  [/^(HYDRA_HOST_FILE|I_MPI_HYDRA_HOST_FILE)$/, 'hostfile'],
  [/^(plm|HYDRA_(BOOTSTRAP|LAUNCHER|RMK)|I_MPI_HYDRA_BOOTSTRAP)$/, 'launcher'],
  [
    /^(\w*(tag|timestamp|xml)_output|\w*output_filename|iof_\w+|(MPIEXEC_PREFIX|HYDRA_PREPEND)_\w+)$/,
    'output',
  ],
];
/** These choose nodes or CPUs, or how the daemons start. */
const UNFOLLOWED =
  /^(rmaps(?!\w*oversubscribe)|ras(_|$)|plm_slurm_args|\w*(hostfile|dash_host|rankfile|cpu_list|cpu_set|_agent)$|I_MPI_(PIN_PROCESSOR_EXCLUDE_LIST|HYDRA_BOOTSTRAP_EXEC|GTOOL)$)/;
/** costep adds to the first. The second has no effect under Slurm. */
const HARMLESS_VARIABLES = /^(plm_slurm_args|\w*rsh_agent|\w*ssh_agent)$/;
const VARIABLE_OF: Record<MpiFlavour, RegExp> = {
  openmpi4: /^OMPI_MCA_(.+)/,
  openmpi5: /^(?:OMPI|PRTE)_MCA_(.+)/,
  mpich: /^((?:HYDRA|MPIEXEC)_.+)/,
  intel: /^(I_MPI_.+)/,
};

/** It refuses what costep cannot place. */
export function requestOf(line: MpirunLine, flavour: MpiFlavour, env: Environment): MpirunRequest {
  const options = line.options.flatMap(withBindingApart).map((option) => resolved(option, flavour));
  const inherited = inheritedOptions(flavour, env);
  const all = (...topics: Topic[]) => {
    const among = (list: MpirunOption[]) => list.filter(({ topic }) => topics.includes(topic));
    return among(options).length > 0 ? among(options) : among(inherited);
  };
  const one = (...topics: Topic[]) => {
    const [option, second] = all(...topics);
    if (second) throw new Refusal(`it has both ${option?.words[0]} and ${second.words[0]}`);
    return option && { topic: option.topic, text: option.values.at(-1) ?? '' };
  };
  const launcher = all('launcher').find(({ values }) => values.at(-1) !== 'slurm');
  if (launcher)
    throw new (options.includes(launcher) ? Refusal : JobRefusal)(`of ${launcher.words.join(' ')}`);

  const variables = variablesOf(line);
  const threads = Number.parseInt(variables.OMP_NUM_THREADS ?? env.OMP_NUM_THREADS ?? '', 10) || undefined;
  const mapping = mappingOf(one('mapping')?.text);
  const stated = bindingOf(all('binding'), threads);
  const cpusPerRank = countIn(one('cpus')?.text) ?? mapping.cpusPerRank;
  const perNode = one('per-node')?.text;
  const isPerCore = perNode?.startsWith('all');
  return {
    ...{ flavour, options, command: line.command, variables, threads },
    ranks: countIn(one('count')?.text),
    hosts: one('hosts', 'hostfile', 'machinefile') as MpirunRequest['hosts'],
    perNode: isPerCore ? undefined : (countIn(perNode) ?? mapping.perNode),
    mapping: isPerCore ? 'unknown' : mapping.by,
    mapBy: mapping.text,
    ...(cpusPerRank ? { binding: 'rank', cpusPerRank } : stated),
    folder: one('folder')?.text,
    reshapesOutput: all('output').length > 0,
  };
}

/** The line names GPUs by itself, so costep must neither choose nor hide any. */
export function setsGpus({ variables }: MpirunRequest): boolean {
  return GPU_VARIABLES.some((name) => variables[name] !== undefined);
}

export function showsBinding({ options }: MpirunRequest): boolean {
  return options.some(({ topic }) => topic === 'show-binding');
}

/** Open MPI 5's `--display map,bind` is two options. */
function withBindingApart(option: MpirunOption): MpirunOption[] {
  const items = /^--?display(=|$)/.test(option.words[0] ?? '') ? (option.values[0]?.split(',') ?? []) : [];
  const rest = items.filter((item) => !/^bind/i.test(item));
  if (rest.length === items.length) return [option];
  const shown: MpirunOption = { topic: 'show-binding', values: [], words: ['--display', 'bind'] };
  const others = rest.join(',');
  return others ? [shown, { topic: 'none', values: [others], words: ['--display', others] }] : [shown];
}

function resolved(option: MpirunOption, flavour: MpiFlavour): MpirunOption {
  const isOfIntel = option.topic === 'variable' && flavour === 'intel';
  if (option.topic !== 'parameter' && !isOfIntel) return option;
  const [name = '', value = ''] = nameAndValue(option);
  if (isOfIntel && !name.startsWith('I_MPI_')) return option;
  const topic = topicOf(name);
  if (!topic && UNFOLLOWED.test(name)) throw new Refusal(`it sets ${name}`);
  return topic ? { ...option, topic, values: [name, value] } : option;
}

function inheritedOptions(flavour: MpiFlavour, env: Environment): MpirunOption[] {
  return Object.entries(env).flatMap(([variable, value]) => {
    const name = VARIABLE_OF[flavour].exec(variable)?.[1];
    if (!name || !value || HARMLESS_VARIABLES.test(name)) return [];
    const topic = topicOf(name);
    if (!topic && UNFOLLOWED.test(name)) throw new JobRefusal(`${variable} is set`);
    return topic ? [{ topic, values: [name, value], words: [`${variable}=${value}`] }] : [];
  });
}

/** Whether a variable states a mapping or a binding. */
export function isLayoutVariable(variable: string, flavour: MpiFlavour): boolean {
  const topic = topicOf(VARIABLE_OF[flavour].exec(variable)?.[1] ?? '');
  return topic === 'mapping' || topic === 'binding';
}

function topicOf(name: string): Topic | undefined {
  return TOPICS.find(([pattern]) => pattern.test(name))?.[1];
}

function nameAndValue({ values }: MpirunOption): string[] {
  return values.length > 1 ? values : (values[0] ?? '').split(/=(.*)/s, 2);
}

function variablesOf({ options }: MpirunLine): Environment {
  const pairs = options.filter(({ topic }) => topic === 'variable').map(nameAndValue);
  return Object.fromEntries(pairs.filter((pair) => pair.length > 1));
}
