import { expect, test } from 'vitest';
import { blame } from '../../src/launchers/blame.ts';

const failed = (...codes) => codes.map(([rank, code]) => ({ rank, code, host: `n${rank}` }));

test.each([
  ['the rank that failed first', 143, failed([2, 3], [0, 143], [1, 143]), { code: 3, rank: 2, host: 'n2' }],
  ['a crash, by its signal', 143, failed([1, 139], [0, 143]), { code: 139, rank: 1, signal: 'SIGSEGV' }],
  ['a real failure before saved work', 85, failed([0, 85], [3, 2]), { code: 2, rank: 3 }],
  ['saved work when there is nothing else', 85, failed([0, 85]), { code: 85, rank: 0 }],
])('blames %s', (_, code, failures, cause) => {
  expect(blame({ ranks: 4, code, failures, unfinishedCode: 85 })).toMatchObject({ code: cause.code, cause });
});

test('never blames a rank that was killed in consequence', () => {
  const { code, cause } = blame({ ranks: 4, code: 3, failures: failed([0, 143]) });
  expect([code, cause]).toEqual([3, { kind: 'exited', code: 3 }]);
});

test.each([
  [1, [], true],
  [137, failed([1, 137]), true],
  [1, failed([1, 143]), true],
  [3, failed([1, 3]), false],
])('exit %i with %j makes the node a suspect: %s', (code, failures, suspectsNode) => {
  expect(blame({ ranks: 4, code, failures })).toMatchObject({ suspectsNode });
});
