import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseSaved } from '../../src/slurm/sacct/saved.ts';
import { exitCodeFor, judge } from '../../src/verify/verdict.ts';
import { fixture } from '../rig/fixtures.ts';
import { RELEASES } from '../rig/images.ts';

const verdictOf = (text, format?) => judge(parseSaved(text, 'saved.txt', format).map((job) => ({ job })));
const verdicts = (text, format?) => verdictOf(text, format).jobs.map(({ id, verdict }) => `${id} ${verdict}`);
const T = (second) => new Date(Date.UTC(2025, 0, 1, 10, 0, second)).toISOString().slice(0, 19);
/** Rows of ID, start and end, and then any further cells. */
const table = (rows, more = '') =>
  [
    `JobID|Start|End${more}`,
    ...rows.map(([id, start, end, ...rest]) =>
      [id, T(start), end === undefined ? 'Unknown' : T(end), ...rest].join('|'),
    ),
  ].join('\n');

const FORMS = RELEASES.flatMap((release) =>
  ['columns.txt', 'parsable2.txt', ...(release === '20.11' ? [] : ['json'])].map((form) => [release, form]),
);

test.each(FORMS)('reads Slurm %s %s', (release, form) => {
  const serial = verdictOf(fixture(`slurm-${release}/sacct-serial.${form}`));
  expect(serial.jobs).toMatchObject([{ verdict: 'serial', peakConcurrency: 1, commonSeconds: 0 }]);
  expect(serial.findings[0].message).toContain('all 8G of memory on each node');
  const [job] = verdictOf(fixture(`slurm-${release}/sacct-overlapped.${form}`)).jobs;
  expect(job).toMatchObject({ verdict: 'overlapped', steps: [{ ranks: 6 }, { ranks: 6 }] });
  expect(job.steps.filter(({ exitCode }) => exitCode === 0)).toHaveLength(1);
});

const PASTES = {
  CRLF: (text) => text.replaceAll('\n', '\r\n'),
  'a prompt around it': (text) =>
    `[me@login ~]$ sacct -j 1 \\\n  --format=JobID,Start,End\n${text}[me@login ~]$ `,
  'an indent': (text) => text.replace(/^/gm, '    '),
  'an indent that the first line lost': (text) => text.replace(/^/gm, '    ').trimStart(),
  'a mail quote': (text) => text.replace(/^/gm, '> '),
  'a code fence': (text) => `\`\`\`\n${text}\`\`\`\n`,
  'spaces collapsed': (text) => text.replace(/ +/g, ' '),
  'tabs for spaces': (text) => text.replace(/ +/g, '\t'),
  'line ends trimmed': (text) => text.replace(/ +$/gm, ''),
  'two pastes': (text) => text + text,
  'a coloured prompt': (text) => `\x1b[32m$\x1b[0m sacct\n${text}`,
};

test.each(Object.keys(PASTES))('a table with %s reads like a clean one', (kind) => {
  for (const form of ['columns', 'parsable2']) {
    const text = fixture(`slurm-24.11/sacct-serial.${form}.txt`);
    const read = (saved) =>
      verdictOf(saved).jobs.map(({ verdict, steps }) => [
        verdict,
        steps.map(({ id, start, end }) => [id, start, end]),
      ]);
    expect(read(PASTES[kind](text))).toEqual(read(text));
  }
});

test.each([
  [',', (cell) => (cell.includes(',') ? `"${cell}"` : cell)],
  [',', (cell) => `"${cell}"`],
  [';', (cell) => `"${cell}"`],
  ['|', (cell) => `"${cell}"`],
])('a table that a spreadsheet saved with %j and quotes reads like a clean one', (delimiter, quoted) => {
  const text = fixture('slurm-24.11/sacct-serial.parsable2.txt');
  const saved = text.replace(/.+/g, (line) => line.split('|').map(quoted).join(delimiter));
  expect(verdictOf(saved)).toEqual(verdictOf(text));
});

