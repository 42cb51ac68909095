import { LIMITS } from '../src/base/limits.ts';
import { number } from '../src/base/words.ts';
import { type Figure, megabytes, time, times } from './figure.ts';
import { race, WEIGHED } from './race.ts';
import type { Shell } from './shell.ts';

const ROWS = 100_000;
const CASES = 10_000;
const LINES = 41;

export async function table(shell: Shell): Promise<Figure[]> {
  const plan = (source: string) =>
    `${WEIGHED} plan --allocation 'n[1-100]' --node-cpus 16 ${source} -n {ranks} ./sim {case} {dt}`;
  const rows = Array.from({ length: ROWS }, (_, i) => `${(i >> 2) + 1},${(i % 4) + 1},0.5,a note\n`);
  const { rowed, swept } = await race(shell, {
    entrants: {
      rowed: plan('--table cases.csv'),
      swept: plan(`--each case=1..${ROWS / 4} --each ranks=1..4 --each dt=0.5`),
    },
    files: { 'cases.csv': `case,ranks,dt,note\n${rows.join('')}` },
    rounds: 3,
  });
  const ratio = rowed.seconds / swept.seconds;
  return [
    {
      work: `\`plan\` of a table of ${number(ROWS)} rows`,
      costep: `${time(rowed.seconds)}, ${megabytes(rowed.peakBytes)}`,
      baseline: `the same steps from a sweep ${time(swept.seconds)}, ${megabytes(swept.peakBytes)}`,
      result: times(ratio),
      goal: { target: 'at most 1.5×', isMet: ratio <= 1.5 },
    },
  ];
}

/** From the start of costep to the first act of the first step, which then ends the run. */
export async function templates(shell: Shell): Promise<Figure[]> {
  const run = (flags: string, values: string) =>
    `costep run -Q --local --fail-fast --max-parallel 1 --table cases.csv --mkdir -D 'runs/{name}' ${flags} bash -c 'echo $EPOCHREALTIME >>../../first; exit 1' ${values}`;
  const entrants = [run('--template in.case', ''), run('', '{T} {steps}')];
  const rows = Array.from({ length: CASES }, (_, i) => `c${i},${300 + i},1000\n`);
  const files = {
    'cases.csv': `name,T,steps\n${rows.join('')}`,
    'in.case': 'velocity all create {T} 87287\nrun {steps}\n'.repeat(100),
  };
  const laps = entrants.map((): number[] => []);
  for (let round = 0; round < 9; round++) {
    for (const [index, line] of entrants.entries()) {
      const said = await shell(`from=$EPOCHREALTIME; ${line} 2>/dev/null; echo $from $(<first)`, files);
      const [from = 0, to = Number.NaN] = said.split(' ').map(Number);
      laps[index]?.push(to - from);
    }
  }
  const [filled = 0, plain = 0] = laps.map((seconds) => seconds.sort((a, b) => a - b)[seconds.length >> 1]);
  return [
    {
      work: `The first start among ${number(CASES)} cases with a \`--template\``,
      costep: time(filled),
      baseline: `with the values as arguments ${time(plain)}`,
      result: times(filled / plain),
      goal: { target: 'no later, within 5% of noise', isMet: filled <= 1.05 * plain },
    },
  ];
}

export async function longList(shell: Shell): Promise<Figure[]> {
  const said = await shell(`export BENCH_PEAKS=$PWD/peaks; yes true | head -n 6000000 >list
    from=$EPOCHREALTIME; ${WEIGHED} run --local --commands list 2>said
    echo $from $EPOCHREALTIME $(<peaks) $(grep -c 'list:${LIMITS.steps + 1}: ' said)`);
  const [from = 0, to = 0, peak = 0, refusals = 0] = said.split(' ').map(Number);
  return [
    {
      work: 'A `--commands` list of six million lines',
      costep: `${time(to - from)}, ${megabytes(peak * 1024)}`,
      baseline: '',
      result: refusals > 0 ? 'refused' : 'not refused',
      goal: { target: 'refused at the first line past the limit', isMet: refusals > 0 },
    },
  ];
}

