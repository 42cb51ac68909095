import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { present } from '../../base/lists.ts';
import { quote } from '../../base/shell.ts';
import { type Environment, valuesOf } from '../../base/tool.ts';
import { usesGpus } from '../../placement/shape.ts';
import { KEEPING_GIVEN_VARIABLES } from '../../shim/become.ts';
import { bindingsOf, type RankBinding } from '../bindings.ts';
import { usesGpuParts } from '../gpu-parts.ts';
import type { Launch, LaunchSpec } from '../launcher.ts';
import { NO_FILES, outputsOf, perRankOf } from '../outputs.ts';
import { hidingGpus, reportsFor, wrap } from '../wrapper.ts';
import type { MpirunCall } from './call.ts';
import { isOpenMpi, rankWords } from './flavours.ts';
import { isLayoutVariable, showsBinding } from './request.ts';

/** How mpirun's environment differs from the user's. */
interface Changes {
  removed: string[];
  restores: string[];
  /** A folder in front of PATH. */
  shim?: string;
}

/** They describe the step or the rank that costep itself runs in. */
const OF_NO_NEW_RANK = /^(SLURM_STEP_?ID$|PMIX?_|OMPI_COMM_WORLD_|MPI_LOCAL)/;

/** The command of a rank that takes its cores and GPUs, reports, and then is the user's program. */
export function rankLaunch(
  planned: LaunchSpec,
  call: MpirunCall,
  { removed, restores, shim }: Changes,
): Pick<Launch, 'outputs' | 'reports'> & { command: string[] } {
  const { request, line } = call;
  const isByRank = call.hosts === 'by-rank';
  const spec = isByRank ? planned : inNodeOrder(planned);
  const { watched, env } = spec;
  const slot = isByRank ? '$COSTEP_RANK' : '$((slot + COSTEP_LOCAL_RANK))';
  const outputs = line ? NO_FILES : outputsOf(spec);
  // Where mpirun orders the ranks, only their own word tells where they are.
  const reports = watched && (!isByRank || showsBinding(request)) ? 'witness' : reportsFor(spec);
  const { LC_ALL, ...fallbacks } = fallbacksOf(spec, call, removed);
  const prelude = present([
    ...Object.entries(fallbacks).map(
      ([name, value = '']) => `[[ \${${name}+set} ]] || export ${name}=${quote(value)}`,
    ),
    shim && `PATH=\${PATH/${quote(`${shim}:`).replaceAll('/', '\\/')}}`,
    line && KEEPING_GIVEN_VARIABLES,
    !isByRank && findingSlot(spec),
    [outputs.out, outputs.err].some((file) => file?.has('n')) && numberingNodes(spec, slot),
  ]);
  const wrapping = {
    rank: rankWords(request.flavour),
    prelude: prelude.join('; '),
    slot,
    bindings: rankBindings(spec, call),
    // Open MPI takes "-mca" wherever it stands.
    isLauncherWord: (word: string) => isOpenMpi(request.flavour) && word.startsWith('-'),
    env: keepsGpus(spec, call) ? {} : hidingGpus(spec),
    outputs,
  };
  if (!line) {
    const watching = watched && ({ outputs: perRankOf(outputs), keep: 'reporting' } as const);
    return { command: wrap(spec, { ...wrapping, reports, ...watching }), outputs, reports };
  }
  const names = restores.filter((name) => isPassedOn(name, call) || name === 'SLURM_JOB_NAME');
  const command = line.rankCommand({ ...valuesOf(names, env), ...(LC_ALL !== undefined && { LC_ALL }) });
  return { command: wrap(spec, { ...wrapping, reports: 'none', command }), outputs, reports };
}

function keepsGpus({ nodeSet }: LaunchSpec, { line }: MpirunCall): boolean {
  return line !== undefined && (line.keepsGpus || nodeSet.gpus === 0);
}

/** The ranks get these where neither Slurm nor mpirun has given them another, as one that mpirun forks has no step. */
function fallbacksOf(spec: LaunchSpec, call: MpirunCall, removed: string[]): Environment {
  const needsGpus = usesGpus(spec.step.shape) || usesGpuParts(spec);
  const isWanted = (name: string) =>
    call.line
      ? isPassedOn(name, call) && !OF_NO_NEW_RANK.test(name) && !isLayoutVariable(name, call.request.flavour)
      : needsGpus && GPU_VARIABLES.some((one) => one === name);
  return valuesOf(removed.filter(isWanted), spec.env);
}

/** Whether plain mpirun would give the ranks the value that it has itself. */
function isPassedOn(name: string, { request: { options, variables } }: MpirunCall): boolean {
  return variables[name] === undefined && !options.some(({ topic }) => topic === 'few-variables');
}

function rankBindings(spec: LaunchSpec, { binding, line }: MpirunCall): RankBinding[] | undefined {
  if (line && !binding) return undefined;
  const { hosts, shares } = spec.placement;
  const pins = binding !== undefined && spec.step.shape.hold !== 'none';
  const coresOn = new Map(shares.map(({ host, cores }) => [host, cores.join(',')]));
  return bindingsOf(spec, { gpus: 'claimed', pins }).map((own, slot) => {
    const [, prefix, first] = /^(=|\d+\/)(\d+)/.exec(own.cores) ?? [];
    if (!prefix || binding === 'rank') return own;
    return { ...own, cores: `${prefix}${binding === 'core' ? first : coresOn.get(hosts[slot] ?? '')}` };
  });
}

/** Lists each node's ranks side by side, so that a rank finds its place by its node and its local rank. */
function inNodeOrder(spec: LaunchSpec): LaunchSpec {
  const hosts = spec.placement.shares.flatMap(({ host, ranks }) => Array<string>(ranks).fill(host));
  return { ...spec, placement: { ...spec.placement, hosts } };
}

/** Sets $slot to the place of the node's first rank. */
function findingSlot({ placement, allocation, env }: LaunchSpec): string {
  let first = 0;
  const cases = placement.shares.map(({ host, ranks }) => {
    first += ranks;
    return `${quote(host)}) slot=${first - ranks};;`;
  });
  // A rank that mpirun forked has no variable that names its node.
  const here = (allocation.kind === 'local' ? placement.hosts[0] : env.SLURMD_NODENAME) ?? '';
  return `[[ $SLURMD_NODENAME ]] || SLURMD_NODENAME=${quote(here)}; case $SLURMD_NODENAME in ${cases.join(' ')} esac`;
}

/** `%n` in a file's name is SLURM_NODEID, which under mpirun is missing or counts its daemons. */
function numberingNodes({ placement }: LaunchSpec, slot: string): string {
  const nodes = new Map(placement.shares.map(({ host }, node) => [host, node]));
  return `all=(${placement.hosts.map((host) => nodes.get(host)).join(' ')}); SLURM_NODEID=\${all[${slot}]}`;
}
