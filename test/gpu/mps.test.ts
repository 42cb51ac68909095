import { existsSync, readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { expectCode, peakOf, ranksOf } from '../rig/ranks.ts';
import { H100, heldBy, withGpus } from './workstation.ts';

const daemonsOf = ({ folder }) =>
  folder
    .lines('mps.log')
    .filter((line) => line.startsWith('daemon'))
    .map((line) => {
      const [, pid, , gpu, pipe, mode] = line.split(' ');
      return { pid, gpu, pipe, mode };
    });

function expectNoDaemonLeft(ran) {
  expect(daemonsOf(ran).filter(({ pid }) => existsSync(`/proc/${pid}/root`))).toEqual([]);
  expect(readdirSync(`${ran.folder.path}/.state`).filter((name) => name.startsWith('mps'))).toEqual([]);
}

/** It runs until it is killed in its first attempt, and ends at once in any other. */
const STAYS = `hold 100 busy bash -c '[[ $COSTEP_ATTEMPT != 1 ]] || { touch up; exec sleep 100; }'`;

describe.concurrent('--mps', () => {
  test.each(['', '--pack'])(
    'each GPU has one private daemon, which is gone after the run %s',
    async (flag) => {
      const ran = await withGpus(
        H100.repeat(2),
        `costep run ${flag} -J s --each i=1..6 --gpus-per-task=0.5 --mps hold 39000 busy meet 4`,
      );
      expectCode(ran);
      expect(peakOf(ranksOf(ran))).toBe(4);
      expect(new Set(ran.folder.lines('held.log').map((line) => line.slice(4)))).toEqual(
        new Set(['0 mps', '1 mps']),
      );
      expect(
        daemonsOf(ran)
          .map(({ gpu, mode }) => `${gpu.slice(0, 12)} ${mode}`)
          .sort(),
      ).toEqual(['GPU-7e570000 700', 'GPU-7e570001 700']);
      expectNoDaemonLeft(ran);
    },
  );

  test('two costep processes share a daemon, which outlives the one that started it', async () => {
    const ran = await withGpus(
      H100,
      `costep run -J a --mps hold 100 busy await test -e b.up & a=$!; await test -s held.log
       costep run -J b --mps hold 100 busy bash -c 'touch b.up; await test -e a.gone; nvidia-cuda-mps-control <<<ps' & b=$!
       wait $a; touch a.gone; wait $b`,
    );
    expectCode(ran);
    expect([heldBy(ran, 'a'), heldBy(ran, 'b'), daemonsOf(ran).length]).toEqual([['0 mps'], ['0 mps'], 1]);
    expectNoDaemonLeft(ran);
  });

  test('the daemon ends after kill -9', async () => {
    const ran = await withGpus(
      H100,
      `costep run --mps ${STAYS} & await test -e up; kill -9 $!
       await test ! -e /proc/$(cut -d' ' -f2 mps.log)/root; await test ! -e $(cut -d' ' -f5 mps.log)`,
    );
    expectCode(ran);
    expectNoDaemonLeft(ran);
  });

  test("the user's own daemon is used, and left running", async () => {
    const ran = await withGpus(
      H100,
      `mkdir site; nvidia-cuda-mps-control -f & await test -e site/control
       costep run -J a --mps hold 100 busy true && nvidia-cuda-mps-control <<<quit`,
    );
    expectCode(ran);
    expect([heldBy(ran, 'a'), daemonsOf(ran).length]).toEqual([['0 mps'], 1]);
  });

  test.each([
    [
      'with no program',
      'mkdir b; ln -s $(type -P nvidia-smi hold) b; PATH=$PWD/b:${PATH#*:}',
      'is not on PATH',
    ],
    ['before Volta', 'export FAKE_CAPABILITY=6.1', 'compute capability 6.1'],
    ['on AMD', 'PATH=$PROJECT/test/programs/amd:${PATH#*:}', 'it needs an NVIDIA GPU'],
  ])('%s the steps share as without it, and one line says so', async (_, setUp, reason) => {
    const ran = await withGpus(H100, `${setUp}; costep run --each i=1,2 --gpu-mem 1G --mps meet 2`);
    expectCode(ran);
    expect(ran.err.match(/MPS cannot run.*/g)).toEqual([expect.stringContaining(reason)]);
  });

  test('a run that is refused for GPUs that cannot be measured hears nothing of MPS', async () => {
    const ran = await withGpus(
      H100,
      `mkdir b; ln -s $(type -P false) b/nvidia-smi; export PATH=$PWD/b:$PATH CUDA_VISIBLE_DEVICES=0
       costep run --gpus-per-task=0.25 --mps true`,
    );
    expectCode(ran, 125);
    expect(ran.err).toMatch(/^costep: a part of a GPU needs each GPU's free memory.*\n$/);
  });

  test('a step that takes more than its --gpu-mem fails alone, until --retry-growth has raised that', async () => {
    const steps = (flags) =>
      `costep run --mps --gpu-mem 10G ${flags} -J greedy hold 30000 busy true --and --mps --gpu-mem 10G -J fair hold 10240 busy true`;
    const ran = await withGpus(H100, `${steps('')}; echo $?; ${steps('--retries 1 --retry-growth 3')}`);
    expectCode(ran);
    expect(ran.out).toBe('1\n');
    expect([heldBy(ran, 'greedy'), heldBy(ran, 'fair')]).toEqual([['0 mps'], ['0 mps', '0 mps']]);
  });

  test("a client's GPU work is ended before it is killed, and only after its grace", async () => {
    const ran = await withGpus(
      H100,
      `costep run --grace 1s --mps -J plain -t 0:01 hold 100 busy sleep 100 --and \
         --mps -J deaf -t 0:01 hold 100 busy bash -c 'trap "echo saving >>mps.log" TERM; while :; do sleep 0.1; done' --and \
         --mps -J beside hold 100 busy await grep -q "terminate deaf" mps.log`,
    );
    const events = ran.folder.lines('mps.log').slice(1);
    expect([events.slice(0, 2).sort(), events[2]]).toEqual([['saving', 'terminate plain'], 'terminate deaf']);
    expect(heldBy(ran, 'beside')).toEqual(['0 mps']);
  });

  test('the steps beside one that dies by a signal run again, and one that keeps dying leaves MPS', async () => {
    const ran = await withGpus(
      H100,
      `costep run --mps -J beside ${STAYS} --and --mps -J crash --retries 2 hold 100 busy bash -c 'await test -e up; kill -SEGV $$'`,
    );
    expectCode(ran, 139);
    expect(ran.err).toContain('beside is queued again, using no retry: crash was killed on its GPU');
    expect(ran.err).toContain('beside succeeded');
    expect(ran.folder.lines('mps.log')).toContain('terminate beside');
    expect(heldBy(ran, 'crash')).toEqual(['0 mps', '0 mps', '0 alone']);
  });

  test.each(['--no-pack', '--pack'])(
    'so does one that exits 0 before the death is known %s',
    async (flag) => {
      // The culprit's child keeps its output open, which delays the news of its end.
      const ran = await withGpus(
        H100,
        `costep run ${flag} --mps -J beside hold 100 busy bash -c 'touch up; until [[ -s pid && ! -e /proc/$(<pid)/root ]]; do sleep 0.005; done' --and \
         ${flag} --mps hold 100 busy bash -c 'await test -e up; sleep 0.5 & echo $$ >pid; kill -SEGV $$'`,
      );
      expect(heldBy(ran, 'beside'), ran.err).toEqual(['0 mps', '0 mps']);
    },
  );

  test("so do another costep's, though they exit 0", async () => {
    const ran = await withGpus(
      H100,
      `costep run --mps -J beside hold 100 busy await test -e crashed & await test -s held.log
       costep run --mps hold 100 busy bash -c 'kill -KILL $$'; touch crashed; wait $!`,
    );
    expectCode(ran);
    expect(heldBy(ran, 'beside')).toEqual(['0 mps', '0 mps']);
  });

  test.each([
    ['the server tells of it', 'touch $CUDA_MPS_PIPE_DIRECTORY/fault; exit 1'],
    ['only the step does', 'echo CUDA error: an illegal memory access was encountered >&2; exit 1'],
  ])('after a fault all run again, and the guilty step then fails without MPS: %s', async (_, fault) => {
    const ran = await withGpus(
      H100,
      `costep run --mps -J beside ${STAYS} --and --mps -J guilty hold 100 busy bash -c 'await test -e up; ${fault}'`,
    );
    expectCode(ran, 1);
    expect(ran.err).toContain('beside is queued again, using no retry: its GPU had a fault');
    expect(ran.err).toContain('beside succeeded');
    expect(heldBy(ran, 'guilty').length).toBeGreaterThan(1);
  });

  test('when the daemon dies its clients run again, under a new one', async () => {
    const ran = await withGpus(
      H100,
      `costep run --mps -J a ${STAYS} & await test -e up; kill -9 $(cut -d' ' -f2 mps.log); wait $!`,
    );
    expectCode(ran);
    expect(ran.err).toContain('a is queued again, using no retry: its MPS daemon died');
    expect([heldBy(ran, 'a'), daemonsOf(ran).length]).toEqual([['0 mps', '0 mps'], 2]);
    expectNoDaemonLeft(ran);
  });

  test('in EXCLUSIVE_PROCESS mode only its clients share a GPU', async () => {
    const ran = await withGpus(
      H100,
      `export FAKE_MODE=Exclusive_Process MEET_STAY=0.2
       costep run --each i=1,2 --gpu-mem 1G meet 0 sized; costep run --each i=1,2 meet 0 dealt
       costep run --each i=1,2 --gpu-mem 1G --mps meet 2 clients`,
    );
    expect(['sized', 'dealt', 'clients'].map((log) => peakOf(ranksOf(ran, log)))).toEqual([1, 1, 2]);
    expect(ran.err.match(/EXCLUSIVE_PROCESS/g)).toHaveLength(2);
  });
});
