import { expect, test } from 'vitest';
import { describePlanHeld } from '../../src/report/verdict.ts';
import { parseSaved } from '../../src/slurm/sacct/saved.ts';
import { judge } from '../../src/verify/verdict.ts';
import { replay } from '../record/replay.ts';

const T = 1.7e9;

interface Planned {
  due?: number;
  from: number;
  to: number;
  ranks?: number;
  reported?: number;
  launcher?: string;
}

/** The verdict on steps of one run on node A. `table` is sacct's, where it has one. */
function verdictOn(steps: Planned[], table?: string) {
  const lines = steps.flatMap(
    ({ due = 0, from, to, ranks = 1, reported = ranks, launcher = 'srun' }, step) => {
      const claim = `abcdef-${step}`;
      const shares = [{ host: 'A', ranks, cores: [step], memoryMiB: 0, gpus: [] }];
      const hosts = Array(ranks).fill('A').join();
      const witness = { host: 'A', start: T + from, cpus: '0-7', onlineCpus: '0-7' };
      const planned = {
        launcher,
        hold: 'exclusive',
        hosts,
        shares,
        cpusPerRank: 1,
        gpusPerRank: 0,
        witnessed: true,
      };
      return [
        { at: due, type: 'launched', step, claim, due: T + due, ...planned },
        { at: from, type: 'begun', claim },
        {
          at: from,
          type: 'witnessed',
          claim,
          ranks: Array.from({ length: reported }, (_, rank) => ({ rank, ...witness })),
        },
        { at: to, type: 'ended', step, claim, outcome: { state: 'succeeded', code: 0 } },
      ];
    },
  );
  const header = { at: 0, type: 'run', steps: steps.map((_, i) => ({ name: `s${i}` })) };
  const [record] = replay([header, ...lines].map((line) => ({ ...line, at: T + line.at, run: 'abcdef' })));
  const job = table ? parseSaved(table, 'table')[0] : { id: '1', steps: [] };
  return judge([{ job, runs: [{ record }] }]).jobs[0];
}

const inTurn = (seconds: number) => [
  { from: 0.1, to: 0.1 + seconds },
  { from: 0.2 + seconds, to: 0.2 + 2 * seconds },
];

test.each([1.6, 2, 3, 60])(
  'steps of %d s that were planned together and ran in turn break the plan',
  (seconds) => {
    expect(verdictOn(inTurn(seconds))).toMatchObject({
      planHeld: false,
      findings: [{ code: 'serialised', steps: ['s0', 's1'] }],
    });
  },
);

test('so do two that take turns beside a third', () => {
  expect(verdictOn([...inTurn(2), { from: 0.1, to: 5 }])).toMatchObject({
    verdict: 'partial',
    planHeld: false,
  });
});

test('steps too short to tell neither confirm nor break the plan', () => {
  const job = verdictOn(inTurn(0.05));
  expect(job).toMatchObject({ planHeld: null, planDoubt: 'too-short', findings: [] });
  expect(describePlanHeld(job)).toContain('too short to tell');
});

test.each([
  [
    'were planned to take turns',
    [
      { from: 0.1, to: 2 },
      { due: 2, from: 2.1, to: 4 },
    ],
  ],
  [
    'were short and planned to take turns',
    [
      { from: 0.1, to: 0.2 },
      { due: 0.2, from: 0.3, to: 0.4 },
    ],
  ],
  ['were short, and some overlapped', [...inTurn(0.05), { from: 0.12, to: 0.2 }]],
])('the plan holds for steps that %s', (_, steps) => {
  expect(verdictOn(steps)).toMatchObject({ planHeld: true, findings: [] });
});

test('a missing report never breaks the plan: sacct decides, or nothing does', () => {
  const step = { from: 0, to: 5, ranks: 3, reported: 1 };
  const table = (ranks: number) => `JobID|JobName|Start|End|NTasks\n1.0|s0~abcdef-0|${T}|${T + 5}|${ranks}`;
  expect(verdictOn([step])).toMatchObject({ planHeld: null, planDoubt: 'no-evidence', findings: [] });
  expect(verdictOn([{ ...step, launcher: 'mpich' }], table(1))).toMatchObject({
    planHeld: null,
    findings: [],
  });
  expect(verdictOn([step], table(3))).toMatchObject({ planHeld: true, findings: [] });
  expect(verdictOn([step], table(2)).findings).toMatchObject([{ code: 'wrong-rank-count' }]);
  expect(verdictOn([{ ...step, reported: 4 }]).findings).toMatchObject([{ code: 'wrong-rank-count' }]);
});

const RESIZED = [
  'JobID|JobName|State|Start|End',
  `1|job|RESIZING|${T}|${T + 3}`,
  `1.0|s0~abcdef-0|RESIZING|${T}|${T + 3}`,
  `1|job|COMPLETED|${T + 3}|${T + 9}`,
  `1.1|s1~abcdef-1|COMPLETED|${T + 4}|${T + 8}`,
].join('\n');

test('a job that lost a node is one job, and the steps that sacct cut short keep their own times', () => {
  expect(parseSaved(`${RESIZED}\n${RESIZED}`, 'table')).toMatchObject([
    { row: { start: T, end: T + 9, state: 'COMPLETED' }, steps: [{ id: '1.0' }, { id: '1.1' }] },
  ]);
  expect(
    verdictOn(
      [
        { from: 0, to: 7 },
        { due: 4, from: 4, to: 8 },
      ],
      RESIZED,
    ),
  ).toMatchObject({
    verdict: 'overlapped',
    planHeld: true,
    steps: [{ state: 'COMPLETED', end: T + 7 }, { state: 'COMPLETED' }],
  });
  expect(judge([{ job: parseSaved(RESIZED, 'table')[0] }]).jobs[0].verdict).toBe('unknown');
});
