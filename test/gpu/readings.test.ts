import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseProcessUse } from '../../src/allocation/nvidia.ts';
import { noteLayout } from '../../src/gpu/layout.ts';
import { ranOutOfGpuMemory } from '../../src/gpu/out-of-memory.ts';
import { NodeSet } from '../../src/placement/node-set.ts';
import { place } from '../../src/placement/place.ts';
import { Pool } from '../../src/placement/pool.ts';
import { NOTHING } from '../../src/placement/shape.ts';
import { rowOf } from '../../src/slurm/sacct/row.ts';
import { PROJECT } from '../rig/project.ts';
import { node, planOf } from '../rig/steps.ts';

const CAPTURED = readFileSync(`${PROJECT}/fixtures/h100/nvidia-smi-and-mps.txt`, 'utf8');
const section = (title) =>
  CAPTURED.slice(CAPTURED.indexOf(`# ${title}`))
    .split(/\n\n# /)[0]
    .split('\n');

test("pmon gives each process's use", () => {
  expect([...parseProcessUse(section('Two programs with no MPS'))]).toEqual([
    ['0 8683', 0.99],
    ['0 8684', 0],
  ]);
});

test("running out of a GPU's memory is told from running out of the node's", () => {
  const step = { shape: { ...NOTHING, gpuMiB: 1 } };
  const isOfGpu = (line) => ranOutOfGpuMemory({ step }, { cause: { kind: 'exited' }, lastLines: [line] });
  const said = section('Out of GPU memory').filter((line) => /^\w/.test(line));
  expect(said.map(isOfGpu)).toEqual([true, true, true]);
  const others = [
    'RESOURCE_EXHAUSTED: quota exceeded',
    'fatal: Out of memory, malloc failed',
    'CUDA error: invalid device ordinal',
  ];
  expect(others.map(isOfGpu)).toEqual([false, false, false]);
});

test("sacct's figures are taken where the site gathers them", () => {
  const usageOf = (meanUsage, peakUsage) =>
    rowOf({ id: '7.0', ranks: '1', tres: 'cpu=2,gres/gpu=2', meanUsage, peakUsage }).gpuUsage;
  expect(
    usageOf('gres/gpumem=1000M,gres/gpuutil=60,mem=9K', `gres/gpumem=${2 ** 31},gres/gpuutil=99`),
  ).toEqual({
    gpuUtilization: 0.3,
    maxGpuMiB: 2048,
  });
  expect([usageOf('gres/gpuutil=0', 'gres/gpumem=0'), usageOf('mem=9K', 'mem=9K')]).toEqual([
    undefined,
    undefined,
  ]);
});

/** The cores of steps that are placed one after the other, on a node with this layout. */
function coresOf(shapes, layout, more = {}) {
  const machine = node('A', 16, 2, more);
  noteLayout(machine, ['cpus 0-15', 'devices ,0,1', 'visible 0,1', ...layout]);
  const pool = new Pool(new NodeSet([machine]));
  return shapes.map((shape) => {
    const placement = place(pool, { ...NOTHING, hold: 'shared', ...shape });
    pool.add(placement);
    return placement.shares[0].cores.join();
  });
}

const CROSSED = ['numa 0-7', 'numa 8-15', 'near nvidia0 8-15', 'near nvidia1 0-7'];

test.each([{ gpusPerRank: 1 }, { gpuMiB: 100 }, { isDealt: true }])(
  'a rank with %j gets the cores near its GPU',
  (gpu) => {
    const shape = { cpusPerRank: 2, ...gpu };
    expect(coresOf([shape, shape], CROSSED)).toEqual(['8,9', '0,1']);
    expect(coresOf([{ ...shape, ranks: 2 }], CROSSED)).toEqual(['8,9,0,1']);
  },
);

test('a rank that is wider than its socket takes the rest from the other', () => {
  expect(coresOf([{ cpusPerRank: 10, gpusPerRank: 1 }], CROSSED)).toEqual(['8,9,10,11,12,13,14,15,0,1']);
});

test('with even CPUs on one socket and odd ones on the other, each rank lies on one', () => {
  const layout = ['numa 0,2,4,6,8,10,12,14', 'numa 1,3,5,7,9,11,13,15'];
  expect(coresOf([{ ranks: 4, cpusPerRank: 4 }], layout)).toEqual(['0,2,4,6,8,10,12,14,1,3,5,7,9,11,13,15']);
});

test('cores with two threads count once', () => {
  const siblings = [0, 1, 2, 3, 4, 5, 6, 7].map((cpu) => `siblings ${cpu},${cpu + 8}`);
  const layout = [...siblings, 'numa 0-3,8-11', 'numa 4-7,12-15', 'near nvidia0 4-7,12-15'];
  expect(coresOf([{ cpusPerRank: 4, gpusPerRank: 1 }], layout, { threads: 2, smt: true })).toEqual(['4,5']);
});

test.each([
  ['--each i=1..16 a', 1],
  ['--each i=1..3 a', 5],
  ['--each i=1..16 --gpus-per-task=1 a', 8],
  ['--each i=1,2 -c3 a', 3],
  ['-n4 a', 4],
  ['-c2 a', 2],
  ['a', undefined],
])('on a machine with 16 cores and 2 GPUs, each rank of %s starts %s threads', async (line, threads) => {
  const { steps } = await planOf(line, { kind: 'local', nodes: [node('A', 16, 2)] });
  expect(new Set(steps.map((step) => step.threads))).toEqual(new Set([threads]));
});

test.each([
  ['--gpus-per-task=1 a --and b', [undefined, true]],
  ['--gpus-per-task=1 -n2 a --and b', [undefined, undefined]],
  ['--gpu-mem=1G -n2 a --and b', [undefined, true]],
])('a step is dealt a GPU unless the others ask for them all: %s', async (line, dealt) => {
  const { steps } = await planOf(line, { nodes: [node('A', 8, 2)], header: { tasks: 8, cpusPerTask: 1 } });
  expect(steps.map(({ shape }) => shape.isDealt)).toEqual(dealt);
});

test('so many parts fit as add up to the GPUs', async () => {
  for (const [part, fitting] of [
    [0.125, 16],
    [0.3, 6],
    [0.33, 6],
    [0.5, 4],
    [0.1, 20],
  ]) {
    const { plan } = await planOf(`--each i=1..40 --gpus-per-task=${part} a`, { nodes: [node('A', 64, 2)] });
    expect(plan.steps.filter(({ turn }) => turn === 0)).toHaveLength(fitting);
  }
});

test.each([
  ['--gpus-per-task=0.125', 2, 8],
  ['--mps', 1, 16],
  ['--mps -c4', 4, 4],
])(
  'in a job of one task with 16 CPUs, steps with %s get %i each, so that %i share its GPU',
  async (flags, cpus, atOnce) => {
    const job = { nodes: [node('A', 16, 1)], header: { tasks: 1, cpusPerTask: 16 } };
    const { plan, steps } = await planOf(`--each i=1..40 ${flags} a`, job);
    expect([steps[0].shape.cpusPerRank, plan.steps.filter(({ turn }) => turn === 0).length]).toEqual([
      cpus,
      atOnce,
    ]);
  },
);

test.each([
  ['--env CUDA_VISIBLE_DEVICES=1', 'this step names its own'],
  ['--gpus-per-task=2', 'a rank has one GPU'],
  ['--torch -n2', "must see each other's"],
])('--mps is refused with %s', async (flags, reason) => {
  await expect(planOf(`--mps ${flags} a`)).rejects.toThrow(reason);
});
