import { expect, test } from 'vitest';
import { range } from '../../src/base/lists.ts';
import { adviceOn } from '../../src/report/advice/advice.ts';
import { columnsOf } from '../../src/report/results/columns.ts';
import { gapsIn } from '../../src/report/results/gaps.ts';
import { stepOf, waiting } from './steps.ts';

const linesOn = (...steps) => adviceOn(steps.flat()).map(({ text }) => text);
const alike = (n, last, rest = {}) => range(n).map((i) => stepOf(`sim-${i}`, { last, ...rest }));
const GREEDY = { cpus: 4, cpuSeconds: 100, maxRssMiB: 1229, asked: { memoryPerNode: 8192 } };

test('steps that asked for too much are told what to try', () => {
  expect(adviceOn(alike(3, GREEDY))).toEqual([
    {
      step: 'sim',
      text: 'sim asked for 4 CPUs and 8G, and used 1.0 and at most 1.2G: try -c1 --mem=1500M',
      try: ['-c1', '--mem=1500M'],
    },
  ]);
});

test.each([
  [
    'a request that fits gets no change',
    { cpus: 4, cpuSeconds: 380, maxRssMiB: 6000, asked: { memoryPerNode: 8192, timeLimit: 240 } },
    [
      'sim asked for 4 CPUs and 8G, and used 3.8 and at most 5.9G',
      'sim asked for 4m, and used at most 1m40s',
    ],
  ],
  [
    '--mem is for all the ranks on a node',
    {
      ranks: 8,
      cpus: 16,
      cpuSeconds: 800,
      maxRssMiB: 500,
      mostRanksOnNode: 4,
      asked: { memoryPerNode: 16_384 },
    },
    ['sim asked for 2 CPUs a rank and 16G a node, and used 1.0 and at most 2G: try -c1 --mem=2400M'],
  ],
  [
    '--mem-per-cpu rises as the CPUs go down',
    { cpus: 8, cpuSeconds: 100, maxRssMiB: 4000, asked: { memoryPerCpu: 1024 } },
    ['sim asked for 8 CPUs and 1G a CPU, and used 1.0 and at most 500M: try -c1 --mem-per-cpu=4800M'],
  ],
  [
    'a step near its limits, or beyond its CPUs, is told to ask for more',
    { cpuSeconds: 390, maxRssMiB: 1000, asked: { memoryPerNode: 1024, timeLimit: 105 } },
    [
      'sim asked for 1 CPU and 1G, and used 3.9 and at most 1000M: try -c4 --mem=1200M',
      'sim asked for 1m45s, and used at most 1m40s: try -t 4m',
    ],
  ],
  [
    'memory that was not asked for is only stated',
    { cpuSeconds: 99, maxRssMiB: 300, asked: { timeLimit: 3600 } },
    [
      'sim asked for 1 CPU, and used 1.0 and at most 300M of memory',
      'sim asked for 1h, and used at most 1m40s: try -t 4m',
    ],
  ],
])('%s', (_, last, lines) => {
  expect(linesOn(alike(3, last))).toEqual(lines);
});

test('the advice suits the hungriest step', () => {
  const hungry = stepOf('big', { last: { ...GREEDY, cpuSeconds: 390, maxRssMiB: 7000 } });
  expect(linesOn(alike(30, GREEDY), hungry)).toEqual([
    'sim asked for 4 CPUs and 8G, and used 1.1 (3.9 in its busiest step) and at most 6.8G',
  ]);
});

test.each([
  ['short steps', alike(30, { ...GREEDY, cpuSeconds: 1 }, { seconds: 1 })],
  ['a few steps of many', [...alike(5, GREEDY), ...range(95).map((i) => waiting(`w${i}`))]],
  ['steps that failed', alike(3, GREEDY, { state: 'failed' })],
  ['steps with no figures', alike(3, { cpus: 4, asked: { memoryPerNode: 8192 } })],
  ['only the sample at the start', alike(3, { maxRssMiB: 3, asked: GREEDY.asked }, { seconds: 20 })],
])('%s are too little to go by', (_, steps) => {
  expect(linesOn(steps)).toEqual([]);
});

test('where some steps hit a limit, the others do not lower it', () => {
  const last = { ...GREEDY, asked: { memoryPerNode: 8192, timeLimit: 3600 } };
  const outcome = {
    state: 'failed',
    code: 253,
    cause: { kind: 'exited', code: 253, signal: 'Out Of Memory' },
  };
  const hit = [stepOf('slow', { state: 'timed-out' }), stepOf('large', { state: 'failed', outcome })];
  expect(linesOn(alike(30, last), hit)).toEqual([
    'sim asked for 4 CPUs, and used 1.0: try -c1',
    expect.stringMatching(/^1 step of sim ran out of memory: raise --mem.*--retry-growth/),
    expect.stringMatching(/^1 step of sim ran out of time: raise -t.*--retry-growth/),
  ]);
});