export async function largeStepFiles(shell: Shell): Promise<Figure[]> {
  const stages = (size: number) => `steps:
  - { name: "a-{i}", each: { i: 1..${size} }, command: "true {i}" }
  - { name: "b-{i}", each: { i: 1..${size} }, command: "true {i}", after: "a-*" }\n`;
  const plan = (file: string) => `${WEIGHED} plan --allocation n1 --node-cpus 32 -f ${file}`;
  const listed = Array.from({ length: 400_000 }, (_, i) => `  - { name: s${i}, command: ./sim ${i} }\n`);
  const { small, large, refused } = await race(shell, {
    entrants: {
      small: plan('small.yaml'),
      large: plan('large.yaml'),
      refused: `${plan('long.yaml')} 2>why; grep -q "limit of" why`,
    },
    files: {
      'small.yaml': stages(3000),
      'large.yaml': stages(30_000),
      'long.yaml': `steps:\n${listed.join('')}`,
    },
    rounds: 3,
  });
  return [
    {
      work: '`plan` of 30,000 steps that each wait for 30,000 others',
      costep: `${time(large.seconds)}, ${megabytes(large.peakBytes)}`,
      baseline: `with 3,000 a stage ${time(small.seconds)}`,
      result: times(large.seconds / small.seconds),
      goal: { target: 'at most 10×', isMet: large.seconds <= 10 * small.seconds },
    },
    {
      work: 'A step file of 400,000 steps',
      costep: `${time(refused.seconds)}, ${megabytes(refused.peakBytes)}`,
      baseline: '',
      result: 'refused',
      goal: { target: 'within 3 s and 1 GB', isMet: refused.seconds <= 3 && refused.peakBytes <= 1e9 },
    },
  ];
}

export async function streamLocally(shell: Shell): Promise<Figure[]> {
  return [await delayOf(shell, 'without Slurm', '')];
}

export async function stream(shell: Shell): Promise<Figure[]> {
  const plain = await medianDelay(
    shell,
    'while read -r line; do srun -N1 -n1 --exact --gres=none bash -c "$line" </dev/null; done',
  );
  return [
    await delayOf(shell, 'under `--pack`', '--pack'),
    {
      ...(await delayOf(shell, 'as an srun step', '')),
      baseline: `a loop around srun ${time(plain)}`,
      goal: undefined,
    },
  ];
}

async function delayOf(shell: Shell, how: string, flags: string): Promise<Figure> {
  const seconds = await medianDelay(shell, `costep run --commands - --stream -Q ${flags}`);
  return {
    work: `From a streamed line to its command's first act, ${how}`,
    costep: time(seconds),
    baseline: '',
    result: '',
    goal: { target: 'at most 50 ms', isMet: seconds <= 0.05 },
  };
}

/** Each line holds the time at which it was written, and is written when the one before it has run. */
async function medianDelay(shell: Shell, consumer: string): Promise<number> {
  const stamps = await shell(`for ((i = 0; i < ${LINES}; i++)); do
      echo "echo $EPOCHREALTIME \\$EPOCHREALTIME >$i.stamp"
      until sleep 0.15; [[ -s $i.stamp ]] || ((SECONDS > 100)); do :; done
    done | ${consumer} >&2; cat *.stamp`);
  const delays = stamps
    .trim()
    .split('\n')
    .map((line) => Number(line.split(' ')[1]) - Number(line.split(' ')[0]));
  return delays.length === LINES ? (delays.sort((a, b) => a - b)[LINES >> 1] ?? Number.NaN) : Number.NaN;
}

export async function flood(shell: Shell): Promise<Figure[]> {
  const said = await shell(`export BENCH_PEAKS=$PWD/peaks
    seq -f ': %.0f' 1000000 | ${WEIGHED} run --commands - --stream --pack -Q 2>said
    echo $? $SECONDS $(sort -n peaks | tail -1) $(grep -c 'limit of' said)`);
  const [code, seconds = 0, peak = 0, refusals = 0] = said.split(' ').map(Number);
  return [
    {
      work: 'A million streamed lines under `--pack`',
      costep: `${number(LIMITS.steps)} run in ${seconds} s, ${megabytes(peak * 1024)}`,
      baseline: '',
      result: refusals > 0 ? 'the rest refused' : `exit code ${code}`,
      goal: {
        target: 'under 400 MB, up to a stated limit',
        isMet: code === 125 && refusals > 0 && peak * 1024 < 400e6,
      },
    },
  ];
}
