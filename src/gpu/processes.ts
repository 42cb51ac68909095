import { expandNumbers } from '../base/lists.ts';
import { signalCode } from '../base/signals.ts';
import { lineage } from '../base/step-names.ts';
import type { Witness } from '../engine/ports.ts';

/** What `describe_process` tells of a process that uses a GPU. */
export interface ProcessFacts {
  claim: string;
  user: string;
  /** The process itself, its parent, and so on. */
  ancestors: number[];
  /** A bit for each signal that it ignores or catches. */
  survives: bigint;
}

/** Of a process that has gone, or is hidden, they are empty. */
export function processFactsIn(lines: readonly string[], pid: number): ProcessFacts {
  const line = lines.findLast((one) => one.startsWith(`process ${pid}|`)) ?? '';
  const [, claim = '', user = '', ignored = '', caught = '', ancestors = ''] = line.split('|');
  return { claim, user, survives: BigInt(ignored) | BigInt(caught), ancestors: expandNumbers(ancestors) };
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
