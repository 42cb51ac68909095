import { isPacked } from '../placement/packed.ts';
import { serialised, TOGETHER_SECONDS } from './delays.ts';
import type { Finding } from './findings.ts';
import { concurrencyInSeconds, concurrencyOf } from './overlap.ts';
import { intervalOf, type Started } from './spans.ts';

/** Two launches can be this far apart by chance, so shorter steps may miss each other with nothing amiss. */
const SHORTEST_TELLING_SECONDS = 1.5;

export interface Turns {
  findings: Finding[];
  /** They were too short to show whether anything kept them apart. */
  areTooShort?: true;
}

/** Judges steps that were planned to run at once, where no two steps ever did. Others are left to `delayFindings`. */
export function turnsOf(started: readonly Started[]): Turns {
  const rows = started.flatMap(({ row }) => (row && !row.hasJobsStart && intervalOf(row)) || []);
  const peak = Math.max(
    concurrencyOf(started.map(({ own }) => own)).peakConcurrency,
    concurrencyInSeconds(rows).peakConcurrency,
  );
  if (peak > 1) return { findings: [] };
  // No launcher stands between costep and a local or a packed step.
  const inOrder = started
    .filter(({ attempt }) => attempt.launcher !== 'local' && !isPacked(attempt))
    .sort((a, b) => a.own.start - b.own.start);
  const pairs = inOrder
    .slice(1)
    .map((next, index) => ({ first: inOrder[index] as Started, next }))
    .filter(({ first, next }) => werePlannedTogether(first, next));
  const findings = pairs
    .filter(({ first, next }) => secondsAwaited(first, next) >= SHORTEST_TELLING_SECONDS)
    .map(({ first, next }) => serialised(first, next));
  return pairs.length > 0 && findings.length === 0 ? { findings, areTooShort: true } : { findings };
}

function werePlannedTogether(first: Started, next: Started): boolean {
  const wereDueTogether = Math.abs(next.attempt.due - first.attempt.due) < TOGETHER_SECONDS;
  const wasHolding = next.attempt.due < first.own.end;
  return (wereDueTogether && wasHolding) || secondsAwaited(first, next) >= SHORTEST_TELLING_SECONDS;
}

/** How long `first` ran while costep had room for `next` too. */
function secondsAwaited(first: Started, next: Started): number {
  return first.own.end - Math.max(first.own.start, next.attempt.due);
}
