import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NEWEST, releaseOf } from '../../src/allocation/slurm-release.ts';
import { JobRefusal } from '../../src/base/errors.ts';
import { NodeSet } from '../../src/placement/node-set.ts';
import { parseSrunLine, wordOf } from '../../src/placement/plain-srun/line.ts';
import { SrunOptions } from '../../src/placement/plain-srun/options.ts';
import { resourcesOfLine } from '../../src/standin/srun/rules.ts';
import { isStartedByMpirun, refuseUnplaceable } from '../../src/standin/srun/unplaceable.ts';
import { THREE_NODES } from '../rig/steps.ts';

const JOB = { SLURM_JOB_ID: '7', SLURM_JOB_NUM_NODES: '3', SLURM_NTASKS: '12', SLURM_NTASKS_PER_NODE: '4' };

function srunOptionsOf(line: string, env = {}) {
  return new SrunOptions(parseSrunLine(line.split(' ')), { ...JOB, ...env });
}

function rule(line: string, env = {}, release = NEWEST) {
  const allocation = { kind: 'slurm', nodes: THREE_NODES, release, header: { tasks: 12, cpusPerTask: 1 } };
  return resourcesOfLine(srunOptionsOf(line, env), allocation, new NodeSet(THREE_NODES));
}

test.each([
  ['app', { ranks: 12, allCpus: true, allGpus: true }],
  ['-N3 -n3 app', { ranks: 3, allCpus: true, allGpus: true }],
  ['-n3 --ntasks-per-node=1 app', { ranks: 3, allCpus: true, allGpus: true }],
  ['-N1 -n4 app', { ranks: 4, allCpus: true, allGpus: true }],
  ['-N2 app', { ranks: 8, nodeCount: 2 }],
  ['-n2 -c2 --gpus-per-task=2 app', { cpusPerRank: 2, gpusPerRank: 2 }],
  ['-n1 --exact --gres=gpu:3 --mem=1G app', { cpusPerRank: 1, gpusPerNode: 3, memoryPerNode: 1024 }],
  ['-n1 --cpu-bind=map_cpu:3 --gres=none app', { allCpus: true, gpusPerNode: 0 }],
])('srun %s gets all that it would alone', (line, shape) => {
  const resources = rule(line);
  expect(resources.shape).toMatchObject(shape);
  expect([resources.cpus.less, resources.gpus.less]).toEqual([undefined, undefined]);
});

test("any other line gets its ranks' part, and knows that this is less", () => {
  const { shape, cpus, gpus, memory } = rule('-n6 app', { SLURM_MEM_PER_NODE: '8192' });
  expect(shape).toMatchObject({ ranks: 6, cpusPerRank: 1, gpusPerRank: 1, memoryPerNode: 0, spreads: true });
  expect([cpus.less?.flag, gpus.less?.flag, memory.flags]).toEqual([
    '--whole',
    '--gpus-per-node=4',
    ['--mem=0'],
  ]);
});

test.each([
  ['-n1 --gpus-per-task=1 app', { cpusPerRank: 1 }, true],
  ['--gres=gpu:2 app', { cpusPerRank: 2 }, true],
  ['-n1 --gpus=4 app', { allCpus: true }, false],
  ['-n1 --gpus=1 --whole app', { allCpus: true }, false],
])('in a job of one task, srun %s gets as large a part of the CPUs as of the GPUs', (line, shape, isLess) => {
  const nodes = THREE_NODES.slice(0, 1);
  const srunOptions = new SrunOptions(parseSrunLine(line.split(' ')), { SLURM_JOB_NUM_NODES: '1' });
  const allocation = { kind: 'slurm', nodes, release: NEWEST, header: { tasks: 1, cpusPerTask: 1 } };
  const resources = resourcesOfLine(srunOptions, allocation, new NodeSet(nodes));
  expect(resources.shape).toMatchObject(shape);
  expect(resources.cpus.less !== undefined).toBe(isLess);
});

