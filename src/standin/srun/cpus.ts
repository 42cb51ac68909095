import { coresOf, type Node } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import { maxOf, minOf, sum } from '../../base/lists.ts';
import { count } from '../../base/words.ts';
import { cpusPerTaskSeen, ranksOnANode } from '../../placement/plain-srun/layout.ts';
import { countIn, type SrunOptions } from '../../placement/plain-srun/options.ts';
import type { Question, ResourceGrant } from './grant.ts';

/** These name CPUs by their numbers on the node, and fail in a step that lacks one of them. */
const CPU_MAP = /\b(map_|mask_|rank)/i;

/** The CPUs that a line may get, best first. `gpus` is what it gets of those. */
export function cpuGrants(question: Question, gpus: ResourceGrant['shape']): ResourceGrant[] {
  const { srunOptions, allocation } = question;
  const { release } = allocation;
  const seen = cpusPerTaskSeen(srunOptions, release);
  const threadsPerCore = threadsOf(srunOptions);
  const asSrun = (cpusPerRank: number, allCpus?: true): ResourceGrant => ({
    shape: { cpusPerRank, allCpus, threadsPerCore },
    flags: [],
  });
  if (srunOptions.has('cpus-per-gpu') && !seen) return [asSrun(...cpusForGpus(question, gpus))];
  const isExact = (seen && release.cpusImplyExact) || srunOptions.has('exact', 'exclusive');
  if (isExact) return [asSrun(seen ?? 1)];

  const whole = asSrun(seen ?? 1, true);
  const part = partOf(question, seen, threadsPerCore, gpus);
  return part > 0 ? [keptTo(part, threadsPerCore, question), whole] : [whole];
}

/** The CPUs a rank that costep keeps a line to, or 0 for a line that has its nodes as under srun. */
function partOf(
  question: Question,
  seen: number | undefined,
  threadsPerCore: number | undefined,
  gpus: ResourceGrant['shape'],
): number {
  const { srunOptions, layout, jobTasks, asksWholeNodes } = question;
  const binding = srunOptions.onLine('cpu_bind') ?? srunOptions.get('cpu-bind') ?? '';
  if (srunOptions.has('whole') || CPU_MAP.test(binding)) return 0;
  const stated = seen ?? countIn(srunOptions.inherited('cpus-per-task'));
  if (!stated) {
    const byTasks = asksWholeNodes ? 0 : partOfJob(question, threadsPerCore);
    const parts = [byTasks, partByGpus(question, gpus, threadsPerCore)].filter((part) => part > 0);
    return parts.length > 0 ? Math.min(...parts) : 0;
  }
  // A line that starts all the job's tasks leaves none to run beside it, so the header's -c need not cut it down.
  return layout.ranks >= jobTasks && !srunOptions.isOnLine('cpus-per-task') ? 0 : stated;
}

function keptTo(
  cpus: number,
  threadsPerCore: number | undefined,
  { layout, allocation }: Question,
): ResourceGrant {
  const onNode = maxOf(layout.nodes, (node) => node.cpus);
  const used = ranksOnANode(layout).fewest * cpus;
  // A step gets whole cores.
  const hasCoresLeft = (node: Node) =>
    Math.ceil(used / Math.min(node.threads, threadsPerCore ?? Infinity)) < coresOf(node);
  const less = {
    gets: `${count(cpus, 'CPU')} a rank`,
    instead: `the job's ${count(onNode, 'CPU')} on a node`,
    flag: '--whole',
  };
  return {
    shape: { cpusPerRank: cpus, threadsPerCore },
    flags: [allocation.release.exactFlag, ...(cpus > 1 ? [`--cpus-per-task=${cpus}`] : [])],
    less: layout.nodes.some(hasCoresLeft) ? less : undefined,
  };
}

function partOfJob({ nodeSet, jobTasks }: Question, threadsPerCore = Infinity): number {
  const cpus = sum(nodeSet.nodes, (node) => Math.min(node.cpus, coresOf(node) * threadsPerCore));
  return Math.floor(cpus / jobTasks);
}

/** A line that asks for a part of its nodes' GPUs gets that part of their CPUs. */
function partByGpus(
  { srunOptions, layout }: Question,
  { gpusPerRank = 0, gpusPerNode = 0 }: ResourceGrant['shape'],
  threadsPerCore = Infinity,
): number {
  const { most } = ranksOnANode(layout);
  const own = gpusPerNode || gpusPerRank * most;
  const isAsked = srunOptions.isOnLine('gpus', 'gpus-per-node', 'gpus-per-task', 'gres', 'tres-per-task');
  if (!isAsked || layout.nodes.some(({ gpus }) => gpus.length <= own)) return 0;
  const cpusOf = (node: Node) => Math.min(node.cpus, coresOf(node) * threadsPerCore);
  return minOf(layout.nodes, (node) => Math.floor((cpusOf(node) * own) / node.gpus.length / most));
}

function cpusForGpus(
  { srunOptions, allocation, layout }: Question,
  gpus: ResourceGrant['shape'],
): [number, true?] {
  const perGpu = countIn(srunOptions.get('cpus-per-gpu')) ?? 1;
  if (!allocation.release.cpusPerGpuImplyExact) throw new Refusal('of --cpus-per-gpu');
  if (gpus.gpusPerRank) return [perGpu * gpus.gpusPerRank];
  const each = (perGpu * (gpus.gpusPerNode ?? 0)) / ranksOnANode(layout).most;
  return each > 0 && Number.isInteger(each) && layout.ranks % layout.nodes.length === 0 ? [each] : [1, true];
}

function threadsOf(srunOptions: SrunOptions): number | undefined {
  const usesOneThread = /nomultithread|_bound/.test(srunOptions.get('hint') ?? '');
  return countIn(srunOptions.get('threads-per-core')) ?? (usesOneThread ? 1 : undefined);
}
