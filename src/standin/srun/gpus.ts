import type { Node } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import { maxOf, minOf } from '../../base/lists.ts';
import { count } from '../../base/words.ts';
import { fullGpuMask } from '../../placement/holding.ts';
import { type SrunOptions, variablesFor } from '../../placement/plain-srun/options.ts';
import { gpuBindingIn } from '../../request/header.ts';
import type { Grant, LineChange, Question } from './grant.ts';

interface Amount {
  count: number;
  type?: string;
}

/** A header's GPUs for each node or in total. Left to srun, they would make every step ask for them all. */
const POOL = ['gpus', 'gpus-per-node'];

/** The GPUs that a line may get, best first. */
export function gpuGrants(question: Question): Grant[] {
  const { srunOptions, nodeSet, layout, asksWholeNodes } = question;
  const stated = statedGrant(question);
  if (stated) return [stated];
  if (nodeSet.gpus === 0) return [{ shape: {} }];
  const usesAllNodes = layout.nodes.length === nodeSet.nodes.length;
  const whole = { shape: { allGpus: true }, ...hiding(usesAllNodes ? [] : ['gpus'], question) };
  // Any other binding counts on the GPUs that srun gives.
  const bindsFreely = /^(|(verbose,)?(none|closest))$/.test(bindingOf(srunOptions));
  const part = !asksWholeNodes && bindsFreely && partOfJob(question);
  return part ? [part, whole] : [whole];
}

function statedGrant(question: Question): Grant | undefined {
  const { srunOptions, nodeSet, layout } = question;
  const statesOnLine = srunOptions.isOnLine(...POOL, 'gres', 'gpus-per-task');
  const beyondPool = (name: string, inJob: number) => {
    const amount = amountIn(srunOptions.get(name));
    return srunOptions.isOnLine(name) || (!statesOnLine && amount?.count !== inJob) ? amount : undefined;
  };
  const perTask = perTaskOf(srunOptions);
  const onPoorest = minOf(nodeSet.nodes, ({ gpus }) => gpus.length);
  const ownPerNode = beyondPool('gpus-per-node', onPoorest);
  const perNode = ownPerNode ?? gresOf(srunOptions);
  const total = beyondPool('gpus', nodeSet.gpus);
  const isCountedTwice = total
    ? perNode || (perTask && perTask.count * layout.ranks !== total.count)
    : perTask && perNode?.count && perTask.count * layout.mostOnANode > perNode.count;
  if (isCountedTwice) throw new Refusal('it counts its GPUs in two ways');
  const hidden = hiding([...(total ? [] : ['gpus']), ...(ownPerNode ? [] : ['gpus-per-node'])], question);
  if (perNode) return { ...hidden, shape: { gpusPerNode: perNode.count, gpuType: perNode.type } };
  if (perTask) return { ...hidden, ...perTaskGrant(perTask, question) };
  return total && { ...hidden, ...totalGrant(total, question), ...overruledTotal(total, question) };
}

/** An older srun goes by the header's `--gpus-per-node`, whatever total the line states. */
function overruledTotal(total: Amount, question: Question): Partial<Grant> {
  const { srunOptions, allocation, layout } = question;
  if (allocation.release.linesGpusBeatJobs || !srunOptions.has('gpus-per-node')) return {};
  return { less: lessThanNode(total.count / layout.nodes.length, count(total.count, 'GPU'), question) };
}

function perTaskGrant({ count: each, type }: Amount, question: Question): Grant {
  const { srunOptions, allocation, layout } = question;
  if (!srunOptions.has('ntasks', 'ntasks-per-node') && srunOptions.has(...POOL))
    throw new Refusal('its GPUs set its rank count');
  const inherits = (name: string) => !srunOptions.isOnLine(name) && srunOptions.has(name);
  const isBound = allocation.release.bindsGpus && bindingOf(srunOptions) === '';
  // Slurm does not bind a node's only rank, which then sees all that its step inherits.
  const seesPool = isBound ? layout.fewestOnANode === 1 && inherits('gpus-per-node') : POOL.some(inherits);
  const less = lessThanNode(each * layout.fewestOnANode, `${count(each, 'GPU')} a rank`, question);
  return {
    shape: { gpusPerRank: each, gpuType: type },
    confinesRanks: isBound && each > 0,
    less: seesPool ? less : undefined,
  };
}

