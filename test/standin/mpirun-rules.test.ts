import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NEWEST, releaseOf } from '../../src/allocation/slurm-release.ts';
import { Refusal } from '../../src/base/errors.ts';
import { FLAVOURS } from '../../src/launchers/mpirun/flavours.ts';
import { parseMpirunLine } from '../../src/launchers/mpirun/options.ts';
import { requestOf } from '../../src/launchers/mpirun/request.ts';
import { NodeSet } from '../../src/placement/node-set.ts';
import { parseHostfile, readHosts } from '../../src/standin/mpirun/hosts.ts';
import { resourcesOfMpirunLine } from '../../src/standin/mpirun/rules.ts';
import { THREE_NODES } from '../rig/steps.ts';

const NODES = THREE_NODES.map((node, i) => ({ ...node, name: 'ABC'[i] }));
const JOB = { SLURM_JOB_NODELIST: 'A,B,C', SLURM_TASKS_PER_NODE: '4(x3)', SLURMD_NODENAME: 'A' };

function rule(flavour, line: string, changes = {}, { release = NEWEST, nodes = NODES } = {}) {
  const env = { ...JOB, ...changes };
  const request = requestOf(parseMpirunLine(line.split(' '), flavour), flavour, env);
  const context = { allocation: { kind: 'slurm', nodes, release }, nodeSet: new NodeSet(nodes), env };
  return resourcesOfMpirunLine(request, readHosts(request), context);
}

test.each([
  ['openmpi4', '-np 6 -host A,A,A,A,B,B app', 'AAAABB'],
  ['openmpi4', '-np 3 -H C:2,B:2 app', 'BBC'],
  ['openmpi5', '-np 3 -H C:2,B:2 app', 'CCB'],
  ['openmpi5', '-np=3 --host C:2,A.cluster:2 app', 'AAC'],
  ['openmpi4', '-np 4 --map-by node app', 'AABC'],
  ['mpich', '-n 5 -hosts B:2,C:2 app', 'BBBCC'],
  ['mpich', '-n 4 -hosts C:3,B app', 'BBBC'],
  ['intel', '-n 4 -hosts B,C -ppn 2 app', 'BBCC'],
])('under %s, %s gets a part of %s', (flavour, line, hosts) => {
  const { shape, binding } = rule(flavour, line);
  expect([shape.fixed.join(''), shape.cpusPerRank, shape.gpusPerRank, binding]).toEqual([
    hosts,
    1,
    1,
    'rank',
  ]);
});

test.each([
  ['openmpi4', 'app', 'ABC'],
  ['mpich', '-n 12 app', 'ABC'],
  ['openmpi5', '-npernode 1 app', 'ABC'],
  ['openmpi5', '-np 16 --oversubscribe app', 'ABC'],
  ['openmpi5', '-np 2 --map-by ppr:1:socket app', 'ABC'],
  ['openmpi4', '-np 8 -H B:8 --oversubscribe app', 'B'],
  ['intel', '-n 4 -hosts B,C app', 'BC'],
])('under %s, %s has all of %s, and mpirun binds it', (flavour, line, hosts) => {
  const { shape, binding, hosts: told } = rule(flavour, line);
  expect([shape.only.join(''), shape.allCpus, shape.allGpus]).toEqual([hosts, true, true]);
  expect([binding, told]).toEqual([undefined, 'own']);
});

test.each([
  ['openmpi4', '-np 2 app', {}, { ranks: 2, cpusPerRank: 1, gpusPerRank: 1, prefersOneNode: true }, 'rank'],
  ['openmpi4', '-np 2 --map-by slot:PE=2 --bind-to core app', {}, { cpusPerRank: 2 }, 'rank'],
  ['openmpi5', '-np 2 --map-by :PE=2 app', {}, { cpusPerRank: 2 }, 'rank'],
  [
    'openmpi4',
    '-np 2 app',
    { OMPI_MCA_rmaps_base_mapping_policy: 'node' },
    { nodeCount: 2, maxPerNode: 1 },
    'rank',
  ],
  ['openmpi4', '-np 2 --mca hwloc_base_binding_policy none app', {}, { cpusPerRank: 1 }, 'step'],
  [
    'openmpi5',
    '-np 4 -N 2 -x OMP_NUM_THREADS=2 app',
    {},
    { nodeCount: 2, maxPerNode: 2, cpusPerRank: 2 },
    'rank',
  ],
  ['mpich', '-n 2 app', { OMP_NUM_THREADS: '64' }, { cpusPerRank: 1 }, 'rank'],
  ['mpich', '-n 2 -bind-to core:2 app', {}, { cpusPerRank: 2 }, 'rank'],
  [
    'mpich',
    '-n 2 -bind-to core app',
    { SLURM_TASKS_PER_NODE: '2(x3)' },
    { cpusPerRank: 2, gpusPerRank: 2 },
    'core',
  ],
  ['intel', '-n 2 -genv I_MPI_PIN_DOMAIN=3:compact app', {}, { cpusPerRank: 3 }, 'rank'],
  ['mpich', '-n 2 app', { CUDA_VISIBLE_DEVICES: '1' }, { gpusPerRank: 0 }, 'rank'],
  ['mpich', '-n 2 app', { COSTEP_WHOLE: '1' }, { nodeCount: 1, allCpus: true, allGpus: true }, undefined],
])('under %s, %s with %j gets %j', (flavour, line, env, shape, binding) => {
  const resources = rule(flavour, line, env);
  expect(resources.shape).toMatchObject(shape);
  expect(resources.binding).toBe(binding);
});

