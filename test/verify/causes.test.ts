import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseSaved } from '../../src/slurm/sacct/saved.ts';
import { judge } from '../../src/verify/verdict.ts';
import { replay } from '../record/replay.ts';
import '../rig/seed.ts';

const T = 1.7e9;
const WHOLE = 'cpu=2,mem=16G,node=1';

function causeIn(submitLine?: string, name = 'app', shims = []) {
  const rows = [
    ['1', 'job', T, T + 20, 'billing=8,cpu=8,mem=16G,node=1', 'sbatch job.sh'],
    ['1.0', name, T, T + 5, WHOLE, submitLine],
    ['1.1', name, T + 5, T + 10, WHOLE, submitLine],
  ];
  const text = ['JobID|JobName|Start|End|AllocTRES|SubmitLine', ...rows.map((row) => row.join('|'))].join(
    '\n',
  );
  return judge(parseSaved(text, 'table').map((job) => ({ job, shims }))).findings[0].message;
}

test('memory is blamed only where the evidence shows that it was held', () => {
  expect(causeIn('srun -n2 --exact app')).toContain('Likely cause: step 0 held all 16G of memory');
  for (const line of ['srun -n2 --mem=0 app', 'srun --mem 0 bash -c a | b'])
    expect(causeIn(line)).toContain('None held so much');
  expect(causeIn(undefined, 'app~abc123-0')).toContain('None held so much');
  expect(causeIn()).toContain('Either step 0 ran with --mem=0 or it held all 16G of memory');
  expect(causeIn()).not.toContain('Likely cause');
});

test('a row is read whatever its name and SubmitLine hold, in any order of columns', () => {
  const word = fc.constantFrom('a', 'wc -l', '|', '||', ',', ';', 'x=1', '7');
  const others = ['State', 'Start', 'End', 'AllocTRES', 'NodeList', 'NTasks', 'JobName', 'SubmitLine'];
  const order = fc.shuffledSubarray(others, { minLength: others.length });
  const delimiter = fc.constantFrom('|', ',', ';');
  fc.assert(
    fc.property(
      order,
      fc.array(word, { maxLength: 6 }),
      delimiter,
      fc.boolean(),
      fc.boolean(),
      (rest, words, by, hasHeader, isEnded) => {
        const submitLine = `srun bash -c ${words.join(' ')} end`;
        const cells = {
          ...{ JobID: '1.0', State: 'FAILED', Start: T, End: T + 5, AllocTRES: WHOLE, NodeList: 'n[1,3]' },
          ...{ NTasks: 2, JobName: 'my app', SubmitLine: submitLine },
        };
        const columns = ['JobID', ...rest];
        const lines = [...(hasHeader ? [columns] : []), columns.map((column) => cells[column])];
        const text = lines.map((line) => line.join(by) + (isEnded ? by : '')).join('\n');
        expect(parseSaved(text, 'table', hasHeader ? undefined : columns.join(','))[0].steps).toMatchObject([
          {
            state: 'FAILED',
            start: T,
            end: T + 5,
            hosts: 'n[1,3]',
            ranks: 2,
            name: 'my app',
            submitLine,
            holding: { cpus: 2, nodes: 1 },
          },
        ]);
      },
    ),
  );
});

test('a bar in both the name and the SubmitLine, and a SubmitLine of two lines', () => {
  const [{ steps }] = parseSaved(
    `JobID|JobName|SubmitLine|Start|End\n1.0|a|b|srun sh -c x | y|${T}|${T + 1}\n1.1|c|srun sh -c 1\n2|${T}|${T + 2}`,
    'table',
  );
  expect(steps.map(({ name, submitLine, end }) => [name, submitLine, end - T])).toEqual([
    ['a|b', 'srun sh -c x | y', 1],
    ['c', 'srun sh -c 1 2', 2],
  ]);
});

/** The findings on two steps that were due together: one ran at once for `seconds`, and the other began late. */
function findingsOn({ seconds, late, launchedAfter = 0 }) {
  const attempt = (step, launched, begun, ended) => {
    const claim = `abc123-${step}`;
    const shares = [{ host: 'n1', ranks: 1, cores: [step], memoryMiB: 0, gpus: [] }];
    return [
      { type: 'launched', step, claim, due: T, launcher: 'srun', hosts: 'n1', shares, at: T + launched },
      { type: 'begun', claim, at: T + begun },
      { type: 'ended', step, claim, outcome: { state: 'succeeded', code: 0 }, at: T + ended },
    ];
  };
  const lines = [
    { type: 'run', steps: [{ name: 'short' }, { name: 'slow' }], at: T },
    ...attempt(0, 0, 0.1, 0.1 + seconds),
    ...attempt(1, launchedAfter, late, late + 1),
  ];
  const [record] = replay(lines.map((line) => ({ ...line, run: 'abc123' })));
  return judge([{ job: { id: '1', steps: [] }, runs: [{ record }] }]).findings.map(({ code }) => code);
}

test('a step that is slow to start is not taken for one that had to wait', () => {
  expect(findingsOn({ seconds: 1, late: 1.6 })).toEqual([]);
  expect(findingsOn({ seconds: 1, late: 4 })).toEqual([]);
  expect(findingsOn({ seconds: 1, late: 8 })).toEqual(['late-start']);
  expect(findingsOn({ seconds: 1, late: 1.6, launchedAfter: 1.4 })).toEqual(['serialised']);
  expect(findingsOn({ seconds: 3, late: 3.3 })).toEqual(['serialised']);
});

test.each(['orted', 'prted', 'hydra_pmi_proxy', 'hydra_bst+'])(
  "where steps named %s took turns, the cure is the mpirun shim and none of srun's flags",
  (name) => {
    expect(causeIn(undefined, name)).toContain('costep shim --mpirun');
    expect(causeIn(undefined, name)).not.toMatch(/--mem|--exact/);
  },
);

test('a shim that is on is not offered', () => {
  expect(causeIn('srun app', 'app')).toContain('costep shim');
  expect(causeIn('srun app', 'app', ['srun'])).not.toContain('costep shim');
  expect(causeIn(undefined, 'orted', ['srun'])).toContain('costep shim --mpirun');
  expect(causeIn(undefined, 'orted', ['srun', 'mpirun'])).not.toContain('costep shim');
});
