import { describe, expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

/** Runs one line of a list, and gives costep's exit code. */
const runLine = (line, flags = '') => sh(`costep run ${flags} --commands list`, { list: `${line}\n` });

describe('a line of shell', () => {
  test.each([
    ['sleep 0.1; kill -TERM $$; touch end', '', 143],
    ['sleep 0.1; kill -HUP $$; touch end', '', 129],
    ["sh -c 'kill -TERM $PPID'; touch end", '', 143],
    ['exec 2>/dev/null; kill -USR1 $$; touch end', '--stop-on USR1', 138],
    ['((COSTEP_RANK)) && kill $$; sleep 60; touch end', '-n2 -O', 143],
  ])('that a signal cuts short has failed: %s', async (line, flags, code) => {
    const ran = await runLine(line, flags);
    expectCode(ran, code);
    expect(ran.folder.has('end')).toBe(false);
  });

  test.each([
    ['(sleep 0.5; touch result) &', 0],
    ['(sleep 0.5; touch result) & true &  # both', 0],
    ['(sleep 0.5; touch result; exit 3) &', 3],
  ])('that ends in & is waited for: %s', async (line, code) => {
    const ran = await runLine(line);
    expectCode(ran, code);
    expect(ran.folder.has('result')).toBe(true);
  });

  test.each([
    'sleep 600 & false # &',
    'sleep 600 & false \\&',
    'sleep 600 & false "& #"',
    'sleep 600 & false',
  ])('whose last & is not its last word is not: %s', async (line) => {
    expectCode(await runLine(line), 1);
  });
});