test('with fewer GPUs than tasks, the ranks on a node share their part, which is at least one', () => {
  const nodes = NODES.map((node) => ({ ...node, cpus: 16 }));
  const gpusFor = (ranks) =>
    rule('mpich', `-n ${ranks} app`, { SLURM_TASKS_PER_NODE: '16(x3)' }, { nodes }).shape.gpusPerNode;
  expect([1, 8, 16].map(gpusFor)).toEqual([1, 2, 4]);
});

test("lines share a node's only GPU, as under plain mpirun", () => {
  const nodes = NODES.map((node) => ({ ...node, gpus: node.gpus.slice(0, 1) }));
  const { shape, keepsGpus } = rule('mpich', '-n 1 app', { CUDA_VISIBLE_DEVICES: '0' }, { nodes });
  expect([shape.gpusPerRank, shape.gpusPerNode, keepsGpus]).toEqual([0, 0, true]);
});

test('before Slurm 22.05 a line in a job with GPUs takes whole nodes', () => {
  expect(rule('mpich', '-n 6 app', {}, { release: releaseOf('20.11.4') })).toMatchObject({
    shape: { nodeCount: 2, allGpus: true },
    cannotShareOn: '20.11.4',
  });
});

test.each([
  ['openmpi4', '-np 1 a : -np 1 b', {}, 'several programs'],
  ['openmpi4', '--app file', {}, '--app'],
  ['openmpi4', '-np 2 --rankfile file app', {}, '--rankfile'],
  ['openmpi4', '--np=2 app', {}, '--np=2'],
  ['openmpi5', '-np 2 --map-by pe-list=0,1 app', {}, 'maps its ranks by'],
  ['openmpi5', '-np 2 --map-by rankfile:file=x app', {}, 'maps its ranks by'],
  ['openmpi4', '-np 2 --mca plm rsh app', {}, '--mca plm rsh'],
  ['openmpi4', '-np 2 app', { OMPI_MCA_hwloc_base_cpu_list: '0' }, 'OMPI_MCA_hwloc_base_cpu_list is set'],
  ['openmpi4', '-np 2 -H Z app', {}, 'no node of this job'],
  ['openmpi4', '-np 2 -np 3 app', {}, 'both -np and -np'],
  ['mpich', '-n 2 -bind-to user:0,1 app', {}, 'chooses its CPUs'],
  ['mpich', '-n 3 -hosts A,B,A app', {}, 'comes back to a host'],
  ['mpich', '-n 2 -f /dev/null app', {}, 'no plain file'],
  ['intel', '-n 2 app', { I_MPI_PIN_PROCESSOR_LIST: '0-3' }, 'chooses its CPUs'],
  ['intel', '-n 2 app', { I_MPI_HYDRA_BOOTSTRAP: 'ssh' }, 'I_MPI_HYDRA_BOOTSTRAP=ssh'],
])('under %s, %s with %j goes to the real mpirun: %s', (flavour, line, env, reason) => {
  expect(() => rule(flavour, line, env)).toThrow(reason);
});

test("a hostfile is read in each MPI's own form", () => {
  expect(parseHostfile('# nodes\r\nA slots=2 max_slots=4\r\n\r\n B # last', true)).toEqual([
    { name: 'A', slots: 2 },
    { name: 'B' },
  ]);
  expect(parseHostfile('A:2\nB\n', false)).toEqual([{ name: 'A', slots: 2 }, { name: 'B' }]);
  expect(() => parseHostfile('A:2 binding=user:0', false)).toThrow(Refusal);
});

test('any words are either handed over, or read with none lost', () => {
  const word = fc.oneof(
    fc.constantFrom(
      ...'-n -np -x -genv -H -hosts --map-by -bind-to -ppn --mca -l -npersocket 1 4 A B:2 node core a=b -n=2 app'.split(
        ' ',
      ),
    ),
    fc.string(),
  );
  fc.assert(
    fc.property(
      fc.constantFrom(...FLAVOURS),
      fc.array(word.filter((one) => one !== '--' && !one.includes(' '))),
      (flavour, words) => {
        try {
          const { options, command } = parseMpirunLine(words, flavour);
          expect([...options.flatMap((option) => option.words), ...command]).toEqual(words);
          expect(rule(flavour, words.join(' ')).shape.ranks).toBeGreaterThan(0);
        } catch (error) {
          if (!(error instanceof Refusal)) throw error;
        }
      },
    ),
    { numRuns: 1000 },
  );
});
