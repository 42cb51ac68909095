import { Refusal, unlessRefused } from '../../base/errors.ts';
import { shown } from '../../base/words.ts';
import { isOpenMpi, type MpiFlavour } from './flavours.ts';

/** What an option bears on. One with `none` leaves the ranks' places and their standard error alone. */
export type Topic =
  | 'count'
  | 'hosts'
  | 'hostfile'
  | 'machinefile'
  | 'per-node'
  | 'mapping'
  | 'binding'
  | 'cpus'
  | 'show-binding'
  | 'folder'
  | 'variable'
  | 'few-variables'
  | 'parameter'
  | 'launcher'
  | 'output'
  | 'none';

export interface MpirunOption {
  topic: Topic;
  values: string[];
  /** As they were typed. */
  words: string[];
}

/** The words after `mpirun`, cut as mpirun cuts them. */
export interface MpirunLine {
  options: MpirunOption[];
  command: string[];
}

/** Names without their dashes, and how many values follow, or the value that a bare flag stands for. */
type Row = [topic: Topic, values: number | string, names: string];

const OPEN_MPI: Row[] = [
  ['count', 1, 'n np c'],
  ['hosts', 1, 'H host'],
  ['hostfile', 1, 'hostfile machinefile'],
  ['per-node', 1, 'N npernode'],
  ['per-node', '1', 'pernode'],
  ['mapping', 1, 'map-by'],
  ['mapping', 'node', 'bynode'],
  ['mapping', 'slot', 'byslot bycore'],
  ['mapping', 'ppr:socket', 'npersocket'],
  ['binding', 1, 'bind-to'],
  ['binding', 'core', 'bind-to-core'],
  ['binding', 'socket', 'bind-to-socket'],
  ['cpus', 1, 'cpus-per-proc cpus-per-rank'],
  ['show-binding', 0, 'report-bindings'],
  ['folder', 1, 'wd wdir'],
  ['variable', 1, 'x'],
  ['parameter', 2, 'mca gmca omca prtemca pmixmca gpmixmca'],
  ['output', 0, 'tag-output timestamp-output xml merge-stderr-to-stdout'],
  ['output', 1, 'output output-filename xml-file'],
  ['none', 1, 'rank-by stdin timeout prefix display report-pid report-uri ompi-server with-ft max-restarts'],
  [
    'none',
    0,
    `allow-run-as-root oversubscribe nooversubscribe use-hwthread-cpus q quiet v verbose noprefix
    display-map display-devel-map display-allocation display-devel-allocation display-topo show-progress
    get-stack-traces report-state-on-timeout report-child-jobs-separately leave-session-attached debug-daemons
    enable-recovery disable-recovery continuous fwd-mpirun-port`,
  ],
];

const HYDRA: Row[] = [
  ['count', 1, 'n np'],
  ['hosts', 1, 'host hosts hostlist'],
  ['hostfile', 1, 'f hostfile'],
  ['machinefile', 1, 'machinefile machine'],
  ['per-node', 1, 'ppn perhost grr'],
  ['binding', 1, 'bind-to binding'],
  ['folder', 1, 'wdir gwdir'],
  ['variable', 2, 'genv env'],
  ['few-variables', 1, 'genvlist envlist genvexcl envexcl'],
  ['few-variables', 0, 'genvnone envnone'],
  ['launcher', 1, 'launcher bootstrap rmk'],
  ['output', 0, 'l prepend-rank prepend-timestamp'],
  ['output', 1, 'prepend-pattern errfile-pattern errfile'],
  ['none', 1, 'outfile-pattern outfile iface demux usize nameserver membind topolib'],
  [
    'none',
    0,
    `genvall envall v verbose print-all-exitcodes disable-auto-cleanup enable-x disable-x
    disable-hostname-propagation pmi-port`,
  ],
];

const ROWS: Record<MpiFlavour, Row[]> = {
  openmpi4: OPEN_MPI,
  openmpi5: OPEN_MPI,
  // Its -map-by orders the ranks over the cores of one node.
  mpich: [...HYDRA, ['binding', 1, 'map-by']],
  intel: [
    ...HYDRA,
    ['per-node', '1', 'rr'],
    ['none', 1, 's'],
    ['none', 0, 'print-rank-map silent-abort ordered-output prot'],
  ],
};

/** These ask mpirun itself something, and start no rank. */
export function startsNothing(words: readonly string[]): boolean {
  return words.length === 0 || /^--?(V|version|h|help|info)(=|$)/.test(words[0] ?? '');
}

/** It refuses an option that costep does not know, and any that chooses ranks or CPUs in a way that it cannot follow. */
export function parseMpirunLine(words: readonly string[], flavour: MpiFlavour): MpirunLine {
  if (words.includes(':')) throw new Refusal('it has several programs');
  const options: MpirunOption[] = [];
  let at = 0;
  while (words[at]?.startsWith('-') && !(words[at] === '--' && isOpenMpi(flavour))) {
    const option = optionAt(words.slice(at, at + 3), flavour);
    options.push(option);
    at += option.words.length;
  }
  const command = words.slice(words[at] === '--' ? at + 1 : at);
  if (command.length === 0) throw new Refusal('it names no program');
  return { options, command };
}

/**
 * Reads what it knows among words that are only passed on. Any other word is an option of its own, with no topic.
 * With `endsAtProgram` it stops at the first word that is no option, nor can be the value of an unknown one.
 */
export function parseOptions(
  words: readonly string[],
  flavour: MpiFlavour,
  endsAtProgram = false,
): MpirunOption[] {
  const options: MpirunOption[] = [];
  let mayBeValue = false;
  for (let at = 0; at < words.length; at += options.at(-1)?.words.length ?? 1) {
    const word = words[at] ?? '';
    if (endsAtProgram && !word.startsWith('-') && !mayBeValue) break;
    const known = unlessRefused(() => optionAt(words.slice(at, at + 3), flavour));
    options.push(known ?? { topic: 'none', values: [], words: [word] });
    mayBeValue = !known && word.startsWith('-');
  }
  return options;
}

function optionAt([word = '', ...rest]: string[], flavour: MpiFlavour): MpirunOption {
  const [, name = '', attached] = /^--?([^=]*)(?:=(.*))?$/s.exec(word) ?? [];
  const [topic, takes] = ROWS[flavour].find(([, , names]) => names.split(/\s+/).includes(name)) ?? [];
  const mayAttach = flavour !== 'openmpi4' && typeof takes === 'number' && takes > 0;
  if (!name || !topic || takes === undefined || (attached !== undefined && !mayAttach))
    throw new Refusal(`of its ${shown(word)}`);
  // -npersocket has a count, which says nothing without the count of sockets.
  if (typeof takes === 'string')
    return { topic, values: [takes], words: [word, ...rest.slice(0, name === 'npersocket' ? 1 : 0)] };
  const given = [...(attached === undefined ? [] : [attached]), ...rest];
  // Hydra takes -genv NAME=VALUE as well as -genv NAME VALUE.
  const wanted = topic === 'variable' && given[0]?.includes('=') ? 1 : takes;
  if (given.length < wanted) throw new Refusal(`its ${word} has no value`);
  const following = wanted - Number(attached !== undefined);
  return { topic, values: given.slice(0, wanted), words: [word, ...rest.slice(0, following)] };
}
