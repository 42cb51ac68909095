import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSbatchOptions, sbatchValues } from '../../src/slurm/sbatch-options.ts';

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
  expect(sbatchValues(readSbatchOptions(line.split(' ')), {})(name)).toBe(value);
});

test('an option beats its variable', () => {
  const env = { SBATCH_TIMELIMIT: '10' };
  expect([[], ['-t5']].map((words) => sbatchValues(readSbatchOptions(words), env)('time'))).toEqual([
    '10',
    '5',
  ]);
});

test('only the variables that sbatch has are believed', () => {
  const given = sbatchValues([], {
    SBATCH_NODES: '1',
    SBATCH_NTASKS: '1',
    SBATCH_MEM_PER_NODE: '1G',
    SLURM_CLUSTERS: 'b',
  });
  expect(['nodes', 'ntasks', 'mem', 'clusters'].map(given)).toEqual([undefined, undefined, '1G', 'b']);
});

test('letters in one word are taken apart', () => {
  expect(readSbatchOptions(['-WvN1', '-Ht', '5']).map(({ words }) => words.join(' '))).toEqual([
    '-W',
    '-v',
    '-N1',
    '-H',
    '-t 5',
  ]);
});

test('every word is handed on, in its order', () => {
  const value = fc.string({ unit: 'binary' }).filter((text) => !text.startsWith('-'));
  const option = fc.oneof(
    fc.constantFrom(['--hold'], ['-v'], ['-k'], ['--site-flag'], ['-N1']),
    fc.tuple(fc.constantFrom('-J', '-t', '--comment', '--site-option'), value),
    value.map((text) => [`--mem=${text}`]),
  );
  fc.assert(
    fc.property(fc.array(option), (options) => {
      expect(readSbatchOptions(options.flat()).flatMap(({ words }) => words)).toEqual(options.flat());
    }),
  );
});
