import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sum } from '../../src/base/lists.ts';
import { readSbatchOptions, sbatchValues } from '../../src/slurm/sbatch-options.ts';
import { parseNodes } from '../../src/slurm/scontrol.ts';
import { jobOnPaper } from '../../src/submit/job-size.ts';
import { targetIn } from '../../src/submit/target.ts';

const hardware = parseNodes('NodeName=n1 CPUTot=8 Sockets=8 RealMemory=16000 Gres=gpu:4');

function nodesOf(header: string) {
  const given = sbatchValues(readSbatchOptions(header.split(' ')), {});
  return jobOnPaper(given, targetIn({ config: '', hardware, partitions: [] }, given)).nodes;
}

test.each([
  ['-n12', '6/0/16000 6/0/16000'],
  ['-N1-2 -n3 -c2 --mem=2G', '4/0/2048 2/0/2048'],
  ['--gpus=a100:6 -n2 --mem-per-gpu=1G', '1/3/3072 1/3/3072'],
  ['--gpus=4 --gpus-per-task=2 --mem-per-cpu=100', '2/4/200'],
  ['-n4 --ntasks-per-node=2 --gres=nvme:10,gpu', '2/1/16000 2/1/16000'],
  ['--exclusive --mem=0', '8/4/16000'],
])('a job of %s has the CPUs/GPUs/MiB %s', (header, expected) => {
  const nodes = nodesOf(header).map(({ cpus, gpus, memoryMiB }) => `${cpus}/${gpus.length}/${memoryMiB}`);
  expect(nodes.join(' ')).toBe(expected);
});

test('a job has just the CPUs and GPUs that it asks for, on nodes that can have them', () => {
  const upTo = (max) => fc.integer({ min: 1, max });
  fc.assert(
    fc.property(upTo(200), upTo(8), upTo(4), (tasks, cpus, gpus) => {
      const nodes = nodesOf(`-n${tasks} -c${cpus} --gpus-per-task=${gpus}`);
      expect([sum(nodes, (node) => node.cpus), sum(nodes, (node) => node.gpus.length)]).toEqual([
        tasks * cpus,
        tasks * gpus,
      ]);
      expect(nodes.filter((node) => node.cpus > 8 || node.gpus.length > 4)).toEqual([]);
    }),
  );
});
