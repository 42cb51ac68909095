import fc from 'fast-check';
import { expect, test } from 'vitest';
import { screenOf } from '../../src/report/layout.ts';
import { reportOf } from '../../src/report/results/report.ts';
import { resultsText } from '../../src/report/results/text.ts';
import { stepOf } from './steps.ts';

const withValues = (rows) => rows.map((values, i) => stepOf(`s${i}`, { values }));
const sorted = (cells, sort) =>
  reportOf({ results: withValues(cells.map((x) => ({ x }))) }, { sort }).rows.map(({ values }) => values.x);
const textOf = (report, width = 0) =>
  [...resultsText(report, '/', { ...screenOf({}), width }, width > 0)].join('');

test('numbers sort as numbers, then comes text, and empty cells are last in both directions', () => {
  const cells = ['', 'run10', '10', 'nan', '-inf', '9', '1e-3', 'run9', '-2.5', '1.5D+02', ' 7 '];
  expect(sorted(cells, 'x')).toEqual([
    '-inf',
    '-2.5',
    '1e-3',
    ' 7 ',
    '9',
    '10',
    '1.5D+02',
    'nan',
    'run9',
    'run10',
    '',
  ]);
  expect(sorted(cells, '-x')).toEqual([
    '1.5D+02',
    '10',
    '9',
    ' 7 ',
    '1e-3',
    '-2.5',
    '-inf',
    'run10',
    'run9',
    'nan',
    '',
  ]);
});

test('any numbers sort as they do in JavaScript', () => {
  fc.assert(
    fc.property(fc.array(fc.double({ noNaN: true }), { minLength: 1 }), (numbers) => {
      const expected = numbers.toSorted((a, b) => a - b || 0).map(String);
      expect(sorted(numbers.map(String), 'x')).toEqual(expected);
    }),
  );
});

test('a second column breaks ties, and rows that are equal keep their order', () => {
  const results = withValues(['a2', 'b1', 'a1', 'b1', 'b2'].map(([x, y]) => ({ x, y })));
  const names = (sort) => reportOf({ results }, { sort }).rows.map(({ name }) => name);
  expect(names('-x,y')).toEqual(['s1', 's3', 's4', 's2', 's0']);
});

test("columns go by the CSV's names or the table's, and a name may hold a comma", () => {
  const results = withValues([{ 'size, mm': '1', size: '2', time: '3' }]);
  const { columns } = reportOf({ results }, { columns: 'STEP, size, mm,time,TIME,size,Exit,name' });
  expect(columns.map(({ heading }) => heading)).toEqual([
    'name',
    'size, mm',
    'time',
    'seconds',
    'size',
    'exit_code',
  ]);
});

test("a result that is named like another step's value gets a column beside it", () => {
  const results = [
    stepOf('a', { values: { k: '1' } }),
    stepOf('b', { resultPatterns: { k: '.' }, last: { results: { k: '2' } } }),
  ];
  const { columns } = reportOf({ results }, { columns: 'k,result.k' });
  expect(columns.map(({ of }) => results.map(of))).toEqual([
    ['1', undefined],
    [undefined, '2'],
  ]);
});

test('a narrow terminal keeps the results, and the column that the rows are sorted by', () => {
  const results = [
    stepOf('a', {
      values: { x: '1', y: '2' },
      resultPatterns: { loss: '.' },
      last: { results: { loss: '3' } },
    }),
  ];
  expect(textOf(reportOf({ results }, { sort: 'y' }), 30)).toMatch(/^STEP +y +loss +STATE +EXIT +TIME\n/);
});

test('with several jobs, the report says which ran what', () => {
  const results = [
    stepOf('sim-1', { last: { job: '10' } }),
    stepOf('sim-2', { last: { job: '10' } }),
    stepOf('sim-3', { last: { job: '9' }, state: 'failed' }),
    stepOf('sum', { written: 'sum', last: { job: '10' } }),
  ];
  const report = reportOf({ results });
  expect(report.jobs).toMatchObject([
    { job: '9', succeeded: 0, failed: 1, steps: { sim: 1 } },
    { job: '10', succeeded: 3, failed: 0, steps: { sim: 2, sum: 1 } },
  ]);
  expect(textOf(report)).toMatch(/^10 +3 .* 2 of sim and sum$/m);
  expect(textOf(reportOf({ results: results.slice(0, 1) }))).not.toContain('FIRST START');
});
