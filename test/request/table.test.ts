import { join } from 'node:path';
import { stringify } from 'csv-stringify/sync';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readRequest } from '../../src/request/request.ts';
import { scratch, sh } from '../rig/local.ts';
import { requestOf } from '../rig/steps.ts';

const SOLVE = '-n {ranks} app {case} {dt}';
const folder = scratch();

function withTable(text, line = SOLVE) {
  folder.write('cases.csv', text);
  return requestOf(['--table', join(folder.path, 'cases.csv'), ...(line.split?.(' ') ?? line)]);
}

function withStepFile(text) {
  folder.write('steps.yaml', text);
  return readRequest([], { file: join(folder.path, 'steps.yaml') }, []);
}

const summary = ({ steps }) => steps.map(({ name, command, options }) => [name, options.ntasks, ...command]);
const names = ({ steps }) => steps.map(({ name }) => name);
const EXPECTED = [
  ['app-007-1,5-2', 2, 'app', '007', '1,5'],
  ['app-a b-1.10-4', 4, 'app', 'a b', '1.10'],
];

describe('a table gives the same steps', () => {
  test.each(
    Object.entries({
      clean: 'case,ranks,dt\n007,2,"1,5"\na b,4,1.10\n',
      'from Excel in Germany': '\uFEFFcase;ranks;dt;;\r\n007;2;1,5;;\r\n;;;;\r\na b;4;1.10;;\r\n;;;;\r\n',
      'with its columns moved': 'dt,ranks,case\n"1,5",2,007\n1.10,4,a b',
      'with a sep= line': 'sep=|\ncase|ranks|dt\n007|2|1,5\na b|4|1.10',
      'with tabs': 'case\tranks\tdt\tnote\r"007"\t2\t1,5\t\r\ra b\t4\t1.10\t5" pipe',
      'from pandas': ',case,ranks,dt\n0,007,2,"1,5"\n1,,,\n2,a b,4,1.10\n',
      'from R': '"","case","ranks","dt"\n"1","007",2,"1,5"\n"2","a b",4,1.10\n',
      'aligned by hand': '\ncase , ranks, dt\n007  , 2    , "1,5"\n  \na b  , 4    , 1.10\n',
      'with a note of two lines': 'case,note,ranks,dt\n007,"x;y\n""z""",2,"1,5"\na b,,4,1.10\n',
      'as a JSON list': '[\n{"case": "007", "ranks": 2,\n"dt": "1,5"}, {"dt":1.10,"ranks":4,"case":"a b"}]',
      'as JSON Lines':
        '{"case": "007", "ranks": 2, "dt": "1,5"}\n\n{"dt":1.10,"ranks":4,"case":"a\\u0020b","more":[1,{"a":null}]}\n',
    }),
  )('%s', async (_, text) => {
    const request = await withTable(text);
    expect(summary(request)).toEqual(EXPECTED);
  });

  test('as a list of maps in a step file', async () => {
    const request = await withStepFile(`steps:
      - each: [{ case: 007, ranks: 2, dt: "1,5" }, { dt: 1.10, case: a b, ranks: 4, note: }]
        ntasks: {ranks}
        command: [app, {case}, {dt}]`);
    expect(summary(request)).toEqual(EXPECTED);
  });
});

