import { number } from '../src/base/words.ts';
import { type Figure, megabytes, time, times } from './figure.ts';
import { race, WEIGHED } from './race.ts';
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
    files: { 'record/journal.jsonl': await journalOf(shell) },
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

/** A real run's header, and for each step the lines of its one real attempt, made a success with a result of its own. */
async function journalOf(shell: Shell): Promise<string> {
  const text = await shell(
    `costep run --fail-fast --max-parallel 1 ${SWEEP} &>/dev/null; cat record/journal.jsonl`,
  );
  const [header = '', ...rest] = text.split('\n');
  const attempt = rest.map((line) => JSON.parse(line)).filter(({ claim }) => claim);
  const lines = [header];
  for (let step = 0; step < STEPS; step++) {
    for (const line of attempt) {
      const own = { ...line, claim: `${line.run}-${step}`, at: line.at + step };
      if ('step' in line) own.step = step;
      if (line.outcome) {
        own.outcome = { state: 'succeeded', code: 0, cause: { kind: 'completed' } };
        own.results = { energy: (Math.sin(step) * 1000).toFixed(6) };
        own.at += 10;
      }
      lines.push(JSON.stringify(own));
    }
  }
  return `${lines.join('\n')}\n`;
}
