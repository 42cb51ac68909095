import { coresOf, type Node } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import { maxOf, minOf, sum } from '../../base/lists.ts';
import { valuesOf } from '../../base/tool.ts';
import { count } from '../../base/words.ts';
import { countIn } from '../../placement/plain-srun/options.ts';
import { type Grant, perTaskVariable, type Question } from './grant.ts';

/** These name CPUs by their numbers on the node, and fail in a step that lacks one of them. */
const CPU_MAP = /\b(map_|mask_|rank)/i;

/** The CPUs that a line may get, best first. `gpus` is what it gets of those. */
export function cpuGrants(question: Question, gpus: Grant['shape']): Grant[] {
  const { srunOptions, layout } = question;
  const { cpusPerTask, threadsPerCore } = layout;
  if (srunOptions.has('cpus-per-gpu') && !cpusPerTask)
    return [{ shape: { ...cpusForGpus(question, gpus), threadsPerCore } }];
  const exact = { cpusPerRank: cpusPerTask ?? 1, threadsPerCore };
  if (layout.isExact) return [{ shape: exact }];

  const whole = { shape: { ...exact, allCpus: true } };
  const part = partOf(question, gpus);
  return part > 0 ? [keptTo(part, question), whole] : [whole];
}

/** The CPUs a rank that costep keeps a line to, or 0 for a line that has its nodes as under srun. */
function partOf(question: Question, gpus: Grant['shape']): number {
  const { srunOptions, layout, nodeSet, jobTasks, asksWholeNodes } = question;
  const binding = srunOptions.onLine('cpu_bind') ?? srunOptions.get('cpu-bind') ?? '';
  if (srunOptions.has('whole') || CPU_MAP.test(binding)) return 0;
  const stated = layout.cpusPerTask ?? countIn(srunOptions.inherited('cpus-per-task'));
  if (!stated) {
    const byTasks = Math.floor(sum(nodeSet.nodes, (node) => usableCpus(node, question)) / jobTasks);
    const parts = [asksWholeNodes ? 0 : byTasks, partByGpus(question, gpus)].filter((part) => part > 0);
    return parts.length > 0 ? Math.min(...parts) : 0;
  }
  // A line that starts all the job's tasks leaves none to run beside it, so the header's -c need not cut it down.
  return layout.ranks >= jobTasks && !srunOptions.isOnLine('cpus-per-task') ? 0 : stated;
}

/** A line that asks for a part of its nodes' GPUs gets that part of their CPUs. */
function partByGpus(question: Question, { gpusPerRank = 0, gpusPerNode = 0 }: Grant['shape']): number {
  const { nodes, mostOnANode } = question.layout;
  const own = gpusPerNode || gpusPerRank * mostOnANode;
  const isAsked = question.srunOptions.isOnLine(
    'gpus',
    'gpus-per-node',
    'gpus-per-task',
    'gres',
    'tres-per-task',
  );
  if (!isAsked || nodes.some(({ gpus }) => gpus.length <= own)) return 0;
  return minOf(nodes, (node) =>
    Math.floor((usableCpus(node, question) * own) / node.gpus.length / mostOnANode),
  );
}

function usableCpus(node: Node, { layout }: Question): number {
  return Math.min(node.cpus, coresOf(node) * (layout.threadsPerCore ?? Infinity));
}

function keptTo(cpus: number, { srunOptions, layout, allocation }: Question): Grant {
  const { nodes, fewestOnANode, threadsPerCore } = layout;
  const onNode = maxOf(nodes, (node) => node.cpus);
  // A step gets whole cores.
  const hasCoresLeft = (node: Node) =>
    Math.ceil((fewestOnANode * cpus) / Math.min(node.threads, threadsPerCore ?? Infinity)) < coresOf(node);
  const less = {
    gets: `${count(cpus, 'CPU')} a rank`,
    instead: `the job's ${count(onNode, 'CPU')} on a node`,
    flag: '--whole',
  };
  const addsCount = cpus > 1 && !srunOptions.isOnLine('cpus-per-task');
  return {
    shape: { cpusPerRank: cpus, threadsPerCore },
    flags: [allocation.release.exactFlag, ...(cpus > 1 ? [`--cpus-per-task=${cpus}`] : [])],
    restored: addsCount
      ? valuesOf(['SLURM_CPUS_PER_TASK', ...perTaskVariable(srunOptions)], srunOptions.env)
      : {},
    less: nodes.some(hasCoresLeft) ? less : undefined,
  };
}

function cpusForGpus({ srunOptions, allocation, layout }: Question, gpus: Grant['shape']): Grant['shape'] {
  const perGpu = countIn(srunOptions.get('cpus-per-gpu')) ?? 1;
  if (!allocation.release.cpusPerGpuImplyExact) throw new Refusal('of --cpus-per-gpu');
  if (gpus.gpusPerRank) return { cpusPerRank: perGpu * gpus.gpusPerRank };
  const each = (perGpu * (gpus.gpusPerNode ?? 0)) / layout.mostOnANode;
  const isEven = each > 0 && Number.isInteger(each) && layout.ranks % layout.nodes.length === 0;
  return isEven ? { cpusPerRank: each } : { cpusPerRank: 1, allCpus: true };
}
