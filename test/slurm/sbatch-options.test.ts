import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSbatchOptions, sbatchValue } from '../../src/slurm/sbatch-options.ts';

test.each([
  ['-N2', 'nodes', '2'],
  ['-N 2 --nodes=3', 'nodes', '3'],
  ['-vHN 2', 'nodes', '2'],
  ['--cpus-per-t 4', 'cpus-per-task', '4'],
  ['--nice -t 5', 'time', '5'],
  ['--plugin-flag --time 5', 'time', '5'],
  ['--exclusive=user', 'exclusive', 'user'],
  ['--no-req', 'no-requeue', ''],
  ['--comment=-N2 -J -5', 'nodes', undefined],
])('in %s, %s is %j', (line, name, value) => {
  expect(sbatchValue(readSbatchOptions(line.split(' ')), name)).toBe(value);
});

test('an option beats its variable', () => {
  const env = { SBATCH_TIMELIMIT: '10' };
  expect([[], ['-t5']].map((words) => sbatchValue(readSbatchOptions(words), 'time', env))).toEqual([
    '10',
    '5',
  ]);
});

test('every word is handed on, in its order', () => {
  const value = fc.string({ unit: 'binary' }).filter((text) => !text.startsWith('-'));
  const option = fc.oneof(
    fc.constantFrom(['--hold'], ['-vv'], ['-k'], ['--site-flag'], ['-sN1']),
    fc.tuple(fc.constantFrom('-J', '-Ht', '--comment', '--site-option'), value),
    value.map((text) => [`--mem=${text}`]),
  );
  fc.assert(
    fc.property(fc.array(option), (options) => {
      expect(readSbatchOptions(options.flat()).flatMap(({ words }) => words)).toEqual(options.flat());
    }),
  );
});
