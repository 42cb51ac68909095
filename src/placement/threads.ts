import { groupBy, maxOf, oncePerObject, sum } from '../base/lists.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { Request } from '../request/request.ts';
import type { NodeSet } from './node-set.ts';
import type { Step } from './step.ts';

/** Sets `threads` of each step that runs beside others, or whose CPUs the user has counted. */
export function setThreadCounts(steps: Step[], request: Request, isLocal: boolean, nodeSet: NodeSet): void {
  const claiming = steps.filter(({ shape }) => shape.hold !== 'none');
  for (const step of claiming)
    if (!request.lone || !step.defaulted.cpus) step.threads = step.shape.cpusPerRank;
  if (!isLocal) return;
  for (const stage of stagesOf(steps)) {
    const cpus = mostCpusAtOnce(stage, request, nodeSet);
    const threads = Math.max(1, Math.floor(nodeSet.cpus / cpus));
    for (const step of stage) {
      const isAlone = request.lone && step.shape.ranks === 1;
      if (step.defaulted.cpus && step.shape.hold !== 'none' && !isAlone) step.threads = threads;
    }
  }
}

/** The steps by the length of the longest chain before them. */
function stagesOf(steps: Step[]): Step[][] {
  if (steps.every(({ after }) => after.length === 0)) return [steps];
  const depths: number[] = [];
  const depthAfter = oncePerObject((after: readonly number[]) =>
    Math.max(0, 1 + maxOf(after, (need) => depths[need] ?? 0)),
  );
  for (const { index, after } of inDependencyOrder(steps)) depths[index] = depthAfter(after);
  return [...groupBy(steps, ({ index }) => depths[index]).values()];
}

/** The CPUs that those steps claim when as many run as can. Under `--stream` there may be any number of them. */
function mostCpusAtOnce(stage: Step[], { options, stream }: Request, nodeSet: NodeSet): number {
  const { 'max-parallel': maxParallel = Infinity } = options;
  const cpusOf = ({ shape }: Step) => (shape.hold === 'none' ? 0 : shape.ranks * shape.cpusPerRank);
  const byShape = groupBy(stage, ({ shape }) => shape);
  const byGpus = sum(byShape, ([shape, alike]) => {
    const gpus = shape.ranks * (shape.gpuPart ?? shape.gpusPerRank) + shape.gpusPerNode;
    const count = stream ? nodeSet.cpus : alike.length;
    return cpusOf(alike[0] as Step) * Math.min(count, gpus ? Math.floor(nodeSet.gpus / gpus) : count);
  });
  const byMaxParallel = maxParallel * Math.max(1, maxOf(stage, cpusOf));
  return Math.max(1, Math.min(byGpus, byMaxParallel));
}
