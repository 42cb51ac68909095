// What it costs to tie results to their files, beside a release that did not: BENCH_RELEASED names a built copy of it.
import { number } from '../src/base/words.ts';
import { type Figure, time, times } from './figure.ts';
import { race } from './race.ts';
import type { Shell } from './shell.ts';

const LINES = Number(process.env.BENCH_LINES ?? 5000);
const STEPS = Number(process.env.BENCH_STEPS ?? 100_000);
const RELEASED = process.env.BENCH_RELEASED && `${process.env.BENCH_RELEASED}/bin/costep.cjs`;
const SCRIPT = { sim: '#!/bin/sh\necho $1\n' };

/** Makes a record in which every line of a list has succeeded, from a run whose first line has failed. */
const COMPLETE = `const { readFileSync, statSync, writeFileSync } = require('fs');
  const file = process.argv[2], texts = readFileSync(file, 'utf8').trim().split('\\n');
  const attempt = texts.map((text) => JSON.parse(text)).filter(({ claim }) => claim);
  const lines = texts.filter((text) => /^{"type":"(run|described)"/.test(text));
  for (const step of JSON.parse(texts[0]).steps.keys())
    for (const line of attempt) {
      const own = { ...line, claim: line.run + '-' + step, ...('step' in line && { step }) };
      const [stamp] = Object.values(line.inputs?.files ?? {}), path = 'in/' + (step + 1);
      if (stamp) own.inputs = { ...line.inputs, files: { [path]: [0, Math.floor(statSync(path).ctimeMs), stamp[2]] } };
      if (line.outcome) own.outcome = { state: 'succeeded', code: 0, cause: { kind: 'completed' } };
      lines.push(JSON.stringify(own));
    }
  writeFileSync(file, [...lines, texts.at(-1), ''].join('\\n'));`;

export async function resultFiles(shell: Shell): Promise<Figure[]> {
  const beside = RELEASED ? [await packedLines(shell), ...(await resuming(shell))] : [];
  return [...beside, await hugeInput(shell)];
}

async function packedLines(shell: Shell): Promise<Figure> {
  const run = (costep: string) => `[[ $(${costep} run --local --pack --commands list | wc -l) == ${LINES} ]]`;
  const { ours, released } = await race(shell, {
    entrants: { ours: run('costep'), released: run(`node ${RELEASED}`) },
    files: { ...SCRIPT, list: Array.from({ length: LINES }, (_, n) => `./sim ${n}\n`).join('') },
    rounds: 3,
  });
  return {
    work: `${number(LINES)} packed lines that name one script`,
    costep: time(ours.seconds),
    baseline: `the release ${time(released.seconds)}`,
    result: `${times(released.seconds / ours.seconds)} its rate`,
    goal: { target: 'at least 0.9×', isMet: released.seconds >= 0.9 * ours.seconds },
  };
}

async function resuming(shell: Shell): Promise<Figure[]> {
  const entrants = ['plain', 'files'].flatMap((list) =>
    ['costep', `node ${RELEASED}`].map((costep, at) => ({
      record: `${list}-${at}`,
      run: `${costep} run --local --pack --run-dir ${list}-${at} --commands ${list}`,
    })),
  );
  const round = entrants.map(
    ({ run }) => `from=$EPOCHREALTIME; ${run} --resume 2>/dev/null || exit; echo $from $EPOCHREALTIME`,
  );
  const script = [
    `mkdir in; (cd in; seq ${STEPS} | xargs touch); sleep 0.1`,
    `seq ${STEPS} | sed 's,^,./sim ,' >plain; seq ${STEPS} | sed 's,^,./sim in/,' >files`,
    ...entrants.map(
      ({ run, record }) =>
        `${run} --fail-fast --max-parallel 1 &>/dev/null; node complete.cjs ${record}/journal.jsonl`,
    ),
    ...round,
    ...round,
    ...round,
  ];
  const laps = lapsIn(
    await shell(script.join('\n'), { sim: '#!/bin/sh\nexit 1\n', 'complete.cjs': COMPLETE }),
  );
  const median = (entrant: number) =>
    laps.filter((_, at) => at % 4 === entrant).sort((a, b) => a - b)[1] ?? 0;
  return ['', ', each with an input file'].map((how, at) => {
    const [ours, released] = [median(2 * at), median(2 * at + 1)];
    return {
      work: `\`run --resume\` of ${number(STEPS)} lines that are done${how}`,
      costep: time(ours),
      baseline: `the release ${time(released)}`,
      result: times(ours / released),
      goal: { target: `at most ${at + 1}×`, isMet: ours <= (at + 1) * released },
    };
  });
}

async function hugeInput(shell: Shell): Promise<Figure> {
  const run = (file: string) =>
    `echo $EPOCHREALTIME $(costep run --local --resume ./sim ${file} 2>/dev/null)`;
  const script = `truncate -s 100G huge; touch small; ${run('small')}; ${run('huge')}`;
  const [small = 0, huge = 0] = lapsIn(await shell(script, { sim: '#!/bin/bash\necho $EPOCHREALTIME\n' }));
  return {
    work: 'The start of a step that names a sparse file of 100 GB',
    costep: time(huge),
    baseline: `with an empty file ${time(small)}`,
    result: `${time(Math.max(0, huge - small))} later`,
    goal: { target: 'under 1 s later', isMet: huge - small < 1 },
  };
}

function lapsIn(text: string): number[] {
  const lines = text
    .trim()
    .split('\n')
    .map((line) => line.split(' ').map(Number));
  return lines.map(([from = 0, to = 0]) => to - from);
}
