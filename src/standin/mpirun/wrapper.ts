import { GPU_VARIABLES } from '../../allocation/allocation.ts';
import { groupBy, range } from '../../base/lists.ts';
import { quote } from '../../base/shell.ts';
import type { Environment } from '../../base/tool.ts';
import { RANK_VARIABLES } from '../../launchers/mpirun/command.ts';
import type { ReservedNode } from '../../launchers/mpirun/reservation.ts';
import { reportRedirection } from '../../launchers/report-files.ts';
import { VISIBLE } from '../../launchers/wrapper.ts';
import { piecesOf } from '../../shell/pieces.ts';
import { piece } from '../../shell/scripts.ts';
import { becoming, isolatedBash } from '../../shim/become.ts';
import type { Binding } from './binding.ts';
import type { MpirunStart } from './command.ts';
import source from './rank.sh';

const ownPiece = piecesOf(source);
const LOCALS =
  'p i all list name found binding host cpus devices claim visible variables smt slot COSTEP_RANK COSTEP_GPU';

interface Variables {
  /** The ranks get these values. `undefined` removes a variable. */
  restored: Environment;
  /** They get these where neither Slurm nor mpirun has given them another. */
  fallbacks: Environment;
}

/**
 * The command of a rank that takes its cores and GPUs, reports, and then is the user's program. mpirun orders the
 * ranks, so each finds its own by its node and its local rank.
 */
export function rankCommand(start: MpirunStart, { restored, fallbacks }: Variables): string[] {
  const { request, reservation, scratch, hasDebianSrun } = start;
  const { claim, reports } = reservation;
  const { LC_ALL, ...early } = fallbacks;
  const redirection = reports?.folder ? reportRedirection(reports.folder, reports.ranks) : '>&2';
  const [rank, localRank] = RANK_VARIABLES[request.flavour];
  const lines = [
    ...Object.entries(early).map(
      ([name, value = '']) => `[[ \${${name}+set} ]] || export ${name}=${quote(value)}`,
    ),
    ...(hasDebianSrun ? [`PATH=\${PATH/${quote(`${scratch.files}:`).replaceAll('/', '\\/')}}`] : []),
    `claim=${claim} COSTEP_RANK=${rank} slot=${localRank}`,
    piece('find_host'),
    piece('find_devices'),
    ...bindingLines(start),
    ...(reports ? [`visible=${VISIBLE}`, `${piece('report_witness')} ${redirection}`] : []),
  ];
  const changes = { ...restored, ...(LC_ALL !== undefined && { LC_ALL }) };
  // A step of costep run has told its command that it is rank 0.
  const renumbering = `[[ -z $COSTEP_RANK ]] || COSTEP_RANK=${rank} COSTEP_LOCAL_RANK=${localRank}`;
  const script = [
    `_costep() { local ${LOCALS}; ${lines.join('; ')}; }`,
    '_costep',
    renumbering,
    becoming(changes, '"$@"'),
  ];
  return isolatedBash(script.join('; '), ...request.command);
}

function bindingLines({ reservation, binding, keepsGpus, request }: MpirunStart): string[] {
  const { nodes, gpusPerRank } = reservation;
  if (!binding) return [];
  const alike = groupBy(nodes, (node) => bindingsOn(node, binding, gpusPerRank).join(' '));
  const cases = [...alike].map(
    ([words, own]) => `${own.map(({ host }) => quote(host)).join('|')}) all=(${words});;`,
  );
  const takesGpus = !keepsGpus && nodes.some(({ gpus }) => gpus.length > 0);
  const gpuLines = [
    piece('keep_one_amd_variable'),
    ...(nodes.some(({ gpus }) => gpus[0]?.startsWith('d')) ? [piece('devices_to_positions')] : []),
    `variables='${GPU_VARIABLES.join(' ')}'`,
    piece('take_gpus'),
  ];
  return [
    `all=(); case $host in ${cases.join(' ')} esac`,
    ownPiece('binding_by_local_rank'),
    `if [[ $binding ]]; then ${[...(takesGpus ? gpuLines : []), `smt=${nodes.some(({ smt }) => smt) ? 1 : ''}`, piece('take_cores')].join('; ')}; fi`,
    ...(request.options.some(({ topic }) => topic === 'show-binding')
      ? [piece('find_cpus'), ownPiece('show_binding')]
      : []),
  ];
}

/** One word GPUS:OWN_GPU:CORES for each local rank, as launchers/bindings.ts describes them. */
function bindingsOn(
  { ranks, gpus, cores, coresPrefix }: ReservedNode,
  binding: Binding,
  gpusPerRank: number,
): string[] {
  return range(ranks).map((rank) => {
    const from = Math.floor((rank * cores.length) / ranks);
    const to = binding === 'core' ? from + 1 : Math.ceil(((rank + 1) * cores.length) / ranks);
    const own = binding === 'step' ? cores : cores.slice(from, to);
    return `${gpus.join(',') || '-'}:${(rank * gpusPerRank) % (gpus.length || 1)}:${coresPrefix}${own.join(',')}`;
  });
}
