import { describe, expect, test } from 'vitest';
import { isInstalled } from '../rig/images.ts';
import { sh } from '../rig/local.ts';
import { expectSession, SESSIONS } from './terminal-cases.ts';

describe.skipIf(!isInstalled('python3'))('a lone step without Slurm', () => {
  test.each(Object.keys(SESSIONS))('%s', (name) => expectSession(sh, SESSIONS[name]('costep run')));

  test('has the terminal itself', () =>
    expectSession(sh, `type costep run bash -c 'test -t 0 -a -t 1 -a -t 2'; echo code $?\nsee code 0`));
});

test("every one of many ranks gets costep's input, with no word from Node.js", async () => {
  const ran = await sh('echo text | costep run -O -n12 cat');
  expect([ran.out, ran.err]).toEqual(['text\n'.repeat(12), '']);
});
