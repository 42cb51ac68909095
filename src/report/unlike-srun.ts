import type { Allocation } from '../allocation/allocation.ts';
import { unlessRefused } from '../base/errors.ts';
import { maxOf } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { count } from '../base/words.ts';
import type { NodeSet } from '../placement/node-set.ts';
import { place } from '../placement/place.ts';
import {
  hasAllTasksThere,
  type Layout,
  type LessThanSrun,
  layoutOf,
} from '../placement/plain-srun/layout.ts';
import { SrunOptions } from '../placement/plain-srun/options.ts';
import { Pool } from '../placement/pool.ts';
import { type Share, usesGpus } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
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
  const { SLURM_DISTRIBUTION: distribution = 'block', SLURM_CPU_BIND: cpuBinding } = env;
  const gpuBinding = headersGpuBinding(env);
  const lacks = ({ options }: Step, ...flags: string[]) => !handsOn(options['launcher-arg'] ?? [], ...flags);
  const dealsItself = ({ options, shape }: Step) => !options.distribution.isStated && shape.ranks > 1;
  const bindsGpus = (step: Step) => usesGpus(step.shape) && lacks(step, 'gpu-bind', 'tres-bind');
  const setAside: string[] = [];
  if (distribution && distribution !== 'block' && steps.some(dealsItself))
    setAside.push(`--distribution=${distribution}`);
  if (cpuBinding && !env.SLURM_CPU_BIND_TYPE && steps.some((step) => lacks(step, 'cpu-bind', 'cpu_bind')))
    setAside.push(`--cpu-bind=${cpuBinding}`);
  if (gpuBinding && asVisibility(gpuBinding, '').length === 0 && steps.some(bindsGpus))
    setAside.push(`--gpu-bind=${gpuBinding}`);
  return setAside.map(
    (wish) => `the job's ${wish} is set aside. For that, add it to the line, or use costep srun.`,
  );
}

/** A step that names a part of the job with `-n` has asked for less, and needs no note. */
function loneNotes(step: Step, job: Job): string[] {
  const { nodeSet, allocation } = job;
  const layout = layoutUnderSrun(step, job);
  if (!layout || (step.options.ntasks && !hasAllTasksThere(layout, allocation))) return [];
  const { shares = [] } = place(new Pool(nodeSet), step.shape) ?? {};
  const fewerCpus = layout.isExact ? undefined : cpuShortfall(step, shares, nodeSet);
  const first = layoutShortfall(step, shares, layout) ?? fewerCpus;
  const shortfalls = [first, gpuShortfall(step, shares, job)].filter((one) => one !== undefined);
  return shortfalls.map(
    ({ gets, instead, flag }) =>
      `${step.name} gets ${gets}, where srun would give it ${instead}. For that, add ${flag}, or use costep srun.`,
  );
}

/** The ranks and nodes that srun gives a line with the step's options, where that can be foretold. */
function layoutUnderSrun({ options, shape, command }: Step, { allocation, env }: Job): Layout | undefined {
  if (shape.fixed) return undefined;
  const stated = {
    ntasks: options.ntasks,
    nodes: options.nodes && shape.nodeCount,
    'ntasks-per-node': options['ntasks-per-node'],
    'cpus-per-task': options['cpus-per-task'],
    nodelist: shape.required?.join(),
    exclude: shape.excluded?.join(),
  };
  const onLine = Object.entries(stated).flatMap(([name, value]) =>
    value ? [{ name, value: String(value) }] : [],
  );
  return unlessRefused(() => layoutOf(new SrunOptions({ options: onLine, command }, env), allocation));
}

function layoutShortfall(
  { options, shape }: Step,
  shares: Share[],
  layout: Layout,
): LessThanSrun | undefined {
  if (options['ntasks-per-node']) return undefined;
  const { ranks, nodes } = layout;
  if (ranks > shape.ranks)
    return { gets: count(shape.ranks, 'rank'), instead: String(ranks), flag: `-n${ranks}` };
  if (options.nodes || options.nodelist || options.exclude) return undefined;
  const [most, perNode = Infinity] = [maxOf(shares, (share) => share.ranks), layout.shape.maxPerNode];
  if (most > perNode)
    return {
      gets: `${most} ranks on a node`,
      instead: `the job's ${perNode}`,
      flag: `--ntasks-per-node=${perNode}`,
    };
  if (options.ntasks || shares.length >= nodes.length) return undefined;
  return { gets: count(shares.length, 'node'), instead: String(nodes.length), flag: `-N${nodes.length}` };
}

function cpuShortfall(
  { defaulted, shape }: Step,
  shares: Share[],
  nodeSet: NodeSet,
): LessThanSrun | undefined {
  const [share] = shares;
  const node = share && nodeSet.node(share.host);
  if (!defaulted.cpus || !node || share.cores.length * node.threads >= node.cpus) return undefined;
  const each = Math.floor(node.cpus / maxOf(shares, ({ ranks }) => ranks));
  if (each <= 1 || shape.cpusPerRank !== 1) return undefined;
  return { gets: '1 CPU a rank', instead: `the job's ${node.cpus} on a node`, flag: `-c${each}` };
}

function gpuShortfall(
  { defaulted, shape, options }: Step,
  shares: Share[],
  { allocation }: Job,
): LessThanSrun | undefined {
  const isConfined = defaulted.gpus && shape.gpusPerRank > 0 && options['gpu-visibility'] === 'rank';
  const onNode = maxOf(shares, ({ gpus }) => gpus.length);
  const isWished =
    allocation.header?.gpusPerTask || handsOn(options['launcher-arg'] ?? [], 'gpu-bind', 'tres-bind');
  if (!isConfined || isWished || onNode <= shape.gpusPerRank) return undefined;
  const gets = `${count(shape.gpusPerRank, 'GPU')} in each rank's sight`;
  return { gets, instead: `all ${onNode} of the node`, flag: '--gpu-visibility=step' };
}
