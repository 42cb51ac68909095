import type { Allocation } from '../allocation/allocation.ts';
import { hetGroupOf, nodesOfComponent } from '../allocation/components.ts';
import { at, Refusal } from '../base/errors.ts';
import { expandHosts, foldHosts } from '../base/hostlist.ts';
import { unique } from '../base/lists.ts';
import { clipped } from '../base/words.ts';
import type { StepOptions } from '../request/options/table.ts';

/**
 * Keeps a step to the component of a heterogeneous job that its options name, and gives it that component's header.
 * A step that names none may go to any, and has the first one's header, as with srun.
 */
export function forComponent(
  options: StepOptions,
  allocation: Allocation,
): { options: StepOptions; allocation: Allocation } {
  const group = chosenGroup(options, allocation);
  if (group === undefined || !allocation.components) return { options, allocation };
  const others = allocation.nodes.filter(({ hetGroup }) => hetGroup !== group).map(({ name }) => name);
  return {
    options: { ...options, exclude: [foldHosts(others), options.exclude].filter(Boolean).join(',') },
    allocation: { ...allocation, header: allocation.components[group]?.header },
  };
}

function chosenGroup(options: StepOptions, allocation: Allocation): number | undefined {
  const { 'het-group': stated, nodelist } = options;
  const last = (allocation.components?.length ?? 1) - 1;
  nodesOfComponent(allocation, stated); // refuses one that the job lacks
  if (last === 0) return undefined;
  const named = nodelist === undefined ? [] : at('-w', () => expandHosts(nodelist));
  const [group, other] = unique([stated, ...named.map((host) => hetGroupOf(allocation, host))]).filter(
    (one) => one !== undefined,
  );
  if (other !== undefined) {
    const own = nodesOfComponent(allocation, group).map(({ name }) => name);
    throw new Refusal(
      `-w names a node of component ${other}, and the step is in component ${group}. A step stays within one component: choose from ${clipped(foldHosts(own), 200)}.`,
    );
  }
  // Such a step fills every node, which can only mean those of one component.
  const takesAllNodes = options['ntasks-per-node'] && !options.ntasks && !options.nodes;
  return group ?? (takesAllNodes ? 0 : undefined);
}
