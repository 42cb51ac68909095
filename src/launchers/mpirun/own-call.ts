import { basename } from 'node:path';
import type { Allocation } from '../../allocation/allocation.ts';
import { maxOf, sum } from '../../base/lists.ts';
import { scriptIndex } from '../../request/filling/script-readers.ts';
import { scanScript } from '../../request/filling/shell-context.ts';
import { programIndex, textsOf } from '../../request/filling/shell-words.ts';
import type { StepRequest } from '../../request/step-request.ts';
import { MPIRUN_NAMES } from '../../shim/path.ts';
import { parseOptions, startsNothing } from './options.ts';

/** The launcher of a step whose own command calls mpirun, as the journal names it. */
export const MPIRUN_LINE = 'mpirun-line';

/** What a step's command shows of one of its calls of mpirun. */
export interface SeenCall {
  /** Absent where the line has no count. One that is a variable counts as 1, and is placed when it is known. */
  ranks?: number;
  perNode?: number;
  isByPath?: true;
}

const MAY_CALL = /mpirun|mpiexec|[op]rterun/;

/** A step whose command is seen to call mpirun, or is said to, holds room for that mpirun's ranks and runs once. */
export function asMpirunLine(request: StepRequest, allocation: Allocation): StepRequest {
  const { options, command } = request;
  const seen = mpirunCallsIn(command);
  if (seen.length === 0 && !options['calls-mpirun']) return request;
  const { kind, nodes } = allocation;
  const ntasks = ranksFor(seen.length > 0 ? seen : [{}], options, allocation);
  const perNode = kind === 'local' || seen.length > 1 ? undefined : seen[0]?.perNode;
  const fitsPerNode = perNode && ntasks && perNode * nodes.length >= ntasks;
  return {
    ...request,
    options: {
      ...options,
      ...{ launcher: 'mpirun', 'calls-mpirun': true, ntasks },
      'ntasks-per-node': options['ntasks-per-node'] ?? (fitsPerNode ? perNode : undefined),
    },
  };
}

/** Those in the command itself, and in its `bash -c` text. */
export function mpirunCallsIn(command: readonly string[]): SeenCall[] {
  if (!command.some((word) => MAY_CALL.test(word))) return [];
  const script = command[scriptIndex(command)] ?? '';
  const inScript = scanScript(script).commands.map(textsOf);
  return [command, ...inScript].flatMap((words) => callIn(words) ?? []);
}

/** Enough for its widest mpirun, as far as the job has them. One with no count starts all the job's tasks, or those of `-n`. */
function ranksFor(
  calls: SeenCall[],
  options: StepRequest['options'],
  { header, nodes }: Allocation,
): number | undefined {
  const cpusPerRank = options['cpus-per-task'] ?? header?.cpusPerTask ?? 1;
  const room = sum(nodes, ({ cpus }) => Math.floor(cpus / cpusPerRank)) || 1;
  const unstated = (options.ntasks ?? options['ntasks-per-node']) ? 0 : (header?.tasks ?? room);
  const widest = maxOf(calls, ({ ranks }) => ranks ?? unstated);
  return Math.max(options.ntasks ?? 0, Math.min(room, widest)) || undefined;
}

/** Behind any other program, such as `timeout` or `taskset`, mpirun is known by the count that follows it. */
function callIn(words: readonly string[]): SeenCall | undefined {
  const at = words.findIndex((word) => MPIRUN_NAMES.includes(basename(word)));
  const first = programIndex(words);
  const [program = '', ...given] = words.slice(at);
  if (at < first || startsNothing(given)) return undefined;
  // Which MPI it is shows only when the line runs, since it may load a module first.
  const options = (['openmpi5', 'intel'] as const).flatMap((flavour) => parseOptions(given, flavour, true));
  const value = (topic: string) => options.find((option) => option.topic === topic)?.values[0];
  const isText = /^(echo|printf)$/.test(words[first] ?? '') || /^--[^=]+$/.test(words[at - 1] ?? '');
  if (at > first && (isText || !value('count'))) return undefined;
  const count = (text?: string) => (/^[1-9]\d*$/.test(text ?? '') ? Number(text) : undefined);
  return {
    ranks: value('count') === undefined ? undefined : (count(value('count')) ?? 1),
    perNode: count(value('per-node') ?? /^ppr:(\d+):node/i.exec(value('mapping') ?? '')?.[1]),
    isByPath: program.includes('/') || undefined,
  };
}
