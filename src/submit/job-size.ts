import { type Allocation, plainGpus } from '../allocation/allocation.ts';
import { NEWEST, releaseOf } from '../allocation/slurm-release.ts';
import { maxOf, range, sum } from '../base/lists.ts';
import { readSize } from '../base/units.ts';
import type { Partition } from '../slurm/cluster.ts';
import { parseGpuParts, parseOtherGres } from '../slurm/gres.ts';
import type { SbatchValues } from '../slurm/sbatch-options.ts';
import { configValue } from '../slurm/scontrol.ts';
import { hostsNamed, type Target } from './target.ts';

/** A node of which Slurm tells nothing. */
const ANY_NODE = { cpus: 1024, installedGpus: 64, threads: 1, memoryMiB: 0 };
const MOST_NODES = 100_000;

/** With any of these a job's CPUs, or its GPUs, cannot be told from its tasks. */
const OTHER_CPU_OPTIONS =
  `cpus-per-gpu ntasks-per-gpu ntasks-per-socket mincpus cores-per-socket extra-node-info
  tres-per-task`.split(/\s+/);
const OTHER_GPU_OPTIONS = ['gpus-per-socket', 'ntasks-per-gpu', 'tres-per-task'];

type Asked = ReturnType<typeof askedBy>;

/** One job as sbatch's options describe it, on the fewest nodes. Where they leave an amount open, it is the most that a node has. */
export function jobOnPaper(given: SbatchValues, target: Target): Allocation {
  const { config } = target.cluster;
  const largest = largestNode(given, target);
  const asked = askedBy(given);
  const { tasksPerNode = 1, cpusPerTask = 1, gpusPerTask, gpusPerNode } = asked;
  const nodeCount = nodeCountOf(given, asked, largest);
  const tasks = asked.tasks ?? tasksPerNode * nodeCount;
  const isWhole = given('exclusive') === '' || target.partitions.some((one) => one.givesWholeNodes);
  const hasAllCpus = isWhole || mayGetMoreCpus(given, asked, target);
  const hasAllGpus = isWhole || hasAny(given, OTHER_GPU_OPTIONS);
  const tracksMemory = !config || /MEMORY/i.test(configValue(config, 'SelectTypeParameters') ?? '');

  const nodes = range(nodeCount).map((index) => {
    const partOf = (total: number) => Math.ceil((total - index) / nodeCount);
    const ownTasks = Math.max(1, partOf(tasks));
    // Each task may get whole cores.
    const ownCpus = ownTasks * Math.ceil(cpusPerTask / largest.threads) * largest.threads;
    const ownGpus = gpusPerNode ?? (gpusPerTask ? gpusPerTask * ownTasks : partOf(asked.gpus ?? 0));
    const cpus = hasAllCpus ? largest.cpus : ownCpus;
    const gpus = hasAllGpus ? Math.max(largest.installedGpus, ownGpus) : Math.max(0, ownGpus);
    const size = (name: string) => readSize(given(name) ?? '') ?? 0;
    const memoryMiB = size('mem') || size('mem-per-cpu') * cpus || size('mem-per-gpu') * gpus;
    return {
      name: `node${index + 1}`,
      cpus,
      threads: 1,
      memoryMiB: (tracksMemory && (memoryMiB || largest.memoryMiB)) || undefined,
      gpus: plainGpus(gpus),
      gpuParts: parseGpuParts(given('gres') ?? ''),
      gres: parseOtherGres(given('gres') ?? ''),
    };
  });
  const version = configValue(config, 'SLURM_VERSION');
  return {
    kind: 'paper',
    nodes,
    header: { tasks, cpusPerTask, gpusPerTask, gpusPerNode },
    release: version ? releaseOf(version) : NEWEST,
    assumptions: [],
  };
}

/** With no -p, a site's plugin may choose any partition. */
function largestNode(given: SbatchValues, target: Target): typeof ANY_NODE {
  const nodes = given('partition') ? target.nodes : [...target.cluster.hardware.values()];
  if (nodes.length === 0) return ANY_NODE;
  const most = (key: keyof typeof ANY_NODE) => maxOf(nodes, (node) => node[key]);
  return {
    cpus: most('cpus'),
    installedGpus: most('installedGpus'),
    threads: most('threads'),
    memoryMiB: most('memoryMiB'),
  };
}

function askedBy(given: SbatchValues) {
  const number = (name: string) => Number(given(name)) || undefined;
  const gres = given('gres')?.match(/(?<=^|,|gres[/:])gpu\b[^,]*/g);
  const [gpus, gpusPerTask] = [gpuCount(given('gpus')), gpuCount(given('gpus-per-task'))];
  return {
    tasks: number('ntasks') ?? (gpus && gpusPerTask && Math.ceil(gpus / gpusPerTask)),
    tasksPerNode: number('ntasks-per-node'),
    cpusPerTask: number('cpus-per-task'),
    gpus,
    gpusPerTask,
    gpusPerNode: gpuCount(given('gpus-per-node') ?? gres?.join(',')),
  };
}

/** "4", "a100:2,v100:1", or "gpu" for one. */
function gpuCount(list: string | undefined): number | undefined {
  const counts = list?.split(',').map((entry) => Number(/(?:^|[:=])(\d{1,4})$/.exec(entry)?.[1] ?? 1));
  return sum(counts ?? [], (count) => count) || undefined;
}

function nodeCountOf(given: SbatchValues, asked: Asked, largest: typeof ANY_NODE): number {
  // Of a range, Slurm gives as many as it can.
  const stated = Math.max(0, ...(given('nodes')?.match(/\d+/g) ?? []).map(Number));
  const { tasks = 1, cpusPerTask = 1, gpusPerTask, gpus = 0 } = asked;
  const room = Math.min(
    largest.cpus / cpusPerTask,
    gpusPerTask ? largest.installedGpus / gpusPerTask : Infinity,
  );
  const tasksPerNode = asked.tasksPerNode ?? Math.max(1, Math.floor(room));
  const fewest = Math.max(
    hostsNamed(given('nodelist')).length,
    Math.ceil(tasks / tasksPerNode),
    Math.ceil(gpus / (largest.installedGpus || Infinity)),
  );
  return Math.min(MOST_NODES, stated || fewest);
}

function mayGetMoreCpus(given: SbatchValues, asked: Asked, { partitions }: Target): boolean {
  const hasGpus = Boolean(asked.gpus ?? asked.gpusPerTask ?? asked.gpusPerNode);
  const hasMemory = hasAny(given, ['mem', 'mem-per-cpu', 'mem-per-gpu']);
  const addsCpus = ({ addsCpusFor }: Partition) =>
    (addsCpusFor.gpus && hasGpus && !asked.cpusPerTask) || (addsCpusFor.memory && hasMemory);
  return hasAny(given, OTHER_CPU_OPTIONS) || partitions.some(addsCpus);
}

function hasAny(given: SbatchValues, names: string[]): boolean {
  return names.some((name) => given(name) !== undefined);
}
