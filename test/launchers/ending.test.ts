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

const endsOf = (ran) =>
  ran.folder
    .lines('record/journal.jsonl')
    .map((line) => JSON.parse(line))
    .filter(({ type }) => type === 'ended');

test("a line's program that saves its work on costep's own stop is known to have exited 0", async () => {
  const ran = await sh(
    'costep run --run-dir record -n2 -O --commands list & await has-lines 2 started; kill $!; wait $!',
    { list: 'saver $COSTEP_RANK; touch end\n' },
  );
  expectCode(ran, 143);
  expect(ran.folder.lines('saved').sort()).toEqual(['0', '1']);
  expect(ran.folder.has('end')).toBe(false);
  expect(endsOf(ran)[0].outcome).toMatchObject({ state: 'stopped', cause: { exitCode: 0 } });
});

test('a step whose processes had to be killed is named, and one whose helper ends by itself is not', async () => {
  const ran = await sh(
    `costep run -O -J careless sh -c 'sleep 600 &' --and -O -J tidy bash -c 'echo text > >(cat >log)'`,
  );
  expectCode(ran);
  expect(ran.err).toMatch(/careless.*killed/);
  expect(ran.err).not.toMatch(/tidy.*killed/);
  expect(ran.folder.read('log')).toBe('text\n');
});

test("the user's functions and variables reach the step, and not costep's own bash", async () => {
  const names = 'wait echo kill read printf exec exit export local mapfile trap set shift mkdir unset';
  const ran = await sh(
    `shopt -s extglob; export BASHOPTS TMOUT=1 list=mine host=mine; printenv BASHOPTS >before
     for f in ${names}; do functions+=("BASH_FUNC_$f%%=() { : >>called-$f; }"); done
     env "\${functions[@]}" costep run -n2 -O -o 'out/%t' env
     env "\${functions[@]}" costep run --commands list; echo $?`,
    { list: '(sleep 0.2; command exit 3) &\n' },
  );
  expect(ran.out).toBe('3\n');
  const seen = ran.folder.read('out/1');
  for (const name of names.split(' ')) {
    expect(seen).toContain(`BASH_FUNC_${name}%%=() {`);
    expect(ran.folder.has(`called-${name}`), name).toBe(false);
  }
  expect(ran.folder.lines('out/1')).toEqual(
    expect.arrayContaining([
      'COSTEP_RANK=1',
      'list=mine',
      'host=mine',
      `BASHOPTS=${ran.folder.lines('before')}`,
    ]),
  );
});

test('an error is quoted though many lines come after it', async () => {
  const ran = await sh(
    `costep run -O -J md sh -c 'echo "ERROR: Lost atoms"; echo "Last command: run 1000"; seq 9 >&2; exit 1' --and -O true`,
  );
  expect(ran.err).toMatch(/> ERROR: Lost atoms\n( +> \d\n){4}/);
});
