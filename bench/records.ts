import { number } from '../src/base/words.ts';
import { type Figure, megabytes, time, times } from './figure.ts';
import { type Result, race, WEIGHED } from './race.ts';
import type { Shell } from './shell.ts';

const [SMALL, LARGE] = [10_000, 100_000];
const ROUNDS = 3;
const SUCCESS = { state: 'succeeded', code: 0, cause: { kind: 'completed' } };

/** `-D /` makes the steps the same ones in whichever folder a round runs. */
const sweep = (steps: number) => `--local -D / --run-dir record --each i=1..${steps} false {i}`;

export async function records(shell: Shell): Promise<Figure[]> {
  const journals = {
    [SMALL]: await journalOf(shell, sweep(SMALL), SMALL),
    [LARGE]: await journalOf(shell, sweep(LARGE), LARGE),
  };
  const measure = async (steps: number) =>
    race(shell, {
      entrants: {
        resume: `${WEIGHED} run --resume ${sweep(steps)}`,
        report: `(($(${WEIGHED} report record --csv | grep -c ,succeeded,) == ${steps}))`,
      },
      files: { 'record/journal.jsonl': journals[steps] ?? '' },
      rounds: ROUNDS,
    });
  const [small, large] = [await measure(SMALL), await measure(LARGE)];
  const figure = (
    work: string,
    of: 'resume' | 'report',
    target?: { text: string; isMet: (result: Result) => boolean },
  ): Figure => {
    const ratio = large[of].seconds / small[of].seconds;
    return {
      work,
      costep: `${time(large[of].seconds)}, ${megabytes(large[of].peakBytes)}`,
      baseline: `${number(SMALL)} steps ${time(small[of].seconds)}, ${megabytes(small[of].peakBytes)}`,
      result: times(ratio),
      goal: {
        target: `${target ? `${target.text}; ` : ''}at most 12×`,
        isMet: (target?.isMet(large[of]) ?? true) && ratio <= 12,
      },
    };
  };
  return [
    figure(`\`run --resume\` of ${number(LARGE)} steps that are all done`, 'resume'),
    figure(`\`report --csv\` of ${number(LARGE)} steps`, 'report', {
      text: 'under 5 s and 400 MB',
      isMet: ({ seconds, peakBytes }) => seconds < 5 && peakBytes < 400e6,
    }),
    await growth(shell, journals[LARGE] ?? ''),
    await reads(shell),
  ];
}

/** The same campaign, run whole once and 30 times. A run brings the summary up to date as it ends, as the first read does here. */
export async function manyRuns(shell: Shell): Promise<Figure[]> {
  const copies = `mkdir one many; cp journal one/journal.jsonl
    node -e 'const text = fs.readFileSync("journal", "utf8"), { run } = JSON.parse(text.slice(0, text.indexOf("\\n")));
      for (let n = 30; n > 0; n--)
        fs.appendFileSync("many/journal.jsonl", text.replaceAll(run, "run" + n).replace(/"at":(\\d+)/g, (_, at) => \`"at":\${at - n * 1e5}\`))'`;
  const timed = (command: string) =>
    `from=$EPOCHREALTIME; ${command} &>/dev/null || exit; echo $from $EPOCHREALTIME`;
  const commands = (record: string) => [
    `costep run --resume ${sweep(SMALL).replace('record', record)}`,
    `costep report ${record} --csv`,
  ];
  const round = ['one', 'many'].flatMap(commands).map(timed);
  const script = [
    copies,
    timed('costep report many --csv'),
    ...round,
    ...round,
    ...round,
    ...round,
    ...round,
  ];
  const lines = (await shell(script.join('\n'), { journal: await journalOf(shell, sweep(SMALL), SMALL) }))
    .trim()
    .split('\n');
  const [first = 0, ...laps] = lines
    .map((line) => line.split(' ').map(Number))
    .map(([from = 0, to = 0]) => to - from);
  const median = (entrant: number) =>
    laps.filter((_, at) => at % 4 === entrant).sort((a, b) => a - b)[2] ?? 0;
  return ['`run --resume`', '`report --csv`'].map((work, at) => ({
    work: `${work} after 30 runs of ${number(SMALL)} steps`,
    costep: time(median(at + 2)) + (at > 0 ? `; ${time(first)} once, if there is no summary yet` : ''),
    baseline: `after one run ${time(median(at))}`,
    result: times(median(at + 2) / median(at)),
    goal: { target: 'at most 2×', isMet: median(at + 2) <= 2 * median(at) },
  }));
}

async function growth(shell: Shell, journal: string): Promise<Figure> {
  const size = 'du -sb record | cut -f1';
  const script = `${size}; costep run --resume ${sweep(LARGE)} 2>/dev/null; ${size}`;
  const [before = 0, after = 0] = (await shell(script, { 'record/journal.jsonl': journal }))
    .split('\n')
    .map(Number);
  return {
    work: `What a resume with nothing to do adds to the record of ${number(LARGE)} steps`,
    costep: `${Math.ceil((after - before) / 1000)} kB`,
    baseline: `the record ${megabytes(before)}`,
    result: '',
    goal: { target: 'next to nothing', isMet: after - before < 100_000 },
  };
}

/** A real run's header, and for each step the lines of its one real attempt, made a success. `more` adds to each end. */
export async function journalOf(
  shell: Shell,
  run: string,
  steps: number,
  more?: (step: number) => object,
): Promise<string> {
  const text = await shell(
    `costep run --fail-fast --max-parallel 1 ${run} &>/dev/null; cat record/journal.jsonl`,
  );
  const [header = '', ...rest] = text.trim().split('\n');
  const attempt = rest.map((line) => JSON.parse(line)).filter(({ claim }) => claim);
  const lines = [header];
  for (let step = 0; step < steps; step++) {
    for (const line of attempt) {
      const own = { ...line, claim: `${line.run}-${step}`, at: line.at + step };
      if ('step' in line) own.step = step;
      if (line.outcome) Object.assign(own, { outcome: SUCCESS, at: own.at + 10 }, more?.(step));
      lines.push(JSON.stringify(own));
    }
  }
  return `${[...lines, rest.at(-1)].join('\n')}\n`;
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
