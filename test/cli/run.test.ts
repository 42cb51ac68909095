import { expect, test } from 'vitest';
import { sh } from '../rig/local.ts';
import { expectCode, expectNoGpuHeldTwice, peakOf, ranksOf } from '../rig/ranks.ts';

test('steps run side by side with no Slurm, each rank on a GPU of its own', async () => {
  const step = '-O -n2 --gpus-per-task=1 meet 4';
  const ran = await sh(
    `CUDA_VISIBLE_DEVICES=4,5,6,7 costep run --verify=strict --report r.json -J a ${step} --and -J b ${step} && costep verify --expect overlap`,
  );
  expectCode(ran);
  expect(
    ranksOf(ran)
      .map(({ step, rank, size, gpus }) => `${step}${rank}/${size}:${gpus}`)
      .sort(),
  ).toEqual(['a0/2:4', 'a1/2:5', 'b0/2:6', 'b1/2:7']);
  expect(new Set(ranksOf(ran).map(({ rendezvous }) => rendezvous)).size).toBe(2);
  expect(ran.folder.json('r.json')).toMatchObject({
    version: 1,
    planHeld: true,
    jobs: [{ verdict: 'overlapped', clock: 'costep' }],
  });
  expect(ran.err).toContain("These are costep's own times");
});

test("a site's AMD and Intel variables are divided too", async () => {
  const ran = await sh(
    `unset CUDA_VISIBLE_DEVICES; ROCR_VISIBLE_DEVICES=2,3 ZE_AFFINITY_MASK=0.0,0.1 costep run -O -n2 --gpus-per-task=1 sh -c 'echo $ROCR_VISIBLE_DEVICES $ZE_AFFINITY_MASK' | sort`,
  );
  expect(ran.out).toBe('2 0.0\n3 0.1\n');
});

test('a lone step is transparent', async () => {
  const ran = await sh(`head -c 100000 /dev/urandom >in; costep run cat <in | cmp - in
    costep run printf '<%s>' 1.10 '' 'a b' --help; costep run sh -c 'exit 7'; echo $?; costep run bash -c 'kill -RTMIN $$'; echo $?`);
  expect([ran.out, ran.err]).toEqual(['<1.10><><a b><--help>7\n162\n', '']);
});

test('separate processes share the GPUs, and status shows who waits', async () => {
  const ran = await sh(`export CUDA_VISIBLE_DEVICES=0,1
    for i in 1 2 3 4 5; do costep run -J s$i -O --gpus-per-task=1 bash -c 'await test -e go; MEET_STAY=0.2 meet 0' & done
    await bash -c 'costep status | grep "2 running, 3 waiting"'; costep status; touch go; wait; costep status`);
  expect(ranksOf(ran)).toHaveLength(5);
  expectNoGpuHeldTwice(ranksOf(ran));
  expect(ran.out).toMatch(/s\d waits .*short of GPUs[\s\S]*no step is running or waiting/);
});

test('dependents of a failed step are skipped and reported, and the first failure gives the code', async () => {
  const steps = `\uFEFFsteps:\r
  - { name: mesh, command: "echo no mesh >&2; exit 4" }\r
  - { name: solve, after: mesh, command: touch solved }\r
  - { name: other, command: "await grep 'mesh failed' err; exit 5" }\r\n`;
  const ran = await sh('costep run -O -f steps.yaml 2>err', { 'steps.yaml': steps });
  expectCode(ran, 4);
  expect(ran.folder.has('solved')).toBe(false);
  expect(ran.folder.read('err')).toMatch(
    /2 failed and 1 skipped[\s\S]*mesh failed: it exited with code 4\n +> no mesh[\s\S]*solve skipped/,
  );
});

test('--commands reads a pipe, and --max-parallel and --stagger hold', async () => {
  const ran =
    await sh(`printf '# list\\r\\n\\r\\n%s\\r\\n' 'meet 0' 'meet 0' 'meet 0' | MEET_STAY=0.2 costep run -O --max-parallel 1 --commands -
    costep run -O --stagger 1s --each i=1,2 meet 2 staggered.log`);
  expectCode(ran);
  expect([ranksOf(ran).length, peakOf(ranksOf(ran))]).toEqual([3, 1]);
  const launches = (
    await sh('tail -qn+1 $(ls -d .costep/local/* | tail -1)/journal.jsonl | grep launched', ran.folder)
  ).out
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).at);
  expect(launches[1] - launches[0]).toBeGreaterThan(0.8);
});

test('--retries runs a failed step again, and --fail-fast stops the rest', async () => {
  const retried = await sh(`costep run --retries 2 bash -c 'echo >>tries; has-lines 3 tries'`);
  expectCode(retried);
  const stopped = await sh(
    `costep run -O --fail-fast --max-parallel 2 tidy --and -O bash -c 'await test -s up.log; exit 9' --and touch never`,
  );
  expectCode(stopped, 9);
  expect([stopped.folder.read('signals.log'), stopped.folder.has('never')]).toEqual(['TERM\n', false]);
});

test('signals reach the ranks, and -t and --max-wait give 124', async () => {
  const ran =
    await sh(`export CUDA_VISIBLE_DEVICES=0; costep run --gpus-per-task=1 tidy & await test -s up.log
    costep run -O --gpus-per-task=1 --max-wait 0.5s true; echo $?
    kill -USR1 $!; await test -s signals.log; kill $!; wait $!; echo $?; costep run -t 0.5s sleep 100; echo $?`);
  expect(ran.out).toBe('124\n143\n124\n');
  expect(ran.folder.lines('signals.log')).toEqual(['USR1', 'TERM']);
  expect(ran.err).not.toContain('Debugger');
});

test('a stalled step is caught with no Slurm, and one that computes is left alone', async () => {
  const ran = await sh(
    `costep run -O --stall 1.5s --on-stall kill sleep 100 --and -J busy -O --stall 1.5s --on-stall kill bash -c 'until ((SECONDS > 4)); do :; done'`,
  );
  expectCode(ran, 124);
  expect(ran.err).toMatch(/sleep has stalled[\s\S]*Idle: sleep \(pid \d+/);
  expect(ran.err).toContain('1 succeeded and 1 stalled');
});

test("a costep inside a step divides its parent's GPUs", async () => {
  const ran = await sh(
    `CUDA_VISIBLE_DEVICES=0,1,2 costep run -O --gpus-per-task=1 meet 3 --and -O --gpus-per-task=2 costep run -O -n2 --gpus-per-task=1 meet 3`,
  );
  expectCode(ran);
  expect(
    ranksOf(ran)
      .flatMap(({ gpus }) => gpus)
      .sort(),
  ).toEqual([0, 1, 2]);
});

test("a relative part of PATH is searched from each step's own folder", async () => {
  const ran = await sh(`PATH=bin:$PATH costep run --each d=a,b -D {d} tool`, {
    'a/bin/tool': '#!/bin/sh\n',
    'b/other': '',
  });
  expect(ran.err).toMatch(/tool-b: no such program/);
  expect(ran.code).toBe(127);
});
