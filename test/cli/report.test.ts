import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { columnsOf } from '../../src/report/results/columns.ts';
import { resultsCsv, resultsJson } from '../../src/report/results/data.ts';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

const STEPS = `defaults: { output: logs/%x.out }
steps:
  - name: sim-{lr}
    each: { lr: ["0.1", "9"] }
    command: 'echo begun; [ {lr} != 9 ] || { echo "ValueError: loss is nan" >&2; exit 3; }'
  - { name: sum, after: sim-9, command: "true" }
  - { name: save, unfinished-code: 85, command: exit 85 }
  - { name: last, after: save, command: "true" }
`;
const statesIn = (json) =>
  JSON.parse(json).steps.map(({ name, state, attempts }) => `${name} ${state} ${attempts}`);

test.each(['', '--pack'])('one row a step joins all its runs, in every form %s', async (flag) => {
  const { out, folder } = await sh(
    `for i in 1 2; do costep run -f steps.yaml --resume ${flag}; done
     costep report --json >json; costep report --csv >csv; costep report --failed --json >failed; costep report`,
    { 'steps.yaml': STEPS },
  );
  expect(statesIn(folder.read('json'))).toEqual([
    'sim-0.1 succeeded 1',
    'sim-9 failed 2',
    'sum skipped 0',
    'save stopped 2',
    'last not-started 0',
  ]);
  const { steps } = folder.json('json');
  expect(steps[0]).toMatchObject({
    lr: '0.1',
    exit_code: 0,
    ranks: 1,
    seconds: expect.any(Number),
    error: null,
  });
  expect(steps[1]).toMatchObject({
    exit_code: 3,
    end: expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$/),
    output: `${folder.path}/logs/sim-9.out`,
    error: 'ValueError: loss is nan',
  });
  expect(folder.lines('csv')[0]).toBe(
    'name,lr,state,exit_code,attempts,job,step_id,nodes,ranks,start,end,seconds,cpu_efficiency,max_rss_mib,output,error,reason,doubtful,gpu_utilization,max_gpu_mib',
  );
  expect(parse(folder.read('csv'), { from: 2 })).toEqual(
    steps.map((row) => Object.values(row).map((cell) => String(cell ?? ''))),
  );
  expect(folder.json('failed').steps).toEqual(steps.slice(1));
  expect(out).toMatch(
    /^sim-9 +9 +failed +3 +2 .* logs\/sim-9.out +it exited with code 3: ValueError: loss is nan$/m,
  );
  expect(out).toMatch(/\n5 steps: 1 succeeded, 1 failed, 1 stopped, 1 skipped and 1 not started.\n$/);
});

test('a run that goes on has running and waiting steps, and a killed one has neither', async () => {
  const { folder } = await sh(
    `touch go-a; costep run --max-parallel 1 --each x=a,b,c -J {x} saver {x} &
     await bash -c 'costep report --csv | grep ^b,b,running'; costep report --json >live; kill -9 $!; wait; costep report --json >killed`,
  );
  expect(statesIn(folder.read('live'))).toEqual(['a succeeded 1', 'b running 1', 'c waiting 0']);
  expect(statesIn(folder.read('killed'))).toEqual(['a succeeded 1', 'b stopped 1', 'c not-started 0']);
  expect(folder.json('killed').steps[1]).toMatchObject({ exit_code: null, end: null });
});

test('a step that the newest run did not reach keeps its state, unless what it comes after has run again', async () => {
  const ran = await sh(
    `run() { costep run --max-parallel 1 --fail-fast -f steps.yaml; }
     run; touch spoilt; run; costep report --json`,
    {
      'steps.yaml': `steps:
        - { name: a, estimate: 9m, command: test ! -e spoilt }
        - { name: next, estimate: 5m, after: a, command: "true" }
        - { name: b, estimate: 2m, command: "true" }
        - { name: c, estimate: 1m, command: "false" }`,
    },
  );
  expect(statesIn(ran.out)).toEqual([
    'a failed 2',
    expect.stringMatching(/^next (skipped|not-started) 1$/),
    'b succeeded 1',
    'c failed 1',
  ]);
});

test('DIR may be the working folder, a job, a run or a --run-dir, and --all adds other runs', async () => {
  const ran = await sh(
    `mkdir work; cd work; costep run -J old true; for i in 1 2; do costep run --resume -J new true; done
     costep run --run-dir ../kept -J apart true; cd ..
     for dir in work work/.costep/local work/.costep/local/* kept 'work --all'; do costep report $dir --csv | tail -n +2 | cut -d, -f1,4 | xargs; done
     costep report work | tail -1`,
  );
  expect(ran.out.split('\n')).toEqual([
    ...['new,1', 'new,1', 'old,1', 'new,1', 'new,1', 'apart,1', 'old,1 new,1'],
    '1 step: 1 succeeded. Other runs had other steps; --all shows those too.',
    '',
  ]);
});

test.each([
  ['costep report', 125, 'no run is recorded under'],
  ['costep report nowhere', 125, 'nowhere is not a folder'],
  ['costep report --csv --json', 125, '--csv and --json exclude each other'],
  ['costep run true; costep report --csv >/dev/full', 74, 'cannot write standard output'],
  ['costep run -J a -o out echo hi; costep logs a >/dev/full', 74, 'cannot write standard output'],
])('%s fails with its reason', async (command, code, message) => {
  const ran = await sh(command);
  expectCode(ran, code);
  expect(ran.err).toContain(message);
});

function formsOf(...values) {
  const results = values.map((one) => ({ name: 's', values: one, state: 'waiting', attempts: 0 }));
  const columns = columnsOf(results);
  return {
    csv: parse([...resultsCsv(results, columns)].join(''), { columns: true }),
    json: JSON.parse([...resultsJson(results, columns)].join('')).steps,
  };
}

test('no value is taken for a formula, and a number stays one', () => {
  const values = ['=1+1', 'a,"b', '-x', '+cmd', '@sum', '-1+1', '-3', '+0.5', '-1e-3'];
  expect(formsOf(...values.map((x) => ({ x }))).csv.map(({ x }) => x)).toEqual([
    ...["'=1+1", 'a,"b', "'-x", "'+cmd", "'@sum", "'-1+1"],
    ...['-3', '+0.5', '-1e-3'],
  ]);
});

test('any text comes back exactly from the JSON, and from the CSV but for its apostrophe', () => {
  const text = fc.string({ unit: fc.constantFrom(...'a1,"\'\n\r\t =-é') });
  fc.assert(
    fc.property(text, (x) => {
      const { csv, json } = formsOf({ x });
      expect(json[0].x).toBe(x);
      expect(/^\s*[=-]/.test(x) ? [x, `'${x}`] : [x]).toContain(csv[0].x);
    }),
  );
});

test("a swept name that is one of the report's own gets a column beside it", () => {
  const [row] = formsOf({ state: 'Ohio', name: 'n', 'each.name': 'm' }).json;
  expect(row).toMatchObject({
    state: 'waiting',
    'each.state': 'Ohio',
    name: 's',
    'each.each.name': 'n',
    'each.name': 'm',
  });
});
