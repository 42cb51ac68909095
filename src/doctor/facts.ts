import { type Allocation, GPU_VARIABLES } from '../allocation/allocation.ts';
import { foldHosts } from '../base/hostlist.ts';
import { groupBy } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { clipped, printable } from '../base/words.ts';
import { NodeSet } from '../placement/node-set.ts';
import { allGpusFlag } from '../placement/shared-flags.ts';
import { Probe } from '../probe/probe.ts';
import { tagged } from '../probe/session.ts';
import { piece } from '../shell/scripts.ts';
import { LEAKED } from '../slurm/leaked-variables.ts';
import { configValue } from '../slurm/scontrol.ts';

/** Nodes that look alike from inside a step. */
export interface NodeKind {
  hosts: string;
  bash: string;
  gpuVendor: string | null;
  /** Those that a step with GPUs finds set. */
  gpuVariables: string[];
}

const DESCRIBE = `variables='${GPU_VARIABLES.join(' ')} HIP_VISIBLE_DEVICES'; ${piece('describe_node')}`;

const SETTINGS = [
  'SelectType',
  'SelectTypeParameters',
  'TaskPlugin',
  'ProctrackType',
  'LaunchParameters',
  'MpiDefault',
  'DefMemPerCPU',
  'DefMemPerNode',
  'AccountingStorageType',
  'GresTypes',
  'SwitchType',
  'MaxStepCount',
  'WaitTime',
];

const SHAPING =
  /^(SLURM_(HINT|THREADS_PER_CORE|JOB_CPUS_PER_NODE|GPUS_ON_NODE|STEP_ID|HET_SIZE)|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|ZE_AFFINITY_MASK|GPU_DEVICE_ORDINAL)$/;

/** The site's settings that decide whether steps overlap, from `scontrol show config`. */
export function settingsIn(config: string): Record<string, string> {
  return Object.fromEntries(
    SETTINGS.flatMap((key) => {
      const value = configValue(config, key);
      if (value !== '(null)') return value ? [[key, value]] : [];
      return key === 'SwitchType' ? [[key, 'switch/none']] : [];
    }),
  );
}

/** Only variables that are known to shape a step are shown, so that the report can go into a ticket. */
export function inheritedIn(env: Environment): Record<string, string> {
  const shown = Object.entries(env).filter(
    ([name]) => (LEAKED.test(name) && !/_(PTY|CPU_BIND)_/.test(name)) || SHAPING.test(name),
  );
  return Object.fromEntries(shown.sort().map(([name, value = '']) => [name, clipped(printable(value), 80)]));
}

/** Asks a shell on every node. One that does not answer is left out. */
export async function readNodeKinds(allocation: Allocation, env: Environment): Promise<NodeKind[]> {
  const nodeSet = new NodeSet(allocation.nodes);
  const groups = groupBy(allocation.nodes, ({ hetGroup, gpus }) => `${hetGroup} ${gpus.length > 0}`);
  // Before 22.05 a helper would wait for the GPUs of the step that costep runs in.
  const mayHoldGpus = allocation.release.sharesAll || !allocation.inside;
  const describe = async (hosts: string[]) => {
    const probe = new Probe(
      allocation,
      env,
      mayHoldGpus ? allGpusFlag(hosts, nodeSet, allocation) : undefined,
    );
    const { answers } = await probe.ask(hosts, DESCRIBE).finally(() => probe.close());
    return hosts
      .filter((host) => answers.has(host))
      .map((host) => ({ host, lines: answers.get(host) ?? [] }));
  };
  const described = await Promise.all(
    [...groups.values()].map((nodes) => describe(nodes.map(({ name }) => name))),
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
