import type { Node } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import { maxOf, minOf } from '../../base/lists.ts';
import { count } from '../../base/words.ts';
import { fullGpuMask } from '../../placement/holding.ts';
import type { Layout } from '../../placement/plain-srun/layout.ts';
import { ranksOnANode } from '../../placement/plain-srun/layout.ts';
import type { SrunOptions } from '../../placement/plain-srun/options.ts';
import { gpuBindingIn } from '../../request/header.ts';
import type { Question, ResourceGrant } from './grant.ts';

/** `isPart`: each rank counts for `gpusPerRank`, and sees its step's on the node. The flags depend on the placement. */
export interface GpuGrant extends ResourceGrant {
  isPart?: boolean;
  /** The line's binding lets each rank see all the step's GPUs on its node. */
  isUnbound?: boolean;
}

interface Amount {
  count: number;
  type?: string;
}

/** A header's GPUs for each node or in total. Left to srun, they would make every step ask for them all. */
const POOL = ['gpus', 'gpus-per-node'];

/** The GPUs that a line may get, best first. */
export function gpuGrants(question: Question): GpuGrant[] {
  const { srunOptions, nodeSet, layout, asksWholeNodes } = question;
  const stated = statedGrant(question);
  if (stated) return [stated];
  if (nodeSet.gpus === 0) return [{ shape: {}, flags: [] }];
  const usesAllNodes = layout.nodes.length === nodeSet.nodes.length;
  const whole = { shape: { allGpus: true }, flags: [], hides: usesAllNodes ? [] : ['gpus'] };
  // Any other binding counts on the GPUs that srun gives.
  const bindsFreely = /^(|(verbose,)?(none|closest))$/.test(bindingOf(srunOptions));
  const part = !asksWholeNodes && bindsFreely && partOfJob(question);
  return part ? [part, whole] : [whole];
}

function statedGrant(question: Question): GpuGrant | undefined {
  const { srunOptions, nodeSet, layout } = question;
  const inJob = { gpus: nodeSet.gpus, 'gpus-per-node': minOf(nodeSet.nodes, ({ gpus }) => gpus.length) };
  const statesOnLine = srunOptions.isOnLine(...POOL, 'gres', 'gpus-per-task');
  const beyondPool = (name: keyof typeof inJob) => {
    const amount = amountIn(srunOptions.get(name));
    return srunOptions.isOnLine(name) || (!statesOnLine && amount?.count !== inJob[name])
      ? amount
      : undefined;
  };
  const perTask = perTaskOf(srunOptions);
  const perNode = beyondPool('gpus-per-node') ?? gresOf(srunOptions);
  const total = beyondPool('gpus');
  const hides = POOL.filter((name) => !beyondPool(name as keyof typeof inJob));
  if (isCountedTwice({ total, perNode, perTask }, layout))
    throw new Refusal('it counts its GPUs in two ways');
  if (perNode) return { shape: { gpusPerNode: perNode.count, gpuType: perNode.type }, flags: [], hides };
  if (perTask) return { ...perTaskGrant(perTask, question), hides };
  return total && { hides, ...totalGrant(total, question), ...overruledTotal(total, question) };
}

function isCountedTwice(
  { total, perNode, perTask }: Partial<Record<'total' | 'perNode' | 'perTask', Amount>>,
  layout: Layout,
): boolean {
  if (total) return Boolean(perNode || (perTask && perTask.count * layout.ranks !== total.count));
  return Boolean(perTask && perNode?.count && perTask.count * ranksOnANode(layout).most > perNode.count);
}

/** An older srun goes by the header's `--gpus-per-node`, whatever total the line states. */
function overruledTotal(total: Amount, question: Question): Partial<ResourceGrant> {
  const { srunOptions, allocation, layout } = question;
  if (allocation.release.linesGpusBeatJobs || !srunOptions.has('gpus-per-node')) return {};
  return { less: lessThanNode(total.count / layout.nodes.length, count(total.count, 'GPU'), question) };
}

function perTaskGrant({ count: each, type }: Amount, question: Question): GpuGrant {
  const { srunOptions, allocation, layout } = question;
  if (!srunOptions.has('ntasks', 'ntasks-per-node') && srunOptions.has(...POOL))
    throw new Refusal('its GPUs set its rank count');
  const inherits = (name: string) => !srunOptions.isOnLine(name) && srunOptions.has(name);
  const isUnbound = !allocation.release.bindsGpus || bindingOf(srunOptions) !== '';
  const { fewest } = ranksOnANode(layout);
  // Slurm does not bind a node's only rank, which then sees all that its step inherits.
  const seesPool = isUnbound ? POOL.some(inherits) : fewest === 1 && inherits('gpus-per-node');
  return {
    shape: { gpusPerRank: each, gpuType: type },
    isUnbound,
    flags: [],
    less: seesPool ? lessThanNode(each * fewest, `${count(each, 'GPU')} a rank`, question) : undefined,
  };
}

