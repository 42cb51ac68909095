import { Refusal } from '../../base/errors.ts';
import { valuesOf } from '../../base/tool.ts';
import { readSize } from '../../base/units.ts';
import { variablesFor } from '../../placement/plain-srun/options.ts';
import type { Shape } from '../../placement/shape.ts';
import { allowsWrapper, type Grant, type LineChange, type Question } from './grant.ts';

const OPTIONS = ['mem', 'mem-per-cpu', 'mem-per-gpu'] as const;

/** Memory that the line does not state is unclaimed. A variable states it when it names less than the job has. */
export function memoryGrant(question: Question, shape: Shape): Grant {
  const { srunOptions, layout } = question;
  const name =
    OPTIONS.find((one) => srunOptions.isOnLine(one)) ?? OPTIONS.find((one) => isBelowJobs(one, question));
  if (!name) return { shape: {}, ...unclaiming(question, shape) };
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
  return { shape: claims[name] };
}

function isBelowJobs(name: (typeof OPTIONS)[number], { srunOptions, layout }: Question): boolean {
  const size = readSize(srunOptions.inherited(name) ?? '');
  return layout.nodes.every(({ cpus, gpus, memoryMiB = 0 }) => {
    const times = { mem: 1, 'mem-per-cpu': cpus, 'mem-per-gpu': gpus.length }[name];
    return size && size * times < memoryMiB;
  });
}

function unclaiming({ srunOptions }: Question, { allCpus, ranks }: Shape): LineChange {
  const isWrapped = allowsWrapper(srunOptions);
  // With no wrapper the ranks would see the flag's value, and on whole nodes there is nobody to leave the memory to.
  if (allCpus && !isWrapped) return {};
  // srun names the distribution that it chose in this variable, but not under --mem=0.
  const isZero = srunOptions.get('mem') === '0' || srunOptions.get('mem-per-cpu') === '0';
  const isKnown = isZero || srunOptions.has('distribution') || srunOptions.env.SLURM_HOSTFILE;
  const chosen = ranks <= Number.parseInt(srunOptions.get('nodes') ?? '', 10) ? 'cyclic' : 'block';
  const distribution = isKnown ? {} : { SLURM_DISTRIBUTION: chosen };
  return {
    flags: ['--mem=0'], // the header's would take all of a node's
    env: isWrapped ? {} : distribution,
    restored: { ...valuesOf(variablesFor(...OPTIONS), srunOptions.env), ...distribution },
  };
}
