import { basename } from 'node:path';
import type { Allocation } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import { maxOf, sum } from '../../base/lists.ts';
import { scriptIndex } from '../../request/filling/script-readers.ts';
import { scanScript } from '../../request/filling/shell-context.ts';
import { programIndex, unquoted } from '../../request/filling/shell-words.ts';
import type { StepRequest } from '../../request/step-request.ts';
import { type MpirunLine, parseMpirunLine, startsNothing } from './options.ts';

/** The launcher of a step whose own command calls mpirun. */
export const MPIRUN_LINE = 'mpirun-line';
/** Stands in a step's `--mpirun` for the mpirun that its own command calls. */
export const OWN_MPIRUN = '';

/** What a step's command shows of one of its calls of mpirun. */
export interface MpirunCall {
  /** Absent where the line leaves the count to a variable, or to mpirun. */
  ranks?: number;
  perNode?: number;
  /** Why the shim cannot place it. */
  obstacle?: string;
}

const MAY_CALL = /mpirun|mpiexec|[op]rterun/;
const MPIRUN = /^(mpirun|mpiexec|orterun|prterun)(\.(openmpi|mpich|hydra))?$/;
/** These run the rest of their arguments as a command. */
const WRAPPER = /^(env|exec|nice|nohup|stdbuf|time|timeout)$/;

/** Under `--calls-mpirun` there is one, of which nothing is known, where the command shows none. */
export function mpirunCallsOf({ command, options }: StepRequest): MpirunCall[] {
  const calls = mpirunCallsIn(command);
  return calls.length === 0 && options['calls-mpirun'] ? [{}] : calls;
}

export function mpirunCallsIn(command: readonly string[]): MpirunCall[] {
  if (!command.some((word) => MAY_CALL.test(word))) return [];
  return commandsIn(command).flatMap((words) => callIn(words) ?? []);
}

/** The command itself, and those in its `bash -c` text. */
export function commandsIn(command: readonly string[]): (readonly string[])[] {
  const script = command[scriptIndex(command)] ?? '';
  const inScript = scanScript(script).commands.map(({ words }) =>
    words.map(({ from, to }) => unquoted(script.slice(from, to))),
  );
  return [command, ...inScript];
}

/**
 * A step whose command calls mpirun holds room for that mpirun's ranks, and its command runs once. Started as any
 * other step, it would run once for each rank, and its mpirun would take the job's first nodes, or wait for the step itself.
 */
export function asMpirunLine(request: StepRequest, allocation: Allocation): StepRequest {
  const calls = mpirunCallsOf(request);
  const { options } = request;
  // Options that are handed to srun, such as a container's, say where the command itself must run.
  if (calls.length === 0 || (options.launcher === 'srun' && options['launcher-arg']?.length)) return request;
  const { kind, nodes } = allocation;
  const ntasks = ranksFor(calls, options, allocation);
  const perNode = kind === 'local' || calls.length > 1 ? undefined : calls[0]?.perNode;
  const fitsPerNode = perNode && ntasks && perNode * nodes.length >= ntasks;
  return {
    ...request,
    options: {
      ...options,
      ...{ launcher: 'mpirun', mpirun: OWN_MPIRUN, ntasks },
      'ntasks-per-node': options['ntasks-per-node'] ?? (fitsPerNode ? perNode : undefined),
    },
  };
}

/** Enough for its widest mpirun, as far as the job has them. One with no count starts all the job's tasks, or those of `-n`. */
function ranksFor(
  calls: MpirunCall[],
  options: StepRequest['options'],
  { header, nodes }: Allocation,
): number | undefined {
  const cpusPerRank = options['cpus-per-task'] ?? header?.cpusPerTask ?? 1;
  const room = sum(nodes, ({ cpus }) => Math.floor(cpus / cpusPerRank)) || 1;
  const unstated = (options.ntasks ?? options['ntasks-per-node']) ? 0 : (header?.tasks ?? room);
  const widest = maxOf(calls, ({ ranks }) => ranks ?? unstated);
  return Math.max(options.ntasks ?? 0, Math.min(room, widest)) || undefined;
}

function callIn(words: readonly string[]): MpirunCall | undefined {
  const first = programIndex(words);
  const isMpirun = (word = '') => MPIRUN.test(basename(word));
  const at = WRAPPER.test(basename(words[first] ?? '')) ? words.findIndex((word) => isMpirun(word)) : first;
  const [program = '', ...given] = at < 0 ? [] : words.slice(at);
  if (!isMpirun(program) || startsNothing(given)) return undefined;
  const line = inAnyDialect(given);
  const value = (topic: string) => line?.options.find((option) => option.topic === topic)?.values[0];
  const count = (text = '') => (/^[1-9]\d*$/.test(text) ? Number(text) : undefined);
  const obstacles = [
    !/^mpi(run|exec)$/.test(program) && `is called as ${program}, which the shim does not stand in for`,
    !line && 'has options that costep cannot follow',
    (value('hosts') ?? value('hostfile') ?? value('machinefile')) && 'names its own hosts',
  ];
  return {
    ranks: count(line ? value('count') : given[given.findIndex((word) => /^--?np?$/.test(word)) + 1]),
    perNode: count(value('per-node') ?? /^ppr:(\d+):node/i.exec(value('mapping') ?? '')?.[1]),
    obstacle: obstacles.find(Boolean) || undefined,
  };
}

/** Which MPI it is shows only when the line runs, since it may load a module first. */
function inAnyDialect(words: string[]): MpirunLine | undefined {
  for (const flavour of ['openmpi5', 'intel', 'mpich'] as const) {
    try {
      return parseMpirunLine(words, flavour);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  }
  return undefined;
}
