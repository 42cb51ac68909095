import { type Allocation, gpusOfJob } from '../allocation/allocation.ts';
import { gpuToolsOnPath } from '../allocation/local-gpus.ts';
import { groupBy } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { NodeSet } from '../placement/node-set.ts';
import { allGpusFlag } from '../placement/shared-flags.ts';
import { type NodeReplies, Probe } from '../probe/probe.ts';

/** Shells that see the job's GPUs, on the nodes that have some. Each starts with the first question to it. */
export class GpuProbes {
  /** Nodes on which one shared step can see all the job's GPUs, with the flag that asks for them. */
  readonly groups: { hosts: string[]; flag: string; probe: Probe }[];

  constructor(
    readonly allocation: Allocation,
    readonly env: Environment,
  ) {
    const nodeSet = new NodeSet(allocation.nodes);
    // One shared step sees one count of GPUs, so nodes that differ, and components, need a step each.
    const groups = groupBy(allocation.nodes, (node) => `${node.hetGroup} ${gpusOfJob(node)}`);
    this.groups = [...groups.values()].map((nodes) => {
      const hosts = nodes.map(({ name }) => name);
      const flag = allocation.release.sharesAll ? allGpusFlag(hosts, nodeSet, allocation) : '--gres=none';
      return { hosts, flag, probe: new Probe(allocation, env, flag) };
    });
  }

  /** Runs one line of bash on at least `hosts`. */
  async ask(hosts: Iterable<string>, script: string): Promise<NodeReplies> {
    const wanted = new Set(hosts);
    const isWanted = (host: string) => wanted.has(host);
    const replies = await Promise.all(
      this.groups.map(({ hosts, probe }) => probe.ask(hosts.filter(isWanted), script)),
    );
    return {
      answers: new Map(replies.flatMap(({ answers }) => [...answers])),
      failures: new Map(replies.flatMap(({ failures }) => [...failures])),
    };
  }

  async close(): Promise<void> {
    await Promise.all(this.groups.map(({ probe }) => probe.close()));
  }
}

/** Whether asking the nodes about their GPUs is worth a step. A login node may lack the tool that they have. */
export function canSeeGpus({ kind, release }: Allocation, env: Environment): boolean {
  if (kind === 'local') return gpuToolsOnPath(env).length > 0;
  return release.sharesAll && (!env.SLURMD_NODENAME || gpuToolsOnPath(env).length > 0);
}
