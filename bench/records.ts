import { number } from '../src/base/words.ts';
import { type Figure, megabytes, time, times } from './figure.ts';
import { type Result, race, WEIGHED } from './race.ts';
import type { Shell } from './shell.ts';

const [SMALL, LARGE] = [10_000, 100_000];
const ROUNDS = 3;

/** `-D /` makes the steps the same ones in whichever folder a round runs. */
const sweep = (steps: number) => `--local -D / --run-dir record --each i=1..${steps} false {i}`;

export async function records(shell: Shell): Promise<Figure[]> {
  const measure = async (steps: number) =>
    race(shell, {
      entrants: {
        resume: `${WEIGHED} run --resume ${sweep(steps)}`,
        report: `(($(${WEIGHED} report record --csv | grep -c ,succeeded,) == ${steps}))`,
      },
      files: { 'record/journal.jsonl': await journalOf(shell, steps) },
      rounds: ROUNDS,
    });
  const [small, large] = [await measure(SMALL), await measure(LARGE)];
  const figure = (
    work: string,
    of: 'resume' | 'report',
    target: string,
    isMet: (result: Result) => boolean,
  ): Figure => {
    const growth = large[of].seconds / small[of].seconds;
    return {
      work,
      costep: `${time(large[of].seconds)}, ${megabytes(large[of].peakBytes)}`,
      baseline: `${number(SMALL)} steps ${time(small[of].seconds)}, ${megabytes(small[of].peakBytes)}`,
      result: times(growth),
      goal: { target: `${target}; at most 12×`, isMet: isMet(large[of]) && growth <= 12 },
    };
  };
  return [
    figure(
      `\`run --resume\` of ${number(LARGE)} steps that are all done`,
      'resume',
      'under 3 s',
      ({ seconds }) => seconds < 3,
    ),
    figure(
      `\`report --csv\` of ${number(LARGE)} steps`,
      'report',
      'under 5 s and 400 MB',
      ({ seconds, peakBytes }) => seconds < 5 && peakBytes < 400e6,
    ),
    await reads(shell),
  ];
}

/** A real run's header, and for each step the lines of its one real attempt, made a success. */
async function journalOf(shell: Shell, steps: number): Promise<string> {
  const text = await shell(
    `costep run --fail-fast --max-parallel 1 ${sweep(steps)} 2>/dev/null; cat record/journal.jsonl`,
  );
  const [header = '', ...rest] = text.split('\n');
  const attempt = rest.map((line) => JSON.parse(line)).filter(({ claim }) => claim);
  const lines = [header];
  for (let step = 0; step < steps; step++) {
    for (const line of attempt) {
      const own = { ...line, claim: `${line.run}-${step}`, at: line.at + step };
      if ('step' in line) own.step = step;
      if (line.outcome) own.outcome = { state: 'succeeded', code: 0, cause: { kind: 'completed' } };
      lines.push(JSON.stringify(own));
    }
  }
  return `${lines.join('\n')}\n`;
}

async function reads(shell: Shell): Promise<Figure> {
  const run =
    'from=$EPOCHREALTIME; costep run --local --resume --reads input true 2>/dev/null; echo $from $EPOCHREALTIME';
  const [first = 0, second = 0] = (await shell(`truncate -s 2G input; ${run}; ${run}`))
    .split('\n')
    .map((line) => {
      const [from = 0, to = 0] = line.split(' ').map(Number);
      return to - from;
    });
  return {
    work: '`run --resume` with `--reads` of an unchanged file of 2 GiB',
    costep: time(second),
    baseline: `the first run, which reads it, ${time(first)}`,
    result: times(second / first),
    goal: { target: 'not read again', isMet: second < first / 2 },
  };
}
