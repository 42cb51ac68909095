import { signalOfCode } from '../base/signals.ts';
import type { Ending } from '../engine/ports.ts';
import type { RankFailure } from '../slurm/messages.ts';

export type ExitReason = Pick<Ending, 'code' | 'cause' | 'suspectsNode'>;

interface RankExits {
  ranks: number;
  /** The launcher's own exit code, or 128+n. */
  code: number;
  /** In the order in which they were heard of. */
  failures: readonly RankFailure[];
  /** A rank that exits with this has saved its work, so a real failure is blamed before it. */
  unfinishedCode?: number;
}

export const TERMINATED = 143;
const KILLED = 137;

/** Whether an exit code is that of a rank which Slurm or mpirun has ended. */
export function wasKilled(code: number): boolean {
  return code === TERMINATED || code === KILLED;
}

/** Blames the rank that failed by itself, never those that were killed in consequence. */
export function blame({ ranks, code, failures, unfinishedCode }: RankExits): ExitReason {
  if (code === 0) return { code, cause: { kind: 'completed' } };
  const first = failures.find((failure) => failure.code !== unfinishedCode) ?? failures[0];
  const isConsequence = first && wasKilled(first.code) && !wasKilled(code);
  if (!first || isConsequence || (ranks === 1 && first.code !== code))
    return {
      code,
      cause: { kind: 'exited', code, signal: signalOfCode(code) },
      suspectsNode: !first || isConsequence || code === KILLED,
    };
  const who = ranks > 1 && { rank: first.rank, host: first.host };
  return {
    code: first.code,
    cause: { kind: 'exited', code: first.code, signal: first.signal ?? signalOfCode(first.code), ...who },
    suspectsNode: first.code === KILLED,
  };
}

/** For a process whose exit code is known to be its own doing, or costep's. */
export function ownExit(code: number): ExitReason {
  return { ...blame({ ranks: 1, code, failures: [] }), suspectsNode: false };
}
