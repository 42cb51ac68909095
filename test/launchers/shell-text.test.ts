import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectShellCases } from './shell-cases.ts';

test.each([false, true])('shell text fails when it should, and only then (packed: %s)', (pack) =>
  expectShellCases(sh, { pack, overcommit: true }),
);

test('a line that is stopped still waits for its programs, with a reader too', async () => {
  const ran = await sh(
    `costep run -O --commands list >/dev/null & await has-lines 2 started; kill $!; wait $!; echo $?; wc -l <saved`,
    { list: 'saver 1 | cat\nsaver 2 2> >(cat)\n' },
  );
  expect(ran.out, ran.err).toBe('143\n2\n');
});

test("set -x shows only the user's commands", async () => {
  const ran = await sh('costep run -Q --commands list -o log; sort log', { list: 'set -x; true | :\n' });
  expect(ran.out).toBe('+ :\n+ true\n');
});
