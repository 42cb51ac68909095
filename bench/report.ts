import { number } from '../src/base/words.ts';
import { type Figure, megabytes, time, times } from './figure.ts';
import { race, WEIGHED } from './race.ts';
import { journalOf } from './records.ts';
import type { Shell } from './shell.ts';

const STEPS = 100_000;
const ROUNDS = 3;
const SWEEP = `--local --run-dir record --result 'energy=(\\S+)' --each i=1..${STEPS} sh -c 'echo {i}; false'`;

export async function reportSort(shell: Shell): Promise<Figure[]> {
  const lists = (flags: string) =>
    `(($(${WEIGHED} report record ${flags} | grep -c '^sh-.*succeeded') == ${STEPS}))`;
  const { unsorted, ...sorted } = await race(shell, {
    entrants: {
      unsorted: lists(''),
      'a result': lists('--sort -energy'),
      'the names': lists('--sort -name'),
    },
    files: {
      'record/journal.jsonl': await journalOf(shell, SWEEP, STEPS, (step) => ({
        results: { energy: (Math.sin(step) * 1000).toFixed(6) },
      })),
    },
    rounds: ROUNDS,
  });
  return Object.entries(sorted).map(([column, { seconds, peakBytes }]) => ({
    work: `\`report --sort\` of ${number(STEPS)} rows by ${column}, as a table`,
    costep: `${time(seconds)}, ${megabytes(peakBytes)}`,
    baseline: `unsorted ${time(unsorted.seconds)}, ${megabytes(unsorted.peakBytes)}`,
    result: times(seconds / unsorted.seconds),
    goal: { target: 'under 5 s', isMet: seconds < 5 },
  }));
}
