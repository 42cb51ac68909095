import { constants } from 'node:os';
import type { Outcome } from '../record/entries.ts';
import type { RankFailure } from '../slurm/messages.ts';

/** All that was seen of how an attempt ended. */
export interface Ending {
  ranks: number;
  /** The launcher's own exit code, or 128+n. */
  code: number;
  /** In the order in which they were heard of. */
  failures: RankFailure[];
  /** costep ended it, for this reason. */
  verdict?: Outcome;
  /** Slurm ended it. */
  cancelled?: { why?: string };
  trouble?: string;
}

const TERMINATED = 143;
const KILLED = 137;

export function signalCode(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** Blames the rank that failed by itself, never those that were killed in consequence. */
export function outcomeOf({ ranks, code, failures, verdict, cancelled, trouble }: Ending): Outcome {
  if (verdict) return verdict;
  if (trouble) return { state: 'failed', code: code || 1, detail: trouble };
  // A program that tidies up on SIGTERM and exits 0 has still not finished its work.
  if (cancelled && (code === 0 || cancelled.why)) {
    return {
      state: 'failed',
      code: code || TERMINATED,
      detail: `Slurm cancelled it${cancelled.why ? `: ${cancelled.why}` : ''}`,
    };
  }
  const first = failures[0];
  const culprit =
    first &&
    (first.code === TERMINATED || first.code === KILLED) &&
    code !== TERMINATED &&
    code !== KILLED &&
    code !== 0
      ? undefined
      : first;
  if (code === 0) return { state: 'succeeded', code };
  if (!culprit || (ranks === 1 && culprit.code !== code))
    return { state: 'failed', code, detail: `it ${ended({ code })}` };
  const who = ranks === 1 ? 'it' : `rank ${culprit.rank}${culprit.host ? ` on ${culprit.host}` : ''}`;
  return { state: 'failed', code: culprit.code, detail: `${who} ${ended(culprit)}` };
}

function ended({ code, signal }: Pick<RankFailure, 'code' | 'signal'>): string {
  const name = signal ?? Object.entries(constants.signals).find(([, number]) => number + 128 === code)?.[0];
  return `exited with code ${code}${name ? ` (${name})` : ''}`;
}
