import fc from 'fast-check';
import type { Site } from '../rig/config.ts';
import type { Case } from './twin.ts';

/** Seeded headers and lines, from the options of srun's manual. Most are valid; srun judges the rest. */
export function generateCases(site: Site, seed: number, numRuns: number): Case[] {
  const cores = site.affinity ? 2 : 8;
  const cases = headers(cores * (site.threads ?? 1)).chain((job) =>
    lines(job).map((script) => ({ header: job.words, script })),
  );
  return fc.sample(cases, { seed, numRuns, unbiased: true });
}

interface Job {
  words: string;
  nodes: number;
  perNode: number;
  hasGpus: boolean;
}

const oneOf = fc.constantFrom;
const joined = (...parts: fc.Arbitrary<string>[]) =>
  fc.tuple(...parts).map((words) => words.filter(Boolean).join(' '));
/** One of `words` once in `times`, and otherwise nothing. */
const sometimes = (times: number, ...words: string[]) =>
  fc.oneof({ arbitrary: fc.constant(''), weight: times - 1 }, { arbitrary: oneOf(...words), weight: 1 });

function headers(cpus: number): fc.Arbitrary<Job> {
  const size = fc.tuple(oneOf(1, 2, 2, 3), oneOf(...[1, 2, 2, 4, 4].filter((n) => n <= cpus)), fc.boolean());
  return size.chain(([nodes, perNode, hasGpus]) => {
    const tasks = nodes * perNode;
    const gpus = [
      ...['--gres=gpu:4', '--gres=gpu:2', '--gpus-per-node=4', '--gpus-per-node=2', `--gpus=${nodes * 4}`],
      ...['--gpus-per-task=1', '--gpus-per-task=1 --gpu-bind=none', '--gpus-per-node=4 --gpu-bind=closest'],
    ];
    return joined(
      oneOf(
        `-N${nodes} --ntasks-per-node=${perNode}`,
        `-N${nodes} --ntasks-per-node=${perNode}`,
        `-N${nodes} -n${tasks}`,
        `-N${nodes} -n${tasks} --ntasks-per-node=${perNode}`,
        ...(hasGpus ? [] : [`-N${nodes}`, `-n${tasks}`]),
      ),
      sometimes(4, perNode * 2 <= cpus ? '-c2' : '-c1'),
      hasGpus ? oneOf(...gpus) : fc.constant(''),
      sometimes(4, '--exclusive'),
      sometimes(3, '--mem=4G', '--mem-per-cpu=500M', '--mem=0'),
      sometimes(8, '-m cyclic', '-m block:block', '--hint=nomultithread', '--open-mode=append'),
    ).map((words) => ({ words, nodes, perNode, hasGpus }));
  });
}

function lines({ nodes, perNode, hasGpus }: Job): fc.Arbitrary<string> {
  const sizes = fc.tuple(fc.integer({ min: 1, max: nodes }), fc.integer({ min: 1, max: perNode }));
  return sizes.chain(([k, each]) => {
    const n = k * each;
    const gpus = [
      ...[
        '--gpus-per-task=1',
        '--gpus-per-task=1',
        '--gres=gpu:1',
        '--gres=gpu:2',
        '--gres=none',
        `--gpus=${n}`,
      ],
      ...['--gpus-per-node=1', '-G 2', '--gpu-bind=none', '--gpu-bind=map_gpu:1,0', '--ntasks-per-gpu=1'],
    ];
    return joined(
      sometimes(8, ...VARIABLES),
      fc.constant('timeout -k 5 20 srun'),
      oneOf(
        ...['', `-n${n}`, `-n ${n}`, `--ntasks=${n + 1}`, `-N${k}`, `-N${k} -n${n}`, `-N ${k} -n ${n}`],
        ...[
          `-N${k} --ntasks-per-node=${each}`,
          `-n${n} --tasks-per-node=${each}`,
          `-N1-${nodes} -n${n}`,
          '-n1',
        ],
      ),
      sometimes(8, '-w n8', `-w n${7 + nodes}`, `-x n${7 + nodes}`, '-x n8', '-r0'),
      sometimes(3, ...CPUS),
      hasGpus ? sometimes(2, ...gpus) : fc.constant(''),
      sometimes(5, '--mem=500M', '--mem=0', '--mem-per-cpu=100M'),
      sometimes(4, ...LAYOUTS),
      sometimes(3, ...OTHERS),
      oneOf('./see', './see', './see -n 1', 'see', '-- ./see'),
    );
  });
}

const VARIABLES = [
  ...[
    'SLURM_DISTRIBUTION=cyclic',
    'SLURM_LABELIO=1',
    'SLURM_EXACT=1',
    'SRUN_CPUS_PER_TASK=2',
    'SLURM_OVERLAP=1',
  ],
  ...['SLURM_CPU_BIND=cores', 'SLURM_MEM_PER_NODE=300', 'SLURM_EXPORT_ENV=NONE', 'SLURM_KILL_BAD_EXIT=1'],
];

const CPUS = [
  ...[
    '-c1',
    '-c2',
    '--cpus-per-task 2',
    '--exact',
    '--exclusive',
    '--exact -c1',
    '--whole',
    '--overlap',
    '-O',
  ],
  ...[
    '--cpu-bind=cores',
    '--cpu-bind=none',
    '--cpu-bind=map_cpu:0',
    '--hint=nomultithread',
    '--threads-per-core=1',
  ],
];

const LAYOUTS = [
  'block',
  'cyclic',
  'block:block',
  'cyclic:cyclic',
  'block:cyclic',
  'plane=2',
  'block,pack',
].map((name) => `-m ${name}`);

const OTHERS = [
  ...[
    '-l',
    '-J named',
    '-o out',
    '-o out.%t',
    '-o %x.%j.%s -e errors',
    '-o %x-%N',
    '--open-mode=append -o out',
  ],
  ...[
    '--export=ALL,A=1',
    '--export=NONE',
    '--export=HOME,A=1',
    '-K',
    '-E',
    '-Q',
    '-t 5',
    '--mpi=pmi2',
    '-i none',
  ],
  ...[
    '--propagate=NONE',
    '--jobid $SLURM_JOB_ID',
    '--chdir=.',
    '--mem-bind=none',
    '-W 0',
    '--bcast=/tmp/copy',
  ],
];