/** srun gives a total's GPUs to the first nodes, and one to each of the others, wherever the ranks are. */
function totalGrant({ count: total, type }: Amount, question: Question): GpuGrant {
  const { layout, allocation } = question;
  const { nodes, ranks } = layout;
  if (nodes.length === 1 && allocation.release.capsGpuRequests)
    return { shape: { gpusPerNode: total, gpuType: type }, flags: [] };
  if (total === question.nodeSet.gpus && nodes.length === allocation.nodes.length)
    return { shape: { allGpus: true }, flags: [] };
  const first = Math.min(total - nodes.length + 1, nodes[0]?.gpus.length ?? 0);
  const less = (onFirst: number, gets: string) =>
    onFirst < first
      ? { gets, instead: `${count(first, 'GPU')} on its first node`, flag: '--gpus-per-node' }
      : undefined;
  if (total % nodes.length === 0) {
    const each = total / nodes.length;
    return { ...onEachNode(each, type), less: less(each, `${count(each, 'GPU')} a node`) };
  }
  if (total % ranks !== 0 || !canDealGpus(question)) throw new Refusal('its GPUs do not divide evenly');
  const each = total / ranks;
  const gets = `${count(each, 'GPU')} a rank`;
  return { ...byRank(each, type), less: less(each * ranksOnANode(layout).most, gets) };
}

function partOfJob(question: Question): GpuGrant | undefined {
  const { nodeSet, jobTasks, layout, allocation } = question;
  const type = allocation.header?.gpuType;
  const each = Math.floor(nodeSet.gpus / jobTasks);
  if (each > 0 && canDealGpus(question)) {
    const less = lessThanNode(each * ranksOnANode(layout).fewest, `${count(each, 'GPU')} a rank`, question);
    return { ...byRank(each, type), less };
  }
  const onNode = Math.floor((ranksOnANode(layout).most * nodeSet.gpus) / jobTasks);
  if (onNode === 0) return undefined;
  return {
    ...onEachNode(onNode, type),
    less: lessThanNode(onNode, `${count(onNode, 'GPU')} a node`, question),
  };
}

/** Unequal counts on a step's nodes take `--gpus-per-task`, and a binding of costep's own to undo its confinement. */
function canDealGpus({ srunOptions, allocation }: Question): boolean {
  return (
    bindingOf(srunOptions) === '' && (!allocation.release.bindsGpus || Boolean(fullGpuMask(allocation.nodes)))
  );
}

function byRank(gpusPerRank: number, gpuType?: string): GpuGrant {
  return { shape: { gpusPerRank, gpuType }, flags: [], hides: POOL, isPart: true };
}

function onEachNode(gpusPerNode: number, gpuType?: string): GpuGrant {
  return { shape: { gpusPerNode, gpuType }, flags: [], hides: POOL, isPart: true };
}

function lessThanNode(fewest: number, gets: string, { layout, allocation }: Question): ResourceGrant['less'] {
  // An exclusive job has all its nodes' GPUs, but its steps inherit the header's count.
  const inherited = ({ gpus }: Node) => Math.min(gpus.length, allocation.header?.gpusPerNode ?? Infinity);
  const onNode = maxOf(layout.nodes, inherited);
  const flag = `--gpus-per-node=${minOf(layout.nodes, inherited)}`;
  return fewest < onNode ? { gets, instead: `the job's ${count(onNode, 'GPU')} on a node`, flag } : undefined;
}

function perTaskOf(srunOptions: SrunOptions): Amount | undefined {
  const inTres = (text?: string) => /(?:^|,)gres\/gpu[:=]([^,]+)/.exec(text ?? '')?.[1]?.replace('=', ':');
  return amountIn(
    srunOptions.onLine('gpus-per-task') ??
      inTres(srunOptions.onLine('tres-per-task')) ??
      srunOptions.inherited('gpus-per-task') ??
      inTres(srunOptions.inherited('tres-per-task')),
  );
}

/** A step that names any generic resource inherits none, so one that names no GPU gets none. */
function gresOf(srunOptions: SrunOptions): Amount | undefined {
  const list = srunOptions.get('gres');
  if (list === undefined) return undefined;
  const [entry, second] = list.split(',').filter((one) => /^(gres[/:])?gpu(:|$)/.test(one));
  if (second) throw new Refusal('it asks for several types of GPU');
  if (!entry) return /^none$/i.test(list) || !perTaskOf(srunOptions) ? { count: 0 } : undefined;
  const rest = entry.replace(/^(gres[/:])?gpu:?/, '');
  return amountIn(/(^|:)\d+$/.test(rest) ? rest : `${rest && `${rest}:`}1`);
}

function amountIn(text: string | undefined): Amount | undefined {
  if (text === undefined) return undefined;
  const [, type, amount] = /^(?:([^:,]+):)?(\d{1,6})$/.exec(text) ?? [];
  if (!amount) throw new Refusal(`costep does not read ${text} as a count of GPUs`);
  return { count: Number(amount), type };
}

function bindingOf(srunOptions: SrunOptions): string {
  return srunOptions.get('gpu-bind') ?? gpuBindingIn(srunOptions.get('tres-bind')) ?? '';
}