test('columns may come in any order, and a name may hold the delimiter', () => {
  const rows = [
    { JobID: '5.0', JobName: 'a|b', Start: T(0), End: T(9), State: 'CANCELLED by 7' },
    { JobID: '5.1', JobName: 'c', Start: T(3), End: T(12), State: 'COMPLETED' },
  ];
  fc.assert(
    fc.property(
      fc.shuffledSubarray(Object.keys(rows[0]), { minLength: 5 }),
      fc.constantFrom('', '|'),
      (names, last) => {
        const text = [names, ...rows.map((row) => names.map((name) => row[name]))]
          .map((cells) => cells.join('|') + last)
          .join('\n');
        expect(verdictOf(text).jobs).toMatchObject([
          {
            verdict: 'overlapped',
            commonSeconds: 6,
            steps: [{ name: 'a|b', state: 'CANCELLED' }, { name: 'c' }],
          },
        ]);
      },
    ),
  );
});

test.each([
  [
    'steps that touch',
    [
      ['1.0', 0, 5],
      ['1.1', 5, 9],
    ],
    ['1 serial'],
  ],
  [
    'two of three',
    [
      ['1.0', 0, 5],
      ['1.1', 4, 9],
      ['1.2', 8, 12],
    ],
    ['1 partial'],
  ],
  [
    'batch and extern',
    [
      ['1', 0, 9],
      ['1.batch', 0, 9],
      ['1.ex+', 0, 9],
      ['1.interactive', 0, 9],
      ['1.0', 1, 8],
    ],
    ['1 single'],
  ],
  [
    'running steps',
    [
      ['1.0', 0],
      ['1.1', 3],
    ],
    ['1 overlapped'],
  ],
  [
    'steps within one second',
    [
      ['1.0', 0, 0],
      ['1.1', 0, 0],
    ],
    ['1 unknown'],
  ],
  [
    'an instant step before two long ones',
    [
      ['1.0', 0, 0],
      ['1.1', 0, 9],
      ['1.2', 9, 19],
    ],
    ['1 serial'],
  ],
  [
    'an array',
    [
      ['7_1.0', 0, 5],
      ['7_2.0', 0, 5],
      ['7_2.1', 5, 9],
    ],
    ['7_1 single', '7_2 serial'],
  ],
  [
    'a heterogeneous job',
    [
      ['7+0', 0, 9],
      ['7+0.0', 0, 4],
      ['7+0.1', 4, 9],
      ['7+1', 0, 9],
      ['7+1.0', 0, 4],
      ['7+1.1', 4, 9],
    ],
    ['7 serial'],
  ],
  [
    'a heterogeneous step',
    [
      ['7.0+0', 0, 4],
      ['7.0+1', 0, 4],
    ],
    ['7 single'],
  ],
  [
    'a requeued job',
    [
      ['7', 0, 9],
      ['7.0', 0, 9],
      ['7', 20, 29],
      ['7.0', 20, 29],
      ['7.1', 21, 29],
    ],
    ['7 single', '7 overlapped'],
  ],
  [
    'IDs cut after the dot',
    [
      ['1234567890.1+', 0, 5],
      ['1234567890.1+', 1, 5],
    ],
    ['1234567890 overlapped'],
  ],
  [
    'IDs cut before the step',
    [
      ['1234567890', 0, 9],
      ['1234567890.+', 0, 9],
      ['1234567890.+', 1, 5],
    ],
    ['1234567890 unknown'],
  ],
  ['a job with no step', [['1', 0, 9]], ['1 unknown']],
])('%s', (_, rows, expected) => {
  expect(verdicts(table(rows))).toEqual(expected);
});

test("mpirun's steps, which sacct dates from the job's start, are not called overlapped", () => {
  expect(
    verdicts(
      table(
        [
          ['1', 0, 9, 'job'],
          ['1.0', 0, 4, 'prted'],
          ['1.1', 0, 9, 'prted'],
        ],
        '|JobName',
      ),
    ),
  ).toEqual(['1 unknown']);
});

test('Elapsed stands in for End, and --format for the header', () => {
  expect(verdicts(`1.0|${T(0)}|00:00:09\n1.1|${T(2)}|00:00:09`, 'JobID%20,start,Elapsed')).toEqual([
    '1 overlapped',
  ]);
});

