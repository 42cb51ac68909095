import { readIfThere } from '../base/files.ts';
import { expandHosts, foldHosts } from '../base/hostlist.ts';
import { groupBy } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { answerText, askSlurm } from './client.ts';
import { configValue, field, type Hardware, hostsAt, parseNodes } from './scontrol.ts';

/** A cluster as a login node sees it. A part that Slurm would not show is empty. */
export interface Cluster {
  /** The output of `scontrol show config`. */
  config: string;
  hardware: Map<string, Hardware>;
  partitions: Partition[];
}

export interface Partition {
  name: string;
  isDefault: boolean;
  givesWholeNodes: boolean;
  /** A job's GPUs (DefCpuPerGPU) or its memory (MaxMemPerCPU) may bring it CPUs that it did not ask for. */
  addsCpusFor: { gpus: boolean; memory: boolean };
  hosts: string[];
}

/** Under a rate limit it names a file with `savedText`, which spares each job of an array most of its requests. */
export const SAVED_CLUSTER_VARIABLE = 'COSTEP_SAVED_CLUSTER';
const SAVED_SECONDS = 24 * 3600;
const TIMEOUT_MS = 20_000;

interface Saved {
  at: number;
  config: string;
  /** The jobs ask for generic resources, of which their variables tell too little. */
  hasGres: boolean;
  /** Each kind of node, with its folded hosts. */
  kinds: [string, Hardware][];
}

/** `name` is that of another cluster than this node's. */
export async function readCluster(name?: string): Promise<Cluster> {
  const show = (...words: string[]) =>
    askSlurm('scontrol', words, { cluster: name, timeoutMs: TIMEOUT_MS }).then(answerText);
  const [config, nodes, partitions] = await Promise.all([
    show('show', 'config'),
    show('--all', '--oneliner', 'show', 'node'),
    show('--all', '--oneliner', 'show', 'partition'),
  ]);
  return { config, hardware: parseNodes(nodes), partitions: parsePartitions(partitions, config) };
}

export function savedText({ config, hardware }: Cluster, hasGres: boolean): string {
  const alike = [...groupBy([...hardware], ([, node]) => JSON.stringify(node))];
  const kinds = alike.map(([text, nodes]) => [foldHosts(nodes.map(([name]) => name)), JSON.parse(text)]);
  return JSON.stringify({ at: now(), config, hasGres, kinds });
}

/** What the job's submission saved, if that is recent, is of this cluster, and has all of `hosts`. */
export function readSavedCluster(env: Environment, hosts: string[]) {
  const file = env[SAVED_CLUSTER_VARIABLE];
  if (!file) return undefined;
  try {
    const { at, config, hasGres, kinds }: Saved = JSON.parse(readIfThere(file) ?? '');
    const hardware = new Map(kinds.flatMap(([list, node]) => expandHosts(list).map((name) => [name, node])));
    const isOurs = configValue(config, 'ClusterName') === env.SLURM_CLUSTER_NAME;
    const isUsable = isOurs && now() - at < SAVED_SECONDS && hosts.every((host) => hardware.has(host));
    return isUsable ? { config, hardware, hasGres } : undefined;
  } catch {
    return undefined;
  }
}

function parsePartitions(output: string, config: string): Partition[] {
  const isLinear = /linear/.test(configValue(config, 'SelectType') ?? '');
  return (output.match(/^PartitionName=.*/gm) ?? []).map((line) => {
    const isSet = (key: string) => line.includes(key) || config.includes(key);
    return {
      name: field(line, 'PartitionName') ?? '',
      isDefault: field(line, 'Default') === 'YES',
      givesWholeNodes: isLinear || field(line, 'OverSubscribe') === 'EXCLUSIVE',
      addsCpusFor: { gpus: isSet('DefCpuPerGPU'), memory: isSet('MaxMemPerCPU') },
      hosts: hostsAt(line, 'Nodes'),
    };
  });
}
