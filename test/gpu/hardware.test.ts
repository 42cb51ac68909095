import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import { scratch, sh } from '../rig/local.ts';
import { PROJECT } from '../rig/project.ts';
import { expectCode } from '../rig/ranks.ts';

// These need nvcc and an idle NVIDIA GPU, from Volta on. They change none of its settings, and provoke no fault.
describe.runIf(process.env.COSTEP_TEST_GPU)('a real GPU', () => {
  const programs = scratch().path;
  const onGpu = (script) =>
    sh(
      `export PATH=${programs}:$PATH:${process.env.PATH} CUDA_VISIBLE_DEVICES=0 COSTEP_OVERCOMMIT=1
       free=$(nvidia-smi --query-gpu=memory.free --format=csv,noheader,nounits | head -1)
       ${script}`,
    );

  beforeAll(async () => {
    for (const name of ['hold', 'nbody'])
      await execa('nvcc', [
        '-O2',
        '-arch=native',
        '-o',
        `${programs}/${name}`,
        `${PROJECT}/test/programs/cuda/${name}.cu`,
      ]);
  });

  test('under --mps the steps are clients, get the same results, and leave no daemon', async () => {
    const ran = await onGpu(
      `nbody 4096 2000 >alone
       costep run --each i=1..4 --gpus-per-task=0.25 --mps -o out.{i} nbody 4096 2000 || exit
       costep run --mps bash -c 'hold 100 3 & sleep 2; echo ps | nvidia-cuda-mps-control; wait' >clients
       await bash -c '! nvidia-smi --query-compute-apps=process_name --format=csv,noheader,nounits | grep mps-server'`,
    );
    expectCode(ran);
    for (const i of [1, 2, 3, 4]) expect(ran.folder.read(`out.${i}`)).toBe(ran.folder.read('alone'));
    expect(ran.folder.read('clients')).toMatch(/^\d+ /m);
  });

  test('a step may allocate all of its --gpu-mem, and under --mps no more', async () => {
    const ran = await onGpu(
      'costep run --mps --gpu-mem 1G -J fair hold 1024 3 --and --mps --gpu-mem 1G -J greedy hold 3000 1',
    );
    expect(ran.err).toMatch(/greedy failed.*ran out of GPU memory/);
    expect(ran.err).toContain('fair succeeded');
  });

  test('a busy client is stopped without harm to its neighbour', async () => {
    const ran = await onGpu(
      'costep run --mps -J slow -t 0:02 hold 100 100 busy --and --mps -J beside hold 100 6 busy',
    );
    expect(ran.err).toContain('beside succeeded');
    expect(ran.err).not.toContain('queued again');
  });

  test('steps that each allocate nearly a third of the GPU all succeed at the first attempt', async () => {
    const ran = await onGpu(
      'third=$((free / 3 - 100)); costep run --each i=1..4 --gpu-mem $third hold $third 2',
    );
    expectCode(ran);
    expect(ran.err).not.toContain('again');
  });

  test('GPU work is progress, and the report tells it from memory that is only held', async () => {
    const ran = await onGpu(
      `costep run --stall 4s --on-stall kill -J busy hold 500 15 blocked --and -J idle hold 1000 15 2>&1 >/dev/null | grep -c stall
       costep report --json`,
    );
    const [stalls, ...report] = ran.out.split('\n');
    const [busy, idle] = JSON.parse(report.join('\n')).steps;
    expect([stalls, busy.state]).toEqual(['0', 'succeeded']);
    expect(busy.gpu_utilization).toBeGreaterThan(0.7);
    expect(idle.gpu_utilization).toBeLessThan(0.1);
    expect(idle.max_gpu_mib - busy.max_gpu_mib).toBeCloseTo(500, -2);
  });
});
