import type { Allocation } from '../allocation/allocation.ts';
import { maxOf, sum } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { count } from '../base/words.ts';
import type { NodeSet } from '../placement/node-set.ts';
import { place } from '../placement/place.ts';
import { Pool } from '../placement/pool.ts';
import { type Share, usesGpus } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import { isAllTasksThere } from '../placement/whole-nodes.ts';
import { asVisibility, headersGpuBinding } from '../request/header.ts';
import { handsOn } from '../request/options/srun.ts';

interface Job {
  allocation: Allocation;
  nodeSet: NodeSet;
  env: Environment;
}

/** Where `costep run` gives less than srun would, or sets a wish of the job's header aside. */
export function unlikeSrunNotes(steps: Step[], lone: boolean, job: Job): string[] {
  const { kind, inside, components } = job.allocation;
  const [first] = steps;
  if (!first) return [];
  const pointer = steps.length === 1 ? componentsNote(first) : [];
  if (kind !== 'slurm' || inside || components) return pointer;
  const bySrun = steps.filter(({ launcher }) => launcher === 'srun');
  return [
    ...pointer,
    ...(lone && first.launcher === 'srun' && first.shape.hold !== 'none' ? loneNotes(first, job) : []),
    ...headerNotes(bySrun, job.env),
  ];
}

function componentsNote({ command }: Step): string[] {
  const hasOptions = command.some(
    (word, i) => word === ':' && /^-(-[a-z]|[nNcGJw])/.test(command[i + 1] ?? ''),
  );
  return hasOptions
    ? [
        '":" and what follows it are arguments here. Use --and for two steps, or costep srun for one step of two programs.',
      ]
    : [];
}

function headerNotes(steps: Step[], env: Environment): string[] {
  const lacking = (...flags: string[]) =>
    steps.filter(({ options }) => !handsOn(options['launcher-arg'] ?? [], ...flags));
  const gpuBinding = headersGpuBinding(env);
  const srunOptions: [flag: string, value: string | undefined, setAsideBy: () => Step[]][] = [
    [
      '--distribution',
      env.SLURM_DISTRIBUTION === 'block' ? undefined : env.SLURM_DISTRIBUTION,
      () => steps.filter(({ options, shape }) => !options.distribution.isStated && shape.ranks > 1),
    ],
    [
      '--cpu-bind',
      env.SLURM_CPU_BIND_TYPE ? undefined : env.SLURM_CPU_BIND,
      () => lacking('cpu-bind', 'cpu_bind'),
    ],
    [
      '--gpu-bind',
      asVisibility(gpuBinding, '').length > 0 ? undefined : gpuBinding,
      () => lacking('gpu-bind', 'tres-bind').filter(({ shape }) => usesGpus(shape)),
    ],
  ];
  return srunOptions.flatMap(([flag, value, setAsideBy]) =>
    value && setAsideBy().length > 0
      ? [`the job's ${flag}=${value} is set aside. For that, add it to the line, or use costep srun.`]
      : [],
  );
}

/** A step that names a part of the job with `-n` has asked for less, and needs no note. */
function loneNotes(step: Step, job: Job): string[] {
  const { nodeSet, allocation } = job;
  const { shares = [] } = place(new Pool(nodeSet), step.shape) ?? {};
  const nodesCpus = sum(shares, ({ host }) => nodeSet.node(host)?.cpus ?? 0);
  const jobTasks = allocation.header?.tasks ?? 0;
  if (step.options.ntasks && !isAllTasksThere(step.shape.ranks, nodesCpus, jobTasks, nodeSet)) return [];
  const fewerRanks = rankShortfall(step, shares, job);
  const shortfalls = fewerRanks
    ? [fewerRanks]
    : [layoutShortfall(step, shares, job) ?? cpuShortfall(step, shares, nodeSet)];
  return [...shortfalls, gpuShortfall(step, shares, job)].flatMap((shortfall) =>
    shortfall
      ? [
          `${step.name} gets ${shortfall[0]}, where srun would give it ${shortfall[1]}. For that, add ${shortfall[2]}, or use costep srun.`,
        ]
      : [],
  );
}

type Shortfall = [gets: string, instead: string, flag: string] | undefined;

function rankShortfall({ options, shape }: Step, shares: Share[], { env, allocation }: Job): Shortfall {
  if (options.ntasks || options['ntasks-per-node'] || shape.fixed) return undefined;
  const perNode = Number(env.SLURM_NTASKS_PER_NODE);
  const byNodes = perNode && (allocation.release.perNodeBeatsJobTasks || !env.SLURM_NTASKS) && options.nodes;
  const ranks = byNodes ? perNode * shares.length : Number(env.SLURM_NTASKS);
  return ranks > shape.ranks ? [count(shape.ranks, 'rank'), String(ranks), `-n${ranks}`] : undefined;
}

function layoutShortfall({ options, shape }: Step, shares: Share[], { env, nodeSet }: Job): Shortfall {
  if (options.nodes || options.nodelist || options.exclude || shape.maxPerNode || shape.fixed)
    return undefined;
  const nodes = Math.min(shape.ranks, nodeSet.nodes.length);
  const most = maxOf(shares, ({ ranks }) => ranks);
  const perNode = Number(env.SLURM_NTASKS_PER_NODE);
  if (most > perNode)
    return [`${most} ranks on a node`, `the job's ${perNode}`, `--ntasks-per-node=${perNode}`];
  const isCrowded = !options.ntasks && shares.length < nodes;
  return isCrowded ? [count(shares.length, 'node'), String(nodes), `-N${nodes}`] : undefined;
}

function cpuShortfall({ defaulted, shape }: Step, shares: Share[], nodeSet: NodeSet): Shortfall {
  const [share] = shares;
  const node = share && nodeSet.node(share.host);
  if (!defaulted.cpus || !node || share.cores.length * node.threads >= node.cpus) return undefined;
  const each = Math.floor(node.cpus / maxOf(shares, ({ ranks }) => ranks));
  return each > shape.cpusPerRank && shape.cpusPerRank === 1
    ? ['1 CPU a rank', `the job's ${node.cpus} on a node`, `-c${each}`]
    : undefined;
}

function gpuShortfall({ defaulted, shape, options }: Step, shares: Share[], { allocation }: Job): Shortfall {
  const isConfined = defaulted.gpus && shape.gpusPerRank > 0 && options['gpu-visibility'] === 'rank';
  const onNode = maxOf(shares, ({ gpus }) => gpus.length);
  const isWished =
    allocation.header?.gpusPerTask || handsOn(options['launcher-arg'] ?? [], 'gpu-bind', 'tres-bind');
  if (!isConfined || isWished || onNode <= shape.gpusPerRank) return undefined;
  const gets = `${count(shape.gpusPerRank, 'GPU')} in each rank's sight`;
  return [gets, `all ${onNode} of the node`, '--gpu-visibility=step'];
}
