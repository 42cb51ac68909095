import { expandNumbers } from '../base/lists.ts';
import { signalCode } from '../base/signals.ts';
import { lineage } from '../base/step-names.ts';
import type { Witness } from '../engine/ports.ts';
import { tagged } from '../probe/session.ts';

/** What `describe_process` tells of a process that uses a GPU. */
export interface ProcessFacts {
  claim: string;
  user: string;
  /** The process itself, its parent, and so on. */
  ancestors: number[];
  /** A bit for each signal that it ignores or catches. */
  survives: bigint;
}

export const UNKNOWN_PROCESS: ProcessFacts = { claim: '', user: '', ancestors: [], survives: 0n };

/** By pid. */
export function processFactsIn(lines: readonly string[]): Map<number, ProcessFacts> {
  return new Map(
    tagged(lines, 'process').map((line) => {
      const [pid, claim = '', user = '', ignored = '', caught = '', ancestors = ''] = line.split('|');
      const survives = BigInt(ignored) | BigInt(caught);
      return [Number(pid), { claim, user, survives, ancestors: expandNumbers(ancestors) }];
    }),
  );
}

export function survivesSignal({ survives }: ProcessFacts, signal: NodeJS.Signals): boolean {
  return ((survives >> BigInt(signalCode(signal) - signalCode('SIGHUP'))) & 1n) === 1n;
}

/** The rank that a process on `host` descends from. */
export function rankOf(
  { ancestors }: ProcessFacts,
  host: string,
  ranks: readonly Witness[],
): Witness | undefined {
  const isHere = (name: string) => name.split('.')[0] === host.split('.')[0];
  return ranks.find((rank) => ancestors.includes(rank.pid) && isHere(rank.host));
}

export function isOfClaim({ claim }: ProcessFacts, id: string): boolean {
  return lineage(claim).includes(id);
}
