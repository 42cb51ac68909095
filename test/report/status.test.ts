import { Chalk } from 'chalk';
import { expect, test } from 'vitest';
import { statusLines } from '../../src/report/status/job.ts';
import { timeLeft } from '../../src/report/status/progress.ts';

const NOW = 10_000;
const SCREEN = { width: 100, paint: new Chalk({ level: 0 }) };
const STATES = {
  done: (seconds) => ({
    state: 'succeeded',
    outcome: { state: 'succeeded' },
    last: { start: 0, end: seconds },
  }),
  running: (seconds) => ({ state: 'running', last: { start: NOW - seconds } }),
  failed: () => ({
    state: 'failed',
    outcome: { state: 'failed', detail: 'exited with code 1' },
    last: { lastLines: [`\u001b[2J${'long '.repeat(99)}`] },
  }),
  left: () => ({ state: 'waiting' }),
};

function steps(written, n, stage, { seconds = 60, cpus = 1, job = '7_1' } = {}) {
  return Array.from({ length: n }, (_, i) => {
    const step = { name: `${written}-${i}`, written, ...STATES[stage](seconds) };
    return { ...step, last: step.last && { ...step.last, cpus, job } };
  });
}

function linesOf(results, more = {}) {
  const campaign = {
    folder: '/study',
    at: NOW,
    results,
    otherSteps: 0,
    runs: [],
    jobs: [],
    pending: [],
    ...more,
  };
  return statusLines({ campaign }, SCREEN, 23);
}

test('a campaign shows a bar for each written step, its jobs and the time left', () => {
  const results = [
    ...steps('trim', 40, 'done', { seconds: 30 }),
    ...steps('align', 10, 'done', { seconds: 600, cpus: 4 }),
    ...steps('align', 4, 'running', { seconds: 300, cpus: 4, job: '7_2' }),
    ...steps('align', 26, 'left'),
    ...steps('merge', 1, 'left'),
  ];
  const jobs = [{ label: '7_2', state: 'running', nodes: 'n9', secondsLeft: 1800 }];
  expect(linesOf(results, { jobs, pending: [{ label: '7_3', reason: 'Priority' }] })).toEqual([
    'Campaign in /study: 50 of 81 steps done, 4 running, 27 left.',
    'STEP                               DONE   RUNNING  LEFT  EACH',
    'trim   [########################]  40/40                 30s',
    'align  [######>>................]  10/40  4        26    10m',
    'merge  [........................]  0/1             1',
    'JOB  STATE    NODES  RUNNING  DONE  ENDS IN',
    '7_2  running  n9     4        0     30m',
    '1 job is pending (Priority): 7_3.',
    'About 1h10m left at this pace, not counting merge.',
  ]);
});

test('100,000 steps of 200 kinds in 500 jobs fit one screen, and a single failure shows', () => {
  const results = Array.from({ length: 200 }, (_, kind) => [
    ...steps(`kind${kind}`, kind === 150 ? 499 : 500, 'done'),
    ...steps(`kind${kind}`, kind === 150 ? 1 : 0, 'failed'),
  ]).flat();
  const jobs = Array.from({ length: 500 }, (_, i) => ({ label: `7_${i}`, state: 'running', nodes: 'n1' }));
  const lines = linesOf(results, { jobs });
  expect(lines).toHaveLength(23);
  expect(lines.filter((line) => line.length > 100 || /\p{Cc}/u.test(line))).toEqual([]);
  expect(lines.join('\n')).toMatch(
    /kind150 +\[#{23}x\].*\(\d+ others\) +\[#{24}\].*more jobs\n1 step failed:/s,
  );
});

test('a campaign that no job works on says so', () => {
  expect(linesOf(steps('sim', 2, 'left')).at(-1)).toMatch(/^Nothing is running or queued/);
  expect(linesOf(steps('sim', 2, 'left'), { fault: 'no answer' }).join()).not.toContain('Nothing is running');
});

test.each([
  [
    'the work over the CPUs in use',
    [
      [3, 'done'],
      [2, 'running', 30],
      [9, 'left'],
    ],
    300,
  ],
  [
    'no less than one whole step',
    [
      [3, 'done'],
      [8, 'running', 50],
      [1, 'left'],
    ],
    60,
  ],
  [
    'the rest of the last steps',
    [
      [3, 'done'],
      [2, 'running', 20],
    ],
    40,
  ],
  [
    'nothing from two steps',
    [
      [2, 'done'],
      [2, 'running', 30],
      [9, 'left'],
    ],
    undefined,
  ],
  [
    'nothing while none runs',
    [
      [3, 'done'],
      [9, 'left'],
    ],
    undefined,
  ],
  [
    'nothing when the others take far longer',
    [
      [3, 'done'],
      [2, 'running', 900],
      [9, 'left'],
    ],
    undefined,
  ],
])('the time left is %s', (_, parts, seconds) => {
  const results = parts.flatMap(([n, stage, time]) => steps('sim', n, stage, { seconds: time }));
  expect(timeLeft(results, NOW)?.seconds).toBe(seconds);
});

test('the time left counts the earlier attempts whose saved work a step continued', () => {
  const continued = (step) => ({ ...step, last: { ...step.last, earlierSeconds: 100 } });
  const results = [
    ...steps('a', 3, 'done', { seconds: 30 }),
    ...steps('a', 1, 'running', { seconds: 10 }),
  ].map(continued);
  expect(timeLeft([...results, ...steps('a', 2, 'left')], NOW).seconds).toBe(20 + 2 * 130);
});

test('there is no time left while a whole stage has no times', () => {
  const results = [...steps('a', 9, 'done'), ...steps('a', 2, 'running'), ...steps('b', 11, 'left')];
  expect(timeLeft(results, NOW)).toBeUndefined();
});