/** srun gives a total's GPUs to the first nodes, and one to each of the others, wherever the ranks are. */
function totalGrant({ count: total, type: gpuType }: Amount, question: Question): Grant {
  const { layout, allocation, nodeSet } = question;
  const { nodes, ranks } = layout;
  if (nodes.length === 1 && allocation.release.capsGpuRequests)
    return { shape: { gpusPerNode: total, gpuType } };
  if (total === nodeSet.gpus && nodes.length === allocation.nodes.length) return { shape: { allGpus: true } };
  const first = Math.min(total - nodes.length + 1, nodes[0]?.gpus.length ?? 0);
  const instead = `${count(first, 'GPU')} on its first node`;
  const less = (onFirst: number, gets: string) =>
    onFirst < first ? { gets, instead, flag: '--gpus-per-node' } : undefined;
  const [gpusPerNode, gpusPerRank] = [total / nodes.length, total / ranks];
  if (Number.isInteger(gpusPerNode))
    return part({ gpusPerNode, gpuType }, less(gpusPerNode, `${count(gpusPerNode, 'GPU')} a node`), question);
  if (!Number.isInteger(gpusPerRank) || !canDealGpus(question))
    throw new Refusal('its GPUs do not divide evenly');
  const gets = `${count(gpusPerRank, 'GPU')} a rank`;
  return part({ gpusPerRank, gpuType }, less(gpusPerRank * layout.mostOnANode, gets), question);
}

function partOfJob(question: Question): Grant | undefined {
  const { nodeSet, jobTasks, layout, allocation } = question;
  const gpuType = allocation.header?.gpuType;
  const gpusPerRank = Math.floor(nodeSet.gpus / jobTasks);
  if (gpusPerRank > 0 && canDealGpus(question)) {
    const gets = `${count(gpusPerRank, 'GPU')} a rank`;
    return part(
      { gpusPerRank, gpuType },
      lessThanNode(gpusPerRank * layout.fewestOnANode, gets, question),
      question,
    );
  }
  const gpusPerNode = Math.floor((layout.mostOnANode * nodeSet.gpus) / jobTasks);
  const less = lessThanNode(gpusPerNode, `${count(gpusPerNode, 'GPU')} a node`, question);
  return gpusPerNode > 0 ? part({ gpusPerNode, gpuType }, less, question) : undefined;
}

/** Unequal counts on a step's nodes take `--gpus-per-task`, and a binding of costep's own to undo its confinement. */
function canDealGpus({ srunOptions, allocation: { release, nodes } }: Question): boolean {
  return bindingOf(srunOptions) === '' && (!release.bindsGpus || Boolean(fullGpuMask(nodes)));
}

/** Each rank of such a line sees all its step's GPUs on the node. */
function part(shape: Grant['shape'], less: Grant['less'], question: Question): Grant {
  return { shape, less, isPart: true, ...hiding(POOL, question) };
}

/** Keeps these options from srun. The ranks still see the variables that srun would have given them. */
function hiding(names: string[], { srunOptions, allocation }: Question): LineChange {
  const value = (name: string) =>
    allocation.release.exportsLinesGpus ? srunOptions.get(name) : srunOptions.inherited(name);
  const seen = names.flatMap((name) => variablesFor(name).map((variable) => [variable, value(name)]));
  const env = Object.fromEntries(seen.map(([variable]) => [variable, undefined]));
  return { drops: names, env, restored: Object.fromEntries(seen) };
}

function lessThanNode(fewest: number, gets: string, { layout, allocation }: Question): Grant['less'] {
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
