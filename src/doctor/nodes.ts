import { type Allocation, GPU_VARIABLES } from '../allocation/allocation.ts';
import { foldHosts } from '../base/hostlist.ts';
import { groupBy } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { NodeSet } from '../placement/node-set.ts';
import { allGpusFlag } from '../placement/shared-flags.ts';
import { Probe } from '../probe/probe.ts';
import { tagged } from '../probe/session.ts';
import { piece } from '../shell/scripts.ts';

/** Nodes that look alike from inside a step. */
export interface NodeKind {
  hosts: string;
  bash: string;
  gpuVendor: string | null;
  /** Those that a step with GPUs finds set. */
  gpuVariables: string[];
}

const DESCRIBE = `variables='${GPU_VARIABLES.join(' ')} HIP_VISIBLE_DEVICES'; ${piece('describe_node')}`;

/** Asks a shell on every node. One that does not answer is left out. */
export async function readNodeKinds(allocation: Allocation, env: Environment): Promise<NodeKind[]> {
  const nodeSet = new NodeSet(allocation.nodes);
  const groups = groupBy(allocation.nodes, ({ hetGroup, gpus }) => `${hetGroup} ${gpus.length > 0}`);
  // Before 22.05 a helper would wait for the GPUs of the step that costep runs in.
  const mayHoldGpus = allocation.release.sharesAll || !allocation.inside;
  const described = await Promise.all(
    [...groups.values()].map(async (nodes) => {
      const hosts = nodes.map(({ name }) => name);
      const probe = new Probe(
        allocation,
        env,
        mayHoldGpus ? allGpusFlag(hosts, nodeSet, allocation) : undefined,
      );
      const { answers } = await probe.ask(hosts, DESCRIBE).finally(() => probe.close());
      return hosts.flatMap((host) => {
        const lines = answers.get(host);
        return lines ? [{ host, lines }] : [];
      });
    }),
  );
  return [...groupBy(described.flat(), ({ lines }) => lines.join('\n'))].map(([text, alike]) => {
    const lines = text.split('\n');
    return {
      hosts: foldHosts(alike.map(({ host }) => host)),
      bash: tagged(lines, 'bash')[0] ?? '',
      gpuVendor: tagged(lines, 'vendor')[0] ?? null,
      gpuVariables: tagged(lines, 'variable'),
    };
  });
}
