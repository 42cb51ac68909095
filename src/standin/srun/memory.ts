import { Refusal } from '../../base/errors.ts';
import { readSize } from '../../base/units.ts';
import type { Shape } from '../../placement/shape.ts';
import type { Question, ResourceGrant } from './grant.ts';

const OPTIONS = ['mem', 'mem-per-cpu', 'mem-per-gpu'] as const;

/** Memory that the line does not state is unclaimed. A variable states it when it names less than the job has. */
export function memoryGrant(question: Question, shape: Shape): ResourceGrant {
  const { srunOptions, layout } = question;
  const name =
    OPTIONS.find((one) => srunOptions.isOnLine(one)) ?? OPTIONS.find((one) => isBelowJobs(one, question));
  if (!name) return { shape: {}, flags: ['--mem=0'] }; // the header's would take all of a node's
  const size = readSize(srunOptions.get(name) ?? '');
  if (size === undefined) throw new Refusal(`costep does not read its --${name}`);
  const [node] = layout.nodes;
  const claims = {
    mem: { memoryPerNode: size },
    'mem-per-cpu': shape.allCpus ? {} : { memoryPerRank: size * shape.cpusPerRank },
    'mem-per-gpu': {
      memoryPerRank: size * shape.gpusPerRank,
      memoryPerNode: size * (shape.allGpus ? (node?.gpus.length ?? 0) : shape.gpusPerNode),
    },
  };
  return { shape: claims[name], flags: [] };
}

function isBelowJobs(name: (typeof OPTIONS)[number], { srunOptions, layout }: Question): boolean {
  const size = readSize(srunOptions.inherited(name) ?? '');
  return layout.nodes.every(({ cpus, gpus, memoryMiB = 0 }) => {
    const times = { mem: 1, 'mem-per-cpu': cpus, 'mem-per-gpu': gpus.length }[name];
    return size && size * times < memoryMiB;
  });
}