test("before 24.05.5 a line's --gpus is less than the header's --gpus-per-node", () => {
  const lessOn = (version: string) =>
    rule('--gpus=3 app', { SLURM_GPUS_PER_NODE: '4' }, releaseOf(version)).gpus.less?.gets;
  expect([lessOn('22.05.8'), lessOn('24.11.5')]).toEqual(['3 GPUs', undefined]);
});

test.each(['-n13 app', '-N4 app', '-n1k app', '-w Z app', '--gpus=3 --gres=gpu:1 app', '-m odd app'])(
  'srun %s is left to srun to judge',
  (line) => expect(() => rule(line)).toThrow(),
);

test.each([
  ['a : b', {}, 'it has several components'],
  ['-r1 a', {}, 'of --relative'],
  ['--jobid=8 a', {}, 'it is for another job'],
  ['--mpi=list', {}, 'it starts nothing'],
  ['-M other a', { SLURM_CLUSTER_NAME: 'own' }, 'of --clusters'],
])('srun %s under %j is handed over because %s', (line, env, reason) => {
  expect(() => refuseUnplaceable(srunOptionsOf(line, env), undefined)).toThrow(reason);
});

test.each([
  [{ SLURM_OVERLAP: '1' }, undefined, 'SLURM_OVERLAP is set'],
  [{ SLURM_CLUSTERS: 'own,other', SLURM_CLUSTER_NAME: 'own' }, undefined, 'SLURM_CLUSTERS is set'],
  [{}, '7.3', 'it runs inside step 7.3'],
])('under %j, in step %s, the shim gives up for the whole job', (env, step, reason) => {
  expect(() => refuseUnplaceable(srunOptionsOf('a', env), step)).toThrow(new JobRefusal(reason));
});

test.each(['--jobid=7 a', '-M own a'])("srun %s is for the job's own cluster, and is placed", (line) => {
  const env = { SLURM_CLUSTERS: 'own', SLURM_CLUSTER_NAME: 'own' };
  expect(() => refuseUnplaceable(srunOptionsOf(line, env), undefined)).not.toThrow();
});

test("mpirun's daemon is known as a line's program, and not as its argument", () => {
  const lines = ['-N 2 -n2 /opt/mpi/bin/hydra_pmi_proxy --port 1', '-N2 pgrep orted'];
  expect(lines.map((line) => isStartedByMpirun(line.split(' ')))).toEqual([true, false]);
});

test.each([
  ['-n2 app', { gresPerRank: { nvme: 25 } }, '--gres=gpu:4,nvme:100'],
  ['app', { gresPerNode: { nvme: 100 } }, undefined],
  ['-n2 --gres=gpu:1,nvme:60 app', { gresPerNode: { nvme: 60 } }, undefined],
  ['-n2 --gpus-per-task=1 app', {}, undefined],
])('with nvme:100 on each node, srun %s holds %j', (line, held, flag) => {
  const nodes = THREE_NODES.map((node) => ({ ...node, gres: { nvme: 100 } }));
  const allocation = { kind: 'slurm', nodes, release: NEWEST, header: { tasks: 12, cpusPerTask: 1 } };
  const { gres } = resourcesOfLine(srunOptionsOf(line), allocation, new NodeSet(nodes));
  expect([gres.shape, gres.less?.flag]).toEqual([held, flag]);
});

test('a line is cut as getopt cuts it', () => {
  const { options, command } = parseSrunLine(
    '-ln2 --dist cyclic -K -K0 --tasks-per-node 2 app -n 3'.split(' '),
  );
  expect(options.map(wordOf).join(' ')).toBe(
    '--label --ntasks=2 --distribution=cyclic --kill-on-bad-exit --kill-on-bad-exit=0 --ntasks-per-node=2',
  );
  expect(command).toEqual(['app', '-n', '3']);
});

test("an option's value and the command are kept, whatever they hold", () => {
  fc.assert(
    fc.property(fc.string({ minLength: 1 }), fc.array(fc.string()), (value, words) => {
      const line = parseSrunLine(['-J', value, '--', ...words]);
      expect(line).toEqual({ options: [{ name: 'job-name', value }], command: words });
      expect(parseSrunLine([...line.options.map(wordOf), '--', ...words])).toEqual(line);
    }),
  );
});
