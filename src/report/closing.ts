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
export function tallyLine({ tally: { submitted, succeeded, shortfalls }, kept }: Closing): string {
  const counts = new Map(Object.keys(WORDS).map((state) => [state, 0]));
  counts.set('succeeded', succeeded).set('not-started', submitted - succeeded - shortfalls.size);
  for (const { outcome } of shortfalls.values())
    counts.set(outcome.state, (counts.get(outcome.state) ?? 0) + 1);
  const parts = [...counts].flatMap(([state, n]) => (n > 0 ? [`${number(n)} ${WORDS[state as State]}`] : []));
  return `${count(submitted + kept, 'step')}: ${listed([...(kept > 0 ? [`${number(kept)} done earlier`] : []), ...parts], 9)}.`;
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
    ...(tally.unfinished.size > 0 && kept + tally.succeeded > 0
      ? [`To run only what is unfinished: ${resumeCommand}`]
      : []),
  ];
}
