import { count, listed, number } from '../base/words.ts';
import type { Step } from '../placement/step.ts';
import type { Outcome, State } from '../record/entries.ts';
import type { Screen } from './layout.ts';
import { names } from './resources.ts';

export interface Closing {
  steps: readonly Step[];
  /** Those that an earlier run had finished. */
  kept: number;
  outcomes: ReadonlyMap<Step, Outcome>;
  lastLines: ReadonlyMap<Step, string[]>;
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
export function tally({ steps, kept, outcomes }: Closing): string {
  const counts = new Map(Object.keys(WORDS).map((state) => [state, 0]));
  counts.set('not-started', steps.length - kept - outcomes.size);
  for (const { state } of outcomes.values()) counts.set(state, (counts.get(state) ?? 0) + 1);
  const parts = [...counts].flatMap(([state, n]) => (n > 0 ? [`${number(n)} ${WORDS[state as State]}`] : []));
  return `${count(steps.length, 'step')}: ${listed([...(kept > 0 ? [`${number(kept)} done earlier`] : []), ...parts], 9)}.`;
}

/** What went wrong, with the last lines of each failure. Steps that failed alike are told once. */
export function failureLines(
  { steps, kept, outcomes, lastLines, resumeCommand }: Closing,
  { paint }: Screen,
): string[] {
  const alike = new Map<string, { steps: Step[]; outcome: Outcome; lines: string[] }>();
  for (const [step, outcome] of outcomes) {
    if (outcome.state === 'succeeded' || outcome.state === 'stopped') continue;
    const lines = lastLines.get(step) ?? [];
    const key = JSON.stringify([outcome, lines]);
    const group = alike.get(key) ?? { steps: [], outcome, lines };
    group.steps.push(step);
    alike.set(key, group);
  }
  const groups = [...alike.values()];
  const rest = groups.splice(MOST_QUOTED).flatMap((group) => group.steps);
  const succeeded = [...outcomes.values()].filter(({ state }) => state === 'succeeded').length;
  return [
    ...groups.flatMap(({ steps: group, outcome, lines }) => [
      paint.red(`${names(group)} ${WORDS[outcome.state]}: ${outcome.detail?.split('\n')[0]}`),
      ...lines.slice(groups.length > 3 ? -2 : 0).map((line) => `  > ${line}`),
    ]),
    ...(rest.length > 0
      ? [paint.red(`${names(rest)} did not succeed either; the run record has each one.`)]
      : []),
    ...(kept + succeeded < steps.length && kept + succeeded > 0
      ? [`To run only what is unfinished: ${resumeCommand}`]
      : []),
  ];
}
