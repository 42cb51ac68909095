import { Chalk } from 'chalk';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { timeline } from '../../src/report/timeline.ts';

const span = (name, start, end, more = {}) => ({
  id: '1234567.0',
  name,
  start,
  end,
  running: false,
  state: 'COMPLETED',
  exitCode: 0,
  holding: {},
  ...more,
});
const screen = (width) => ({ width, paint: new Chalk({ level: 0 }) });

test('bars show waits, runs and failures', () => {
  const [, first, second] = timeline(
    [span('a', 100, 110), span('b', 110, 120, { waitSeconds: 10, exitCode: 3 })],
    screen(100),
    10,
  );
  expect(first).toMatch(/\|#+ +\|$/);
  expect(second).toMatch(/ 3 +\|\.+#+x\|$/);
});

test('the timeline fits any width, and stays short', () => {
  const spans = fc.array(
    fc.tuple(fc.string({ minLength: 1, maxLength: 80 }), fc.nat(1e5), fc.nat(1e5), fc.nat(1e3)),
    { minLength: 1, maxLength: 30 },
  );
  fc.assert(
    fc.property(spans, fc.integer({ min: 30, max: 200 }), (all, width) => {
      const lines = timeline(
        all.map(([name, start, length, waitSeconds]) => span(name, start, start + length, { waitSeconds })),
        screen(width),
        10,
      );
      expect(Math.max(...lines.map((line) => line.length))).toBeLessThanOrEqual(width);
      expect(lines.length).toBeLessThanOrEqual(12);
    }),
  );
});
