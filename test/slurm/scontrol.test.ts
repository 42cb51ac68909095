import { expect, test } from 'vitest';
import { fromScontrol } from '../../src/allocation/paper.ts';
import { parseCpusPerNode } from '../../src/slurm/job.ts';
import { releaseOf } from '../../src/slurm/releases.ts';
import { parseSteps } from '../../src/slurm/scontrol.ts';
import { fixture } from '../rig/fixtures.ts';
import { RELEASES } from '../rig/images.ts';

const shares = (text) =>
  fromScontrol(text, 'job.txt').nodes.map(({ name, cpus, gpus, memoryMiB }) => [
    name,
    cpus,
    gpus.length,
    memoryMiB,
  ]);

test.each(RELEASES)('reads the job and its steps from Slurm %s', (release) => {
  const text = fixture(`slurm-${release}/job-even.txt`);
  expect(shares(text)).toEqual(['n8', 'n9', 'n10'].map((name) => [name, 4, 4, 8192]));
  expect(shares(text.replaceAll('\n', '\r\n'))).toEqual(shares(text));
  expect(fromScontrol(text, 'job.txt').header).toMatchObject({ tasks: 12, cpusPerTask: 1 });
  expect(parseSteps(fixture(`slurm-${release}/steps.txt`))).toMatchObject([
    { name: 'sleep', hosts: ['n8', 'n9', 'n10'] },
  ]);
});

test("reads 22.05's lopsided grant", () => {
  expect(shares(fixture('slurm-22.05/job-gpus-12.txt')).map(([, cpus, gpus]) => [cpus, gpus])).toEqual([
    [8, 4],
    [3, 4],
    [1, 4],
  ]);
});

test('reads types, MIG, other resources and a CPU list that is cut short', () => {
  const { nodes } = fromScontrol(
    `JobId=1 NumCPUs=40 NumTasks=2
     Nodes=a CPU_IDs=0-3 Mem=0 GRES=nic:1(CNT:1),gpu:a100:2(IDX:0,2),gpu:1g.10gb:1(IDX:1)
     Nodes=b CPU_IDs=0,2,4, Mem=100 GRES=`,
    'job.txt',
  );
  expect(nodes[0].gpus.map(({ type }) => type)).toEqual(['a100', '1g.10gb', 'a100']);
  expect(nodes.map(({ cpus, memoryMiB }) => [cpus, memoryMiB])).toEqual([
    [4, undefined],
    [36, 100],
  ]);
});

test('SLURM_JOB_CPUS_PER_NODE must line up with the nodes', () => {
  expect(parseCpusPerNode('72(x2),36', 3)).toEqual([72, 72, 36]);
  expect(() => parseCpusPerNode('4(x999999999999)', 3)).toThrow('but SLURM_JOB_NODELIST names 3');
});

test.each([
  ['slurm 20.11.2', { exactFlag: '--exclusive', bindsGpus: false }],
  ['slurm-wlm 22.05.8', { exactFlag: '--exact', sharesAll: true, hasExternalLauncher: false }],
  ['26.05.0', { hasExternalLauncher: true, capsGpuRequests: false }],
])('knows what %s can do', (version, traits) => {
  expect(releaseOf(version)).toMatchObject(traits);
});

test.each([
  ['21.08.8', { capsGpuRequests: true, countsUnusedNodes: false }],
  ['22.05.8', { capsGpuRequests: true, countsUnusedNodes: true }],
  ['23.02.0', { capsGpuRequests: false, countsUnusedNodes: false }],
])('knows how Slurm %s treats nodes with fewer GPUs', (version, traits) => {
  expect(releaseOf(version)).toMatchObject(traits);
});
