import { Refusal } from '../../base/errors.ts';
import { shown } from '../../base/words.ts';
import { countIn } from '../../placement/plain-srun/options.ts';
import type { MpirunOption } from './options.ts';

/** A rank gets one core, its own part of the step's cores, or all of them on its node. */
export type Binding = 'core' | 'rank' | 'step';

interface StatedBinding {
  binding: Binding;
  cpusPerRank?: number;
}

/** What Open MPI's `--map-by` says. */
export interface Mapping {
  /** `unknown` depends on the hardware, as ranks for each socket do. */
  by: 'slot' | 'node' | 'unknown';
  perNode?: number;
  cpusPerRank?: number;
  /** Less what would make mpirun bind the ranks. */
  text?: string;
}

const MAPPED_BY_SLOT = /^(slot|hwthread|core|l[123]cache|socket|package|numa|board)$/;
const MODIFIER = /^((no)?oversubscribe|hwtcpus|corecpus|span|display)$/;
const TO_CORES = /^(?:core|hwthread|rr|all|allcores)(?::(\d+)$|:|$)/;
const TO_MORE = /^(none|board|machine|node|socket|sock|package|numa|l\d\w*cache|cache\d?|allsocks)(:|$)/;

/** "node", "slot:PE=4", "ppr:2:node:PE=2,OVERSUBSCRIBE". */
export function mappingOf(stated: string | undefined): Mapping {
  if (stated === undefined) return { by: 'slot' };
  const cpusPerRank = countIn(/[:,]pe=([^:,]*)/i.exec(stated)?.[1]);
  const text = stated.replace(/([:,])pe=\d+([:,]|$)/i, (_, before, after) => after && before) || undefined;
  const [object = '', ...rest] = (text ?? '').toLowerCase().split(/[:,]/);
  const modifiers = object === 'ppr' ? rest.slice(2) : rest;
  const isBySlot = !object || MAPPED_BY_SLOT.test(object);
  if (!modifiers.every((word) => MODIFIER.test(word)) || !(isBySlot || object === 'node' || object === 'ppr'))
    throw new Refusal(`it maps its ranks by ${shown(stated)}`);
  if (object === 'ppr' && rest[1] === 'node')
    return { by: 'slot', perNode: countIn(rest[0]), cpusPerRank, text };
  if (object === 'ppr' || modifiers.includes('span')) return { by: 'unknown', cpusPerRank, text };
  return { by: isBySlot ? 'slot' : 'node', cpusPerRank, text };
}

/** Of several, the most exact one. `threads` is OMP_NUM_THREADS. It refuses CPUs that are named by number. */
export function bindingOf(options: MpirunOption[], threads?: number): StatedBinding {
  const each = options.map((option) => intelBinding(option, threads) ?? namedBinding(option));
  const withCount = each.find(({ cpusPerRank }) => cpusPerRank);
  return withCount ?? each.find(({ binding }) => binding !== 'rank') ?? { binding: 'rank' };
}

/** Open MPI's "core:overload-allowed", and Hydra's "core:4" and "numa". */
function namedBinding({ values, words }: MpirunOption): StatedBinding {
  const text = values.at(-1)?.toLowerCase() ?? '';
  const cores = TO_CORES.exec(text);
  if (cores) return cores[1] ? { binding: 'rank', cpusPerRank: countIn(cores[1]) } : { binding: 'core' };
  if (TO_MORE.test(text)) return { binding: 'step' };
  throw new Refusal(`it chooses its CPUs with ${words.join(' ')}`);
}

/** I_MPI_PIN=off, and I_MPI_PIN_DOMAIN as "4:compact", "omp" or "auto". */
function intelBinding(
  { values: [name, value = ''] }: MpirunOption,
  threads?: number,
): StatedBinding | undefined {
  if (name === 'I_MPI_PIN') return { binding: /^(0|off|no|disable)$/i.test(value) ? 'step' : 'rank' };
  const size = name === 'I_MPI_PIN_DOMAIN' && /^(\d+|omp|auto)(:|$)/i.exec(value)?.[1]?.toLowerCase();
  if (!size) return undefined;
  return { binding: 'rank', cpusPerRank: size === 'omp' ? threads : Number(size) || undefined };
}
