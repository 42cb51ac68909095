import { type Node, plainGpus } from '../../../src/allocation/allocation.ts';
import { range } from '../../../src/base/lists.ts';
import { NodeSet } from '../../../src/placement/node-set.ts';
import { NOTHING, type Shape } from '../../../src/placement/shape.ts';
import type { Step } from '../../../src/placement/step.ts';
import type { StepOptions } from '../../../src/request/options/table.ts';

/** n1, n2 and so on, each with as many GPUs as CPUs. */
export function nodeSetOf(nodes: number, cpus: number, more: Partial<Node> = {}): NodeSet {
  return new NodeSet(
    range(nodes, 1).map((n) => ({ name: `n${n}`, cpus, threads: 1, gpus: plainGpus(cpus), ...more })),
  );
}

export function shapeOf(stated: Partial<Shape> = {}): Shape {
  return { ...NOTHING, cpusPerRank: 1, hold: 'exclusive', ...stated };
}

/** A step with only what the engine reads. */
export function stepOf(index: number, name: string, shape: Shape, options: Partial<StepOptions> = {}): Step {
  return {
    index,
    name,
    written: name.replace(/\d+$/, ''),
    shape,
    options: { retries: 0, 'on-stall': 'warn', ...options } as StepOptions,
    after: [],
    named: true,
    command: [],
    launcher: 'fake',
    defaulted: { gpus: false, cpus: false },
  };
}