test('where retries needed more, that is what to ask for at once', () => {
  const usual = alike(5, { maxRssMiB: 500, asked: { memoryPerNode: 1024, timeLimit: 120 } });
  const last = { maxRssMiB: 600, asked: { memoryPerNode: 2048, timeLimit: 240 } };
  expect(linesOn(usual, stepOf('big', { attempts: 3, seconds: 150, last }))).toEqual([
    'sim asked for 1G to 2G, and used at most 600M: try --mem=2G',
    'sim asked for 2m to 4m, and used at most 2m30s: try -t 5m',
  ]);
  expect(adviceOn([...usual, stepOf('big', { seconds: 150, last })]).flatMap((one) => one.try)).toEqual([]);
});

test('each written step has its own lines, the costliest first', () => {
  const small = stepOf('sum', { written: 'sum', last: { cpuSeconds: 50 } });
  expect(adviceOn([small, ...alike(3, GREEDY)]).map(({ step }) => step)).toEqual(['sim', 'sum']);
});

const JOB = { job: '7', jobSize: { nodes: 2, cpus: 8, gpus: 4, seconds: 14_400 } };
const inJob = (starts, last = {}) =>
  starts.map((start, i) => stepOf(`s${i}`, { start, last: { ...JOB, ...last } }));

test('the last line says what to ask sbatch for next', () => {
  expect(linesOn(inJob([0, 0, 0, 0]))).toEqual([
    'job 7 had 2 nodes, 8 CPUs, 4 GPUs and 4h, and these steps held at most 4 CPUs and 0 GPUs for 1m40s. Next time, try: sbatch -N1 -n4 -t 0:04:00',
  ]);
  expect(linesOn(inJob([0]), waiting('more'))).toEqual([]);
});

test.each([
  [inJob([0, 0, 0, 100], { cpus: 2, gpus: 1 }), '-N2 -n3 -c2 --gpus=3 -t 0:07:00'],
  [inJob([0], { cpus: 2, ranks: 2, nodes: 'n[8-9]' }), '-N2 -n2 -t 0:04:00'],
  [inJob([0], { earlierSeconds: 3500 }), '-N1 -n1 -t 2:00:00'],
  [[...inJob([0, 0]), ...inJob([500, 600], { job: '8' })], '-N1 -n2 -t 0:07:00'],
  [
    [...inJob([0, 0]), ...range(60).map((i) => ({ ...waiting(`w${i}`), state: 'not-started' }))],
    '-N1 -n2 -t 1:40:00',
  ],
])('the next job keeps the size of a task, and has time for the work (%#)', (steps, options) => {
  expect(adviceOn(steps).at(-1).try.join(' ')).toBe(options);
});

test('time is that of all the attempts, and CPU use that of the last', () => {
  const step = stepOf('md', {
    seconds: 28,
    last: { earlierSeconds: 101, cpuSeconds: 28, asked: { timeLimit: 3600 } },
  });
  const cellOf = (name) =>
    columnsOf([step])
      .find(({ heading }) => heading === name)
      .of(step);
  expect([cellOf('seconds'), cellOf('cpu_efficiency')]).toEqual([129, 1]);
  expect(linesOn(step)).toContain('sim asked for 1h, and used at most 2m09s: try -t 5m');
});

test('a step of under a second has no CPU efficiency, and each empty cell has its reason', () => {
  const steps = [
    stepOf('short', { seconds: 0.01, last: { cpuSeconds: 0.03 } }),
    stepOf('long', { last: { cpuSeconds: 50, maxRssMiB: 9 } }),
    stepOf('mpi', { last: { launcher: 'openmpi5' } }),
    waiting('later'),
  ];
  const efficiency = columnsOf(steps).find(({ heading }) => heading === 'cpu_efficiency');
  expect(steps.map(efficiency.of)).toEqual([undefined, 0.5, undefined, undefined]);
  expect(gapsIn(steps).map(({ text }) => text)).toEqual([
    expect.stringMatching(
      /^CPU is empty for 1 step that ran for under 1s .* and for 1 step that left no figure/,
    ),
    expect.stringMatching(
      /^MEMORY is empty for 1 step that ended before Slurm took a sample .* for 1 step that mpirun/,
    ),
  ]);
  expect(gapsIn([steps[1], steps[3]])).toEqual([]);
});
