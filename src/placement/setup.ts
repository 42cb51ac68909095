import { groupBy } from '../base/lists.ts';
import type { NodeSet } from './node-set.ts';
import { fitsIdle } from './place.ts';
import type { Shape } from './shape.ts';
import type { Step } from './step.ts';

/** A setup step with no size of its own has one rank on every node. No Slurm step spans components, so each gets a round. */
export function onEveryNode(step: Step, nodeSet: NodeSet): Step {
  const { options, shape, defaulted } = step;
  if (!options.setup || options.ntasks || options.nodes || options.nodelist || options['ntasks-per-node'])
    return step;
  const nodes = nodeSet.nodes.filter(({ name }) => !shape.excluded?.includes(name));
  // The header's CPUs and GPUs for a task need not be there on every node.
  const least = {
    ...(defaulted.cpus && { cpusPerRank: 1 }),
    ...(defaulted.gpus && { gpusPerRank: 0, gpusPerNode: 0, gpuMiB: 0 }),
  };
  const rounds = [...groupBy(nodes, ({ hetGroup }) => hetGroup).values()].map((own): Shape => {
    const spread = { ...shape, ranks: own.length, nodeCount: own.length, only: own.map(({ name }) => name) };
    return fitsIdle(nodeSet, [spread]) ? spread : { ...spread, ...least };
  });
  return { ...step, shape: rounds[0] ?? shape, rounds };
}