test('columns that cannot settle it give "cannot tell", with the command that would', () => {
  const verdict = verdictOf('JobID|State\n9.0|COMPLETED\n9.1|COMPLETED');
  expect(verdict.jobs[0]).toMatchObject({
    verdict: 'unknown',
    command: expect.stringMatching(/^sacct -j 9 .*Start,End/),
  });
  expect([exitCodeFor(verdict), exitCodeFor(verdictOf('JobID|State'))]).toEqual([2, 2]);
});

test.each([
  ['cpu=8,mem=4G,node=1', 'all 8 CPUs. Cure: give each srun --exact'],
  ['cpu=2,gres/gpu=4,mem=1G,node=1', 'all 4 GPUs. Cure: give each srun its own GPUs'],
  ['cpu=2,gres/gpu=3,mem=1G,node=1', 'held 3 GPUs and the next needed 3 GPUs, but the job had 4 GPUs'],
  ['cpu=2,mem=1G,node=1', 'Check that the script starts each srun with &'],
])('a serial job whose steps held %s is explained', (tres, cause) => {
  const text = table(
    [
      ['1', 0, 20, 'billing=8,cpu=8,gres/gpu=4,mem=16G,node=1'],
      ['1.0', 0, 5, tres],
      ['1.1', 5, 10, tres],
    ],
    '|AllocTRES',
  );
  expect(verdictOf(text).findings[0].message).toContain(cause);
});

test('idle time is what no step held', () => {
  const text = table(
    [
      ['1', 0, 20, 'cpu=8,gres/gpu=4'],
      ['1.0', 0, 10, 'cpu=8,gres/gpu=1'],
      ['1.1', 5, 10, 'cpu=8,gres/gpu=2'],
    ],
    '|AllocTRES',
  );
  expect(verdictOf(text).jobs[0].idle).toEqual({ cpu: 0.5, gpu: 0.75, isOfWholeJob: true });
});

test.each([
  ['', 'is empty'],
  ['Dear support,\nmy job is slow', 'is not sacct output'],
  ['{"name": "costep"}', 'not the list of "jobs"'],
  ['{"jobs": [{"job_id": 1', 'not whole JSON'],
  ['JobID|Start|End\n1.0|4 Sep 11:09|4 Sep 11:10', 'saved.txt:2: the time "4 Sep 11:09" has no year'],
  ['JobID|Start|End\n1.0|11:09:00|11:10:00', 'has no year'],
  ['1.0|4 Sep 11:09|4 Sep 11:10', 'SLURM_TIME_FORMAT'],
  [`1.0|${T(0)}|${T(1)}`, '--format JobID,Start,End'],
  [`JobID|Start|End\n1.0|${T(0)}`, 'saved.txt:2: the row of 1.0 does not fit'],
  ['Slurm accounting storage is disabled', "only sacct's complaint"],
])('%j gets no verdict', (text, message) => {
  expect(() => verdictOf(text)).toThrow(message);
});

test('the peak is that of the busiest second', () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(20), fc.integer({ min: 1, max: 9 })), { minLength: 1 }), (steps) => {
      const busy = Array.from(
        { length: 30 },
        (_, second) => steps.filter(([start, length]) => start <= second && second < start + length).length,
      );
      const [job] = verdictOf(
        table(steps.map(([start, length], i) => [`1.${i}`, start, start + length])),
      ).jobs;
      expect([job.peakConcurrency, job.commonSeconds]).toEqual([
        Math.max(...busy),
        busy.filter((n) => n === steps.length).length,
      ]);
    }),
  );
});

test('a job that has started runs, although sacct still calls it PENDING', () => {
  const rows = [
    ['1', 0, undefined, 'PENDING', 2],
    ['1.0', 0, undefined, 'RUNNING', 2],
  ];
  expect(verdictOf(table(rows, '|State|ElapsedRaw')).jobs[0].steps).toMatchObject([{ running: true }]);
});
