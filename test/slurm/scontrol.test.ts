import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isNewerThanKnown, NEWEST, releaseOf } from '../../src/allocation/slurm-release.ts';
import { parseCpusPerNode } from '../../src/slurm/job.ts';
import { fromScontrol } from '../../src/slurm/paper.ts';
import { parseJob, parseSteps } from '../../src/slurm/scontrol.ts';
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

test('reads the job, its nodes and its steps from Slurm 26.05', () => {
  const text = fixture('slurm-26.05/scontrol-job.txt') + fixture('slurm-26.05/scontrol-node.txt');
  expect(shares(text)).toEqual(['n8', 'n9', 'n10'].map((name) => [name, 4, 4, 8192]));
  expect(fromScontrol(text, 'job.txt').nodes[0].installedGpus).toBe(4);
  expect(parseSteps(fixture('slurm-26.05/scontrol-step.txt'))).toMatchObject([
    { id: '1.2', name: 'bash', hosts: ['n8', 'n9'], holding: { gpus: 2 }, srun: { host: 'n8', pid: 471 } },
  ]);
});

const textLikeFields = fc
  .array(
    fc.constantFrom(
      ...['x', 'Nodes=n9 CPU_IDs=0 Mem=1', 'JobState=PENDING', 'NumTasks=99', 'TimeLimit=00:01:00'],
      ...['JobId=7', 'HetJobId=7', 'UserId=bob', 'Command=y', 'WorkDir=/z', 'TresPerTask=gres/gpu:8'],
      ...['NodeList=n3', 'State=PENDING', 'Network=x', 'TRES=cpu=64', 'SrunHost:Pid=n1:2', 'Name=z', '$&'],
    ),
    { minLength: 1 },
  )
  .map((words) => words.join(' '));

test.each([...RELEASES.map((release) => `${release}/job-even`), '26.05/scontrol-job'])(
  "a job's name and comment are never read as fields (%s)",
  (file) => {
    const text = fixture(`slurm-${file}.txt`);
    fc.assert(
      fc.property(textLikeFields, (words) => {
        const named = text
          .replace(/JobName=.*/, () => `JobName=${words}`)
          .replace(/ +StdErr=/, (line) => `   Comment=${words}\n${line}`);
        expect(parseJob(named)).toEqual(parseJob(text));
      }),
    );
  },
);

test("a step's name is never read as fields", () => {
  const text = fixture('slurm-26.05/scontrol-step.txt');
  fc.assert(
    fc.property(textLikeFields, (name) => {
      expect(parseSteps(text.replace('Name=bash', () => `Name=${name}`))).toEqual([
        { ...parseSteps(text)[0], name },
      ]);
    }),
  );
});

test('a saved job that uses one thread a core has one CPU a core', () => {
  const text = fixture('slurm-24.11/job-one-thread.txt');
  expect(fromScontrol(text, 'job.txt').nodes).toMatchObject([{ cpus: 4, threads: 1, smt: true }]);
  expect(fromScontrol(text.split('NodeName=')[0], 'job.txt').assumptions).toEqual([
    expect.stringContaining('scontrol show node'),
  ]);
});

test.each([
  ['shard:2(2/2,0/2,0/2,0/2)', { name: 'shard', count: 2 }],
  ['nic:1(CNT:1),shard:a100:3(3/8)', { name: 'shard', type: 'a100', count: 3 }],
  ['mps:50(IDX:0)', { name: 'mps', count: 50 }],
  ['gpu:1(IDX:0)', undefined],
])('reads the parts of GPUs in %s', (gres, parts) => {
  expect(parseJob(`JobId=1\n Nodes=a CPU_IDs=0 Mem=0 GRES=${gres}`).nodes[0].gpuParts).toEqual(parts);
});

test("a heterogeneous job's components are one pool", () => {
  const { nodes, header, components } = fromScontrol(fixture('slurm-24.11/job-heterogeneous.txt'), 'job.txt');
  expect(nodes.map(({ name, hetGroup, cpus, gpus }) => [name, hetGroup, cpus, gpus.length])).toEqual([
    ['n8', 0, 2, 0],
    ['n9', 1, 4, 4],
    ['n10', 1, 4, 4],
  ]);
  expect(components.map((component) => component.header)).toMatchObject([
    { tasks: 2, gpus: 0 },
    { tasks: 8, gpus: 8 },
  ]);
  expect(header).toBe(components[0].header);
});

test('a release that is newer than the table is taken for the newest in it', () => {
  const future = releaseOf('slurm 31.11.2');
  expect({ ...future, version: NEWEST.version }).toEqual(NEWEST);
  expect([future, releaseOf('26.05.9'), releaseOf('24.11.5')].map(isNewerThanKnown)).toEqual([
    true,
    false,
    false,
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
