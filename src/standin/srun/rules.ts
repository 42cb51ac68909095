import type { Allocation } from '../../allocation/allocation.ts';
import { Refusal } from '../../base/errors.ts';
import type { NodeSet } from '../../placement/node-set.ts';
import { place } from '../../placement/place.ts';
import { hasAllTasksThere, type Layout, layoutOf } from '../../placement/plain-srun/layout.ts';
import type { SrunOptions } from '../../placement/plain-srun/options.ts';
import { Pool } from '../../placement/pool.ts';
import { NOTHING, type Shape } from '../../placement/shape.ts';
import { cpuGrants } from './cpus.ts';
import { gpuGrants } from './gpus.ts';
import type { Grant, Question } from './grant.ts';
import { gresGrants } from './gres.ts';
import { memoryGrant } from './memory.ts';

/** What a line gets. */
export interface LineResources extends Question, Record<'cpus' | 'gpus' | 'gres' | 'memory', Grant> {
  shape: Shape;
}

/** The rule table of docs/srun-and-mpirun.md. It refuses a line that it cannot place, which then goes to the real srun. */
export function resourcesOfLine(
  srunOptions: SrunOptions,
  allocation: Allocation,
  nodeSet: NodeSet,
  hostfile?: string[],
): LineResources {
  const layout = layoutOf(srunOptions, allocation, hostfile);
  const jobTasks = allocation.header?.tasks ?? nodeSet.nodes.length;
  const asksWholeNodes = hasAllTasksThere(layout, allocation) || isWrittenForWholeNodes(srunOptions, layout);
  const question = { srunOptions, layout, allocation, nodeSet, jobTasks, asksWholeNodes };
  const choices = gpuGrants(question).flatMap((gpus) =>
    cpuGrants(question, gpus.shape).flatMap((cpus) =>
      gresGrants(question, gpus).map((gres) => combine(question, cpus, gpus, gres)),
    ),
  );
  const nodeCount = layout.shape.fixed ? undefined : layout.nodes.length;
  const fitting = choices.find(({ shape }) => place(new Pool(nodeSet), { ...shape, nodeCount }));
  if (!fitting) throw new Refusal('it does not fit the job');
  return fitting;
}

function isWrittenForWholeNodes(srunOptions: SrunOptions, { ranks }: Layout): boolean {
  const isOneANode =
    srunOptions.onLine('ntasks-per-node') === '1' ||
    (ranks > 1 && srunOptions.onLine('nodes') === String(ranks));
  return !srunOptions.isOnLine('ntasks') || isOneANode || srunOptions.has('whole');
}

function combine(question: Question, cpus: Grant, gpus: Grant, gres: Grant): LineResources {
  const { srunOptions, layout } = question;
  const granted = { ...cpus.shape, ...gpus.shape, ...gres.shape };
  const base: Shape = { ...NOTHING, ...layout.shape, ...granted, hold: 'exclusive' };
  // On fewer nodes, a step that has something on each would get less.
  const hasPerNode = base.allCpus || base.allGpus || base.gpusPerNode > 0 || srunOptions.isOnLine('mem');
  const memory = memoryGrant(question, base);
  const shape = { ...base, ...memory.shape, ...nodesOf(layout, hasPerNode) };
  return { ...question, cpus, gpus, gres, memory, shape };
}

function nodesOf({ nodes, shape, isPacked, isFlexible }: Layout, hasPerNode: boolean): Partial<Shape> {
  if (shape.fixed || (isPacked && nodes.length > 1)) return {};
  return isFlexible && !hasPerNode ? { spreads: true } : { nodeCount: nodes.length };
}
