import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ResultScanner, resultsInFile } from '../../src/process/results.ts';
import { scratch } from '../rig/local.ts';

const patternsOf = (source) => [{ name: 'x', pattern: new RegExp(source, 'm') }];

function scan(source, text, size = 65_536) {
  const scanner = new ResultScanner(patternsOf(source));
  const [stream, bytes] = [scanner.stream(), Buffer.from(text)];
  for (let at = 0; at < bytes.length; at += size) stream.write(bytes.subarray(at, at + size));
  stream.end();
  return scanner.results.x;
}

test.each([
  ['^E: (\\S+)', 'E: 1\nE: 2\nno E: 3\n', '2'],
  ['loss=\\d', 'loss=1 loss=2', 'loss=2'],
  ['^t=(\\d+)$', 't=1\r\nt=2\rt=3x\r\n', '2'],
  ['a\\s+(\\d)', 'a 1\na\n2\n', '1'],
  ['Δ=(\\S+)', 'Δ=π\n', 'π'],
  ['\\d*', '12 ab\n\n', '12'],
  ['absent', 'text\n', undefined],
])('%s in %j is %s', (source, text, value) => {
  expect([scan(source, text), scan(source, text, 1)]).toEqual([value, value]);
});

test('the result is that of the last line that matches, however the stream is cut', () => {
  const source = fc.constantFrom(
    '^ab',
    'a(b+)c',
    'ab?c',
    'a(?!\\s)',
    'a\\s*(b)',
    '(a|bc)\\.',
    'a\\.|cc',
    '\\bc{2}a$',
    '[ab]c(.)',
    '\\x61b',
  );
  const text = fc.array(fc.constantFrom(...'abc. é\n\r', `${'-'.repeat(700)}\n`), {
    maxLength: 80,
    size: 'max',
  });
  fc.assert(
    fc.property(source, text, fc.integer({ min: 1, max: 5000 }), (pattern, parts, size) => {
      const lines = parts.join('').split(/[\r\n]/);
      const last = lines.flatMap((line) => [...line.matchAll(new RegExp(pattern, 'g'))]).at(-1);
      expect(scan(pattern, parts.join(''), size)).toBe(last && (last[1] ?? last[0]));
    }),
  );
});

test('a match is found anywhere in a line of any length', () => {
  for (const before of [10, 65_530, 131_066, 500_000])
    expect(scan('v=(\\d+)', `${'.'.repeat(before)}v=123456789${'.'.repeat(200_000)}`, 4096)).toBe(
      '123456789',
    );
});

test('a rare match is found among many lines, and the later stream has the last word', () => {
  const filler = 'Force 1.0 Energy 2.0\n'.repeat(500_000);
  expect(scan('^Final: (\\d)', `${filler}Final: 1\n${filler}`, 8192)).toBe('1');
  const scanner = new ResultScanner(patternsOf('E(\\d)'));
  const [out, err] = [scanner.stream(), scanner.stream()];
  out.write(Buffer.from('E1\n'));
  err.write(Buffer.from('E2\n'));
  err.end();
  out.end();
  expect(scanner.results).toEqual({ x: '2' });
});

test('the lines of two streams do not run into each other', () => {
  const scanner = new ResultScanner(patternsOf('^E: (\\S+)'));
  const [out, err] = [scanner.stream(), scanner.stream()];
  out.write(Buffer.from('E: 1'));
  err.write(Buffer.from('warning\n'));
  out.write(Buffer.from('.5\n'));
  expect(scanner.results).toEqual({ x: '1.5' });
});

test('a file is read as a stream is, and a named pipe is not waited for', async () => {
  const { path } = scratch({ log: `E: 1\n${'filler\n'.repeat(400_000)}E: 2` });
  execFileSync('mkfifo', [join(path, 'pipe')]);
  const read = (name) => resultsInFile(join(path, name), patternsOf('^E: (\\S+)'));
  expect([await read('log'), await read('pipe')]).toEqual([{ x: '2' }, {}]);
  await expect(read('absent')).rejects.toThrow('ENOENT');
});
