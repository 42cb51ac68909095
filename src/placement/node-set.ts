import type { Node } from '../allocation/allocation.ts';
import { sum, unique } from '../base/lists.ts';

/** The nodes that steps may use, and the facts about them that all their pools share. It never changes. */
export class NodeSet {
  readonly index: Map<string, number>;
  readonly gpuCounts: number[];
  readonly cpus: number;
  readonly gpus: number;

  /** Some networks, such as Slingshot, allow only `stepsPerNode` steps on a node at a time. */
  constructor(
    readonly nodes: readonly Node[],
    readonly stepsPerNode = Infinity,
  ) {
    this.index = new Map(nodes.map(({ name }, index) => [name, index]));
    this.gpuCounts = unique(nodes.map(({ gpus }) => gpus.length))
      .filter(Boolean)
      .sort((a, b) => a - b);
    this.cpus = sum(nodes, ({ cpus }) => cpus);
    this.gpus = sum(nodes, ({ gpus }) => gpus.length);
  }

  node(host: string): Node | undefined {
    return this.nodes[this.index.get(host) ?? -1];
  }
}
