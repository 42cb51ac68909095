import { expect, test } from 'vitest';
import { parseSize, parseTime, parseTimeLimit } from '../../src/base/units.ts';

test.each([
  ['90s', 90],
  ['0.5s', 0.5],
  ['1h30m', 5400],
  ['1:30', 90],
  ['1:30:00', 5400],
  ['2-01', 176_400],
])('%s is %d seconds', (text, seconds) => {
  expect(parseTime(text)).toBe(seconds);
});

test('only a time limit takes a bare number, as minutes', () => {
  expect(parseTimeLimit('5')).toBe(300);
  expect(() => parseTime('5')).toThrow('write 5s or 5m');
});

test.each([
  ['500', 500],
  ['8G', 8192],
  ['1.5GiB', 1536],
  ['1k', 1],
])('%s is %d MiB', (text, mebibytes) => {
  expect(parseSize(text)).toBe(mebibytes);
});
