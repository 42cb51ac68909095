import type { Allocation } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import type { NodeSet } from '../../placement/node-set.ts';
import { place } from '../../placement/place.ts';
import {
  cpusPerTaskSeen,
  hasAllTasksThere,
  type Layout,
  layoutOf,
} from '../../placement/plain-srun/layout.ts';
import { countIn, type SrunOptions } from '../../placement/plain-srun/options.ts';
import { Pool } from '../../placement/pool.ts';
import { NOTHING, type Shape } from '../../placement/shape.ts';
import { cpuGrants } from './cpus.ts';
import { type GpuGrant, gpuGrants } from './gpus.ts';
import type { Question, ResourceGrant } from './grant.ts';
import { type GresGrant, gresGrants } from './gres.ts';
import { memoryGrant } from './memory.ts';

/** What a line gets. */
export interface LineResources {
  srunOptions: SrunOptions;
  layout: Layout;
  shape: Shape;
  cpus: ResourceGrant;
  gpus: GpuGrant;
  gres: GresGrant;
  memory: ResourceGrant;
}

/** The rule table of docs/srun-and-mpirun.md. It refuses a line that it cannot place, which then goes to the real srun. */
export function resourcesOfLine(
  srunOptions: SrunOptions,
  allocation: Allocation,
  nodeSet: NodeSet,
  hostfile?: string[],
): LineResources {
  const cpusPerTask = cpusPerTaskSeen(srunOptions, allocation.release);
  const layout = layoutOf(srunOptions, { allocation, cpusPerTask, hostfile });
  const jobTasks = allocation.header?.tasks ?? nodeSet.nodes.length;
  const asksWholeNodes = hasAllTasksThere(layout, allocation) || isWrittenForWholeNodes(srunOptions, layout);
  const question = { srunOptions, layout, allocation, nodeSet, jobTasks, asksWholeNodes };
  const choices = gpuGrants(question).flatMap((gpus) =>
    cpuGrants(question, gpus.shape).flatMap((cpus) =>
      gresGrants(question, gpus).map((gres) => ({ cpus, gpus, gres })),
    ),
  );
  for (const { cpus, gpus, gres } of choices) {
    const resources = combine(question, cpus, gpus, gres);
    const alone = { ...resources.shape, nodeCount: layout.shape.fixed ? undefined : layout.nodes.length };
    if (place(new Pool(nodeSet), alone)) return resources;
  }
  throw new Refusal('it does not fit the job');
}

function isWrittenForWholeNodes(srunOptions: SrunOptions, { ranks }: Layout): boolean {
  const isOneANode = ranks > 1 && srunOptions.onLine('nodes') === String(ranks);
  return (
    !srunOptions.isOnLine('ntasks') ||
    countIn(srunOptions.onLine('ntasks-per-node')) === 1 ||
    isOneANode ||
    srunOptions.has('whole')
  );
}

function combine(question: Question, cpus: ResourceGrant, gpus: GpuGrant, gres: GresGrant): LineResources {
  const { srunOptions, layout } = question;
  const shape: Shape = {
    ...NOTHING,
    cpusPerRank: 1,
    ...layout.shape,
    ...cpus.shape,
    ...gpus.shape,
    ...gres.shape,
    hold: 'exclusive',
  };
  // On fewer nodes, a step that has something on each would get less.
  const hasPerNode = shape.allCpus || shape.allGpus || shape.gpusPerNode > 0 || srunOptions.isOnLine('mem');
  const memory = memoryGrant(question, shape);
  return {
    ...{ srunOptions, layout, cpus, gpus, gres, memory },
    shape: { ...shape, ...memory.shape, ...spreadOf(layout, layout.isFlexible && !hasPerNode) },
  };
}

function spreadOf({ nodes, shape, isPacked }: Layout, mayUseFewerNodes: boolean): Partial<Shape> {
  if (shape.fixed || (isPacked && nodes.length > 1)) return {};
  return mayUseFewerNodes ? { spreads: true } : { nodeCount: nodes.length };
}
