import { describe, expect, test } from 'vitest';
import { expectCode, peakOf, ranksOf } from '../rig/ranks.ts';
import { H100, heldBy, withGpus } from './workstation.ts';

describe.concurrent('steps that share a GPU', () => {
  test("a process's own memory is counted, so steps that allocate all of --gpu-mem succeed at once", async () => {
    const ran = await withGpus(H100, 'costep run --each i=1..4 --gpu-mem 26G hold 26624 busy meet 2');
    expectCode(ran);
    expect(peakOf(ranksOf(ran))).toBe(2);
    expect(ran.err).not.toContain('again');
  });

  test('JAX and TensorFlow are told their share, unless the user has', async () => {
    const show = `sh -c 'echo $XLA_PYTHON_CLIENT_PREALLOCATE,$XLA_PYTHON_CLIENT_MEM_FRACTION,$TF_FORCE_GPU_ALLOW_GROWTH'`;
    const ran = await withGpus(
      H100,
      `costep run --gpu-mem 8G ${show}; costep run --gpus-per-task=1 ${show}
       XLA_PYTHON_CLIENT_MEM_FRACTION=.3 costep run --gpus-per-task=0.5 --env TF_FORCE_GPU_ALLOW_GROWTH=false ${show}`,
    );
    expect(ran.out).toBe('false,0.1004,true\n,,\n,.3,false\n');
  });

  test('the step that took more than it claimed is named, and its victim runs again with no retry', async () => {
    const ran = await withGpus(
      H100,
      `costep run --gpu-mem 10G -J greedy hold 70000 busy await grep -q again err --and \
         --gpu-mem 20G -J victim bash -c 'await test -s held.log; hold 20000 busy true' 2>err`,
    );
    expectCode(ran);
    expect(ran.folder.read('err')).toMatch(
      /victim failed.* greedy claimed 10G of that GPU, and took .*using no retry/,
    );
    expect(heldBy(ran, 'victim')).toEqual(['0 alone']);
  });

  test('steps that were dealt a GPU learn how many of them it holds', async () => {
    const ran = await withGpus(H100, 'costep run --max-parallel 4 --each i=1..6 hold 30000 busy sleep 0.5');
    expectCode(ran);
    expect(ran.folder.lines('held.log')).toHaveLength(6);
    expect(ran.err.match(/ran out of GPU memory/g).length).toBeLessThan(4);
  });

  test('a step that no room would satisfy comes to an end', async () => {
    const ran = await withGpus(H100, 'costep run --each i=1,2 --gpus-per-task=0.25 hold 90000 busy true');
    expectCode(ran, 1);
    expect(ran.err).toContain('2 failed');
  });

  test('GPU work is progress, and merely holding memory beside it is not', async () => {
    const watched = '--stall 1s --on-stall kill';
    const ran = await withGpus(
      H100,
      `costep run ${watched} -J idle hold 100 idle sleep 100 & costep run ${watched} -J busy hold 100 busy sleep 3; echo $?; wait $!`,
    );
    expect([ran.out, ran.code]).toEqual(['0\n', 124]);
  });

  test('the ranks of --torch get a GPU each, or the step is refused', async () => {
    const line = 'costep run --torch -n2 --gpu-mem 4G meet 2';
    const ran = await withGpus(`${H100}81559 9000\n`, `${line}; CUDA_VISIBLE_DEVICES=0 ${line}`);
    expect(
      ranksOf(ran)
        .map(({ gpus, own }) => [gpus, own])
        .sort(),
    ).toEqual([
      [[0, 1], 0],
      [[0, 1], 1],
    ]);
    expectCode(ran, 125);
    expect(ran.err).toContain('NCCL refuses two ranks of --torch on one GPU');
  });

  test.each(['', '--pack'])('a cleared environment keeps its GPU, or is refused %s', async (flag) => {
    const run = `costep run -Q ${flag} --each i=1,2 --gpus-per-task=1`;
    const ran = await withGpus(
      H100.repeat(2),
      `${run} bash -c 'echo $APPTAINERENV_CUDA_VISIBLE_DEVICES >>seen; meet 2'
       ${run} bash -c 'env -i CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES true' && ${run} env -i true`,
    );
    expect(ran.folder.lines('seen').sort()).toEqual(['0', '1']);
    expectCode(ran, 125);
    expect(ran.err.match(/clears the environment/g)).toHaveLength(1);
  });

  test("the report has each step's use of its GPU, and advice to match", async () => {
    const ran = await withGpus(
      H100.repeat(2),
      `costep run -J train --each i=1,2 hold 900 idle sleep 3.5 --and -J full hold 70000 busy sleep 3.5
       costep report --csv --columns name,gpu_utilization,max_gpu_mib; costep report`,
    );
    expect(ran.out.replaceAll('\r', '')).toMatch(
      /train-1,0(.01)?,1418\ntrain-2,0(.01)?,1418\nfull,0.99,70518\n/,
    );
    expect(ran.out).toMatch(/train kept its GPU [01]% busy and used 1.4G: try --gpu-mem 2G --mps/);
    expect(ran.out).toContain('full kept its GPU 99% busy and used 68.9G\n');
  });

  test('the verdict goes by the GPU that a rank really used', async () => {
    const ran = await withGpus(
      H100.repeat(2),
      `echo 'exec env -i FAKE_GPUS=$FAKE_GPUS PATH=$PATH hold 100 busy sleep 3' >hidden.sh
       costep run --verify strict --each i=1,2 --gpus-per-task=1 bash hidden.sh`,
    );
    expectCode(ran, 123);
    expect(ran.err).toContain('both held gpu0');
  });
});
