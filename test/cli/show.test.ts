import { expect, test } from 'vitest';
import { hasConda, prefixOf } from '../rig/conda.ts';
import { isInstalled } from '../rig/images.ts';
import { sh } from '../rig/local.ts';

const WAIT = {
  'wait.c': `#include <stdlib.h>
    #include <unistd.h>
    void odd(void) { pause(); }
    void usual(void) { pause(); }
    int main(void) { if (atoi(getenv("COSTEP_RANK")) == 1) odd(); else usual(); }`,
};

for (const [tool, isThere, path, ranks] of [
  ['eu-stack', hasConda('tracers'), `${prefixOf('tracers')}/bin/eu-stack`, 40],
  ['gdb', isInstalled('gdb'), '/usr/bin/gdb', 2],
])
  test.skipIf(!isThere || !isInstalled('gcc') || process.getuid() !== 0)(
    `${tool} tells the odd rank from the rest`,
    async () => {
      const ran = await sh(
        `gcc -g -o wait wait.c; mkdir tools; ln -s ${path} tools
       costep run -O -n${ranks} ./wait &>said </dev/null & await bash -c 'costep show wait --json | grep "rank.:${ranks - 1},"' >/dev/null
       PATH=$PWD/tools:$PATH costep show wait --stacks; costep show wait --json >json; kill $!; wait`,
        WAIT,
      );
      expect(ran.out, ran.err).toMatch(
        /Rank 1 \(wait on \S+\):\n {2}\w*pause\n {2}odd \(wait.c:3\)\n {2}main \(wait.c:5\)\n/,
      );
      expect(ran.out).toMatch(/Ranks? 0(,2-39)? \(wait on \S+\):\n {2}\w*pause\n {2}usual /);
      expect(ran.out.split('\n').length).toBeLessThan(35);
      expect(ran.folder.json('json').ranks.map(({ state }) => state)).toEqual(Array(ranks).fill('sleeping'));
    },
  );

test('--stall-output stops a step that computes in silence, and spares one that writes to a file of its own', async () => {
  const ran = await sh(
    `costep run --each 'say=:,echo' -J '{say}' -O --stall-output 1s --on-stall kill -o 'out{say}.%t' \\
       bash -c 'until ((SECONDS > 3)); do {say} x; for ((i = 0; i < 20000; i++)); do :; done; done'`,
  );
  expect(ran.err).toMatch(/: has stalled: no output for 1/);
  expect(ran.err).toContain('1 succeeded and 1 stalled');
});

test("a running step's ranks have their own GPU use", async () => {
  const ran = await sh(
    `unset CUDA_VISIBLE_DEVICES; export FAKE_GPUS=$PWD PATH=$PROJECT/test/programs/gpus:$PATH
     costep run -O -n2 -J train --gpus-per-task=1 bash -c 'hold $((1000 * COSTEP_RANK)) busy sleep 99' &>said &
     await has-lines 2 held.log; await bash -c 'costep show train | grep "^1 "' >/dev/null; CUDA_VISIBLE_DEVICES= costep show train; kill $!; wait`,
    { gpus: '32768 32000\n32768 32000\n' },
  );
  expect(ran.out, ran.err).toMatch(/\n0 .* gpu0 100% 518M\n1 .* gpu1 100% 1518M\n/);
});

const STUDY = {
  sim: '#!/bin/bash\ncat "$1" >res.dat; mkdir again 2>&- && exit 3; echo E=7\n',
  'in.dat': 'a\n',
  's.yaml': `steps:
    - { name: sim, each: { k: [1, 2] }, chdir: 'w{k}', mkdir: true, retries: 1, output: log, writes: res.dat, command: '../sim ../in.dat {k}' }
    - { name: sum, after: sim, command: [cat, w1/res.dat] }`,
};

test('show tells what made a result, and what has changed since', async () => {
  const ran = await sh(
    `run() { LOADEDMODULES=gcc/12:mpi/4 costep run -f s.yaml "$@" &>>said; }
     run; costep show sim-1 | sed "s|$PWD|.|"; touch in.dat; costep show sim-1 --json >same
     echo b >in.dat; costep show sim-1 --json >changed; run --resume; costep show sum --json >sum; costep show 'sim*'`,
    STUDY,
  );
  expect(ran.out, ran.folder.read('said')).toMatch(
    /^sim-1: succeeded.\nIts result stands.*\n\nCommand +..\/sim ..\/in.dat 1\nValues +k=1\nFolder +.\/w1\nProgram +.\/sim\nModules +gcc\/12 mpi\/4\nInputs +.\/sim\n +.\/in.dat\nOutputs +log\n +res.dat\n/,
  );
  expect(ran.out).toMatch(/\n1 .*failed: .*code 3\n2 .*succeeded\n2 attempts took/);
  expect(ran.folder.json('same')).toMatchObject({ stands: true, attempts: [{ code: 3 }, { code: 0 }] });
  expect(ran.folder.json('changed')).toMatchObject({
    stands: false,
    why: expect.stringContaining('in.dat has changed'),
  });
  expect(ran.folder.json('sum')).toMatchObject({ program: '/usr/bin/cat', attempts: [{}, {}], ranks: [] });
  expect([ran.code, ran.err]).toEqual([125, expect.stringContaining('Name one: sim-1 or sim-2')]);
});

test('show says what a step waits for, and status counts no setup step as work', async () => {
  const ran = await sh(
    `costep run -f s.yaml &>said & await test -e up; await bash -c 'costep show last | grep waits'; costep show last | head -1
     touch go; wait; costep status | sed -n 2p | cut -d: -f2; costep show stage | sed -n 2p`,
    {
      's.yaml': `steps:
        - { name: stage, setup: true, command: 'true' }
        - { name: first, after: stage, command: 'touch up; await test -e go' }
        - { name: last, after: first, command: 'true' }`,
    },
  );
  expect(ran.out, ran.err).toMatch(
    /^last waits for its turn.*\n 2 of 2 steps done.\nEach job that needs it runs it anew.\n$/m,
  );
});
