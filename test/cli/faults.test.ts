import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode } from '../rig/ranks.ts';

test.each([
  ['-o /dev/full', '', '/dev/full'],
  ['', '>/dev/full', 'standard output'],
])('output that cannot be written leaves the step unfinished: %s%s', async (flag, redirection, name) => {
  const step = `${flag} sh -c 'echo >>ran.log; echo result'`;
  const ran = await sh(`for _ in 1 2; do costep run --resume ${step} ${redirection}; echo $?; done`);
  expect(ran.out).toBe('74\n74\n');
  expect(ran.err).toContain(`cannot write ${name}: no space left on device`);
  expect(ran.folder.read('ran.log')).toBe('\n\n');
});

test("a lone step's two streams keep their order in one file", async () => {
  const ran = await sh(`costep run bash -c 'for i in {1..200}; do echo $i >&$((i % 2 + 1)); done' >log 2>&1`);
  expect(ran.folder.lines('log').map(Number)).toEqual(Array.from({ length: 200 }, (_, i) => i + 1));
});

test('a child that leaves the session and keeps printing cannot hold up a stop', async () => {
  const ran = await sh(
    `costep run -t 1s --grace 1s bash -c 'setsid bash -c "while echo more; do sleep 0.05; done" & sleep 100' >/dev/null`,
  );
  expectCode(ran, 124);
  expect(ran.err).toContain('reached its time limit of 1s');
});

test('a low limit on open files means fewer steps at once, said once', async () => {
  const ran = await sh(`ulimit -n 64; costep run -O --each i=1..60 sh -c 'sleep 0.3; echo {i} >>ran.log'`);
  expectCode(ran);
  expect(ran.folder.lines('ran.log')).toHaveLength(60);
  expect(ran.err.match(/running fewer steps at once.*ulimit -n/g)).toHaveLength(1);
});

test('under nohup a run outlives a hangup, and without it the run stops', async () => {
  const step = `costep run --quiet bash -c 'touch up; await test -e go; echo finished'`;
  const hangUp = 'await test -e up; kill -HUP $!';
  const ran = await sh(`nohup ${step} & ${hangUp}; sleep 0.5; touch go; wait $!; echo $?; rm up go
    ${step} & ${hangUp}; wait $!; echo $?`);
  expect(ran.out).toBe('finished\n0\n129\n');
});

test('a bug in costep has its own exit code, and the steps are ended', async () => {
  const ran = await sh(
    `NODE_OPTIONS='--require ./bug.cjs' costep run -O tidy --and -O tidy &
     await has-lines 2 up.log; kill -WINCH $!; wait $!; echo $?; await has-lines 2 signals.log`,
    { 'bug.cjs': `process.on('SIGWINCH', () => undefined.field);` },
  );
  expectCode(ran);
  expect(ran.out).toBe('70\n');
  expect(ran.err).toContain('internal error; any running steps are being ended');
  expect(ran.folder.lines('signals.log')).toEqual(['TERM', 'TERM']);
});

test("a progress bar's newest state is shown under its step's name while the step runs", async () => {
  const bar = `for i in {1..50}; do printf '\\rbar %2d' $i >&2; done; await grep 'a. bar 50' said; printf '\\rbar 99\\n' >&2`;
  const ran = await sh('costep run -O -J a bash bar.sh --and -O true 2>said', { 'bar.sh': bar });
  expectCode(ran);
  expect(
    ran.folder
      .lines('said')
      .filter((line) => line.startsWith('[a]'))
      .slice(-2),
  ).toEqual(['[a] bar 50', '[a] bar 99']);
});

test('after Ctrl-Z and bg the spinner is quiet', async () => {
  const typed = `echo 'costep run -O await test -e go --and -O true'; await grep '1 running' screen
    printf '\\032'; await grep Stopped screen; echo 'bg; sleep 1; echo IN$((1+1)); sleep 1; echo OUT$((1+1)); touch go; wait; exit'
    await grep '2 succeeded' screen`;
  const ran = await sh(
    `{ ${typed}; } | TERM=xterm script -qfec 'stty cols 100 rows 30; bash --norc -i' /dev/null >screen`,
  );
  expect(/IN2(.*)OUT2/s.exec(ran.folder.read('screen'))[1].trim()).toBe('');
});

test('a variable that cannot reach the step unchanged is named', async () => {
  const ran = await sh(`PLACE=$'caf\\351' costep run true; MARK=$'\\357\\277\\275' costep run true`);
  expect(ran.err).toMatch(/^[^\n]*not UTF-8 in PLACE\.[^\n]*\n$/);
});
