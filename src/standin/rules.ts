import type { Allocation } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { sum } from '../base/lists.ts';
import type { NodeSet } from '../placement/node-set.ts';
import { place } from '../placement/place.ts';
import { Pool } from '../placement/pool.ts';
import { NOTHING, type Shape } from '../placement/shape.ts';
import { cpuGrants, cpusPerTaskSeen } from './cpus.ts';
import { type GpuGrant, gpuGrants } from './gpus.ts';
import type { Grant, Question } from './grant.ts';
import { type Layout, layoutOf } from './layout.ts';
import { memoryGrant } from './memory.ts';
import { countIn, type Wishes } from './wishes.ts';

/** What a line gets. */
export interface Ruling {
  wishes: Wishes;
  layout: Layout;
  shape: Shape;
  cpus: Grant;
  gpus: GpuGrant;
  memory: Grant;
}

/** The rule table of docs/srun.md. It refuses a line that it cannot place, which then goes to the real srun. */
export function ruleOn(
  wishes: Wishes,
  allocation: Allocation,
  nodeSet: NodeSet,
  hostfile?: string[],
): Ruling {
  const cpusPerTask = cpusPerTaskSeen(wishes, allocation.release);
  const layout = layoutOf(wishes, { allocation, cpusPerTask, hostfile });
  const jobTasks = allocation.header?.tasks ?? nodeSet.nodes.length;
  const isAllTasksThere = layout.ranks * nodeSet.cpus >= jobTasks * sum(layout.nodes, ({ cpus }) => cpus);
  const asksWholeNodes = isAllTasksThere || isWrittenForWholeNodes(wishes, layout);
  const question = { wishes, layout, allocation, nodeSet, jobTasks, asksWholeNodes };
  for (const gpus of gpuGrants(question)) {
    for (const cpus of cpuGrants(question, gpus.shape)) {
      const ruling = combine(question, cpus, gpus);
      const alone = { ...ruling.shape, nodeCount: layout.shape.fixed ? undefined : layout.nodes.length };
      if (place(new Pool(nodeSet), alone)) return ruling;
    }
  }
  throw new Refusal('it does not fit the job');
}

function isWrittenForWholeNodes(wishes: Wishes, { ranks }: Layout): boolean {
  const isOneANode = ranks > 1 && wishes.onLine('nodes') === String(ranks);
  return (
    !wishes.isOnLine('ntasks') ||
    countIn(wishes.onLine('ntasks-per-node')) === 1 ||
    isOneANode ||
    wishes.has('whole')
  );
}

function combine(question: Question, cpus: Grant, gpus: GpuGrant): Ruling {
  const { wishes, layout } = question;
  const shape: Shape = {
    ...NOTHING,
    cpusPerRank: 1,
    ...layout.shape,
    ...cpus.shape,
    ...gpus.shape,
    hold: 'exclusive',
  };
  // On fewer nodes, a step that has something on each would get less.
  const hasPerNode = shape.allCpus || shape.allGpus || shape.gpusPerNode > 0 || wishes.isOnLine('mem');
  const memory = memoryGrant(question, shape);
  return {
    ...{ wishes, layout, cpus, gpus, memory },
    shape: { ...shape, ...memory.shape, ...spreadOf(layout, layout.isFlexible && !hasPerNode) },
  };
}

function spreadOf({ nodes, shape, isPacked }: Layout, mayUseFewerNodes: boolean): Partial<Shape> {
  if (shape.fixed || (isPacked && nodes.length > 1)) return {};
  return mayUseFewerNodes ? { spreads: true } : { nodeCount: nodes.length };
}