test('any cells come back as they were written, whatever the delimiter', async () => {
  const cell = fc.oneof(
    fc.string().filter((text) => !/^("|'')$/.test(text)),
    fc.constantFrom('1,5', 'a;b', 'a\tb', 'x\ny', '5"', ' 007 ', '{a}', 'é'),
  );
  const rows = fc.array(fc.tuple(cell, cell), { minLength: 1, maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(rows, fc.constantFrom(',', ';', '\t'), async (cells, delimiter) => {
      const records = [['id', 'a', 'b'], ...cells.map((row, id) => [id, ...row])];
      const text = stringify(records, { delimiter, quoted_match: /^\s|\s$/ });
      const { steps } = await withTable(text, 'app {id} {a?} {b?}');
      expect(steps.map(({ command }) => command.slice(2))).toEqual(cells);
    }),
  );
});

test('a count that pandas wrote as 2.0 is a count', async () => {
  const { steps } = await withTable('n,k\n2.0,a\n,b', '-n1 -n {n} app {k} {n?}');
  expect(steps.map(({ options, command }) => [options.ntasks, command[2]])).toEqual([
    [2, '2.0'],
    [1, ''],
  ]);
});

test('a misspelt column in an option is one problem', async () => {
  await expect(withTable('case,Ranks,dt\na,1,2\nb,1,2')).rejects.toThrow(/^-n: \{ranks} has no value[^\n]*$/);
});

test('in a table of one column, commas are text', async () => {
  const { steps } = await withTable('dt\n1,5\n2;3\n"4,5"\n', 'app {dt}');
  expect(steps.map(({ command }) => command[1])).toEqual(['1,5', '2;3', '4,5']);
});

test.each([
  [
    'Cases, May\n\ncase;ranks;dt\na;1;2',
    'cases.csv:1: "Cases, May" is a title above the header, which is on line 3',
  ],
  ['Cases,,\ncase,ranks,dt\na,1,2', 'cases.csv:1: "Cases" is a title'],
  ['case,ranks,dt,ranks\na,1,2,3', 'cases.csv:1: the column "ranks" is repeated'],
  ['case,ranks,dt\n"a\nb",1,2\n\nc,1', 'cases.csv:5: the row is short: it has 2 cells, and the header has 3'],
  ['case,ranks,dt\na,1,1,5', 'cases.csv:2: the row has 4 cells, and the header has 3'],
  ['case,ranks,dt,\na,1,1,5', 'cases.csv:2: "5" is in column 4, which has no name'],
  ['case,ranks,dt\na,1,2\nb,,2', 'cases.csv:3: the cell "ranks" is empty, and -n needs it'],
  ['case,ranks,dt\na,4.5,2', 'cases.csv:2: -n: "4.5" is not a whole number'],
  ['case,ranks,dt\na,1,2\ncase,ranks,dt\n', 'cases.csv:3: the header is repeated'],
  ['case,ranks,dt\na,1,2\n"b,1,2\nc,1,2', 'cases.csv:3: a quote on this line is not closed'],
  ['case,ranks,dt\na,1,2\nb\0,1,2', 'cases.csv:3: the command holds a NUL'],
  ['case ranks dt\na 1 2', 'There is only {case ranks dt}. The first line of'],
  ['a,1,2\nb,1,2', 'must name the columns'],
  ['Case,ranks,dt\na,1,2', 'Did you mean {Case}?'],
  ['case,ranks,dt\n', 'has no rows'],
  ['', 'has no rows'],
  ['{"case":1,"ranks":1,"dt":1}\n{"case":1,', 'cases.csv:2: "{\\"case\\":1," is not a JSON object'],
  ['{"case":1,"ranks":1,"dt":1}\n{"case":2,"ranks":1}', 'cases.csv:2: the cell "dt" is empty'],
  ['[{"case":1,"ranks":1,"dt":1},2]', 'cases.csv: item 2: "2" is not a JSON object'],
  [`case,ranks,dt\n${'a,1,2\n'.repeat(100_001)}`, 'more rows than the limit of 100,000 steps'],
])('fault %# is named', async (text, message) => {
  await expect(withTable(text)).rejects.toThrow(message);
});

test('a row is named by -J, a name column or the values that it uses', async () => {
  const table = 'name,model,lr,note\nfirst,a,1,x\nsecond,a,2,y\nthird,b,1,z';
  const namesWith = async (flags) => names(await withTable(table, `${flags} app {model} {lr}`));
  expect(await namesWith('-n1')).toEqual(['first', 'second', 'third']);
  expect(await namesWith('-J try')).toEqual(['try-first', 'try-second', 'try-third']);
  expect(await namesWith('-J m{model}')).toEqual(['ma-1', 'ma-2', 'mb']);
  expect(await namesWith('--each s=1,2')).toContain('second-2');
  expect(names(await withTable('x,y\n1,a\n1,a\n2,b', 'app {x}'))).toEqual(['app-1-1', 'app-1-2', 'app-2']);
});

test('only the columns that a step uses reach it, and all are reported', async () => {
  const [step] = (await withTable('T (K),b,note\n300,1,hot', ['sh', '-c', 'echo {T (K)} $COSTEP_EACH_b']))
    .steps;
  expect(step.command[2]).toBe('echo 300 $COSTEP_EACH_b');
  expect(step.options.env).toEqual([
    ['COSTEP_EACH_T__K_', '300'],
    ['COSTEP_EACH_b', '1'],
  ]);
  expect(step.values).toEqual({ 'T (K)': '300', b: '1', note: 'hot' });
});

test('a step that names no column gets them all as variables', async () => {
  const { steps } = await withTable('a,b\n1,2', './script');
  expect(steps[0].options.env).toHaveLength(2);
});

test('a cell is never run as shell', async () => {
  const ran = await sh(`costep run -Q --table t.csv -o out bash -c 'printf %s {x}'; cat out`, {
    't.csv': 'x,y\n"$(touch ran); `touch ran` ""*""",1',
  });
  expect([ran.out, ran.folder.has('ran')]).toEqual(['$(touch ran); `touch ran` "*"', false]);
});

test.each(['', '-J {x}'])(
  'new and moved rows and columns do not run the old rows again: %s',
  async (flags) => {
    const run = (table) =>
      `costep run --resume ${flags} --table ${table} sh -c 'echo {x}{y} >>ran'; echo - >>ran`;
    const ran = await sh(`${run('old.csv')}; ${run('new.csv')}`, {
      'old.csv': 'x,y,note\na,1,\nb,2,',
      'new.csv': 'note;y;x\nnew;3;a\nedited;2;b\n;1;a',
    });
    expect(ran.folder.lines('ran').slice(2)).toEqual(['-', 'a3', '-']);
  },
);
