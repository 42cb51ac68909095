import { count, listed, number } from '../base/words.ts';
import type { Step } from '../placement/step.ts';
import type { State } from '../record/entries.ts';
import type { Screen } from './layout.ts';
import { names } from './resources.ts';
import type { Shortfall, Tally } from './tally.ts';

export interface Closing {
  tally: Tally;
  /** The steps that an earlier run had finished. */
  kept: number;
  /** Those that are cancelled, or that `--only` does not name. */
  leftOut: number;
  resumeCommand: string;
}

const WORDS: Record<State, string> = {
  succeeded: 'succeeded',
  failed: 'failed',
  'timed-out': 'timed out',
  stalled: 'stalled',
  stopped: 'stopped',
  skipped: 'skipped',
  'not-started': 'not started',
};
const MOST_QUOTED = 10;

/** "24 steps: 22 succeeded, 1 failed and 1 skipped." */
export function tallyLine({ tally, kept, leftOut }: Closing): string {
  const { submitted, succeeded, shortfalls, doubtful } = tally;
  const counts = new Map(Object.keys(WORDS).map((state) => [state, 0]));
  counts.set('succeeded', succeeded).set('not-started', submitted - succeeded - shortfalls.size);
  for (const { outcome } of shortfalls.values())
    counts.set(outcome.state, (counts.get(outcome.state) ?? 0) + 1);
  const doubts = doubtful.length > 0 ? ` (${number(doubtful.length)} in doubt)` : '';
  const parts = [
    [kept, 'done earlier'] as const,
    ...[...counts].map(
      ([state, n]) => [n, WORDS[state as State] + (state === 'succeeded' ? doubts : '')] as const,
    ),
    [leftOut, 'left out'] as const,
  ].flatMap(([n, words]) => (n > 0 ? [`${number(n)} ${words}`] : []));
  const total = count(submitted + kept + leftOut, 'step');
  return parts.length > 0 ? `${total}: ${listed(parts, 9)}.` : `${total}.`;
}

/** What went wrong, with the last lines of each failure. Steps that failed alike are told once. */
export function failureLines({ tally, kept, resumeCommand }: Closing, { paint }: Screen): string[] {
  const alike = new Map<string, Shortfall & { steps: Step[] }>();
  for (const [step, shortfall] of tally.shortfalls) {
    const { outcome, detail, lastLines } = shortfall;
    if (outcome.state === 'stopped') continue;
    const key = JSON.stringify([outcome.state, detail, lastLines]);
    const group = alike.get(key) ?? { ...shortfall, steps: [] };
    group.steps.push(step);
    alike.set(key, group);
  }
  const groups = [...alike.values()];
  const rest = groups.splice(MOST_QUOTED).flatMap((group) => group.steps);
  return [
    ...groups.flatMap(({ steps: group, outcome, detail, lastLines }) => [
      paint.red(`${names(group)} ${WORDS[outcome.state]}: ${detail?.split('\n')[0]}`),
      ...lastLines.slice(groups.length > 3 ? -2 : 0).map((line) => `  > ${line}`),
    ]),
    ...(rest.length > 0
      ? [paint.red(`${names(rest)} did not succeed either; the run record has each one.`)]
      : []),
    ...(isWorthResuming(tally, kept) ? [`To run only what is unfinished: ${resumeCommand}`] : []),
  ];
}

/** Something is left that `--resume` would run, and something that it would skip or go on from. */
function isWorthResuming(tally: Tally, kept: number): boolean {
  const causes = [...tally.unfinished].map((step) => tally.shortfalls.get(step)?.outcome.cause.kind);
  const isLeft =
    tally.doubtful.length > 0 || causes.some((kind) => kind !== 'cancelled' && kind !== 'dependency');
  return isLeft && (kept + tally.succeeded > 0 || causes.includes('saved-work'));
}
