import { expandHosts } from '../base/hostlist.ts';
import { type Cluster, type Partition, readCluster } from '../slurm/cluster.ts';
import type { SbatchValues } from '../slurm/sbatch-options.ts';
import type { Hardware } from '../slurm/scontrol.ts';

/** Where the jobs will run, as far as a login node can tell. The lists are empty where Slurm does not say. */
export interface Target {
  cluster: Cluster;
  isRateLimited: boolean;
  partitions: Partition[];
  /** The nodes of those partitions that the jobs may get. */
  nodes: Hardware[];
}

export async function readTarget(given: SbatchValues): Promise<Target> {
  const name = given('clusters');
  // Of several clusters, sbatch has yet to choose one.
  const isOpen = name === 'all' || name?.includes(',');
  const cluster = isOpen ? { config: '', hardware: new Map(), partitions: [] } : await readCluster(name);
  return targetIn(cluster, given);
}

export function targetIn(cluster: Cluster, given: SbatchValues): Target {
  const named = given('partition')?.split(',');
  const partitions = cluster.partitions.filter(({ name, isDefault }) => named?.includes(name) ?? isDefault);
  const [listed, excluded] = [hostsNamed(given('nodelist')), new Set(hostsNamed(given('exclude')))];
  const hosts = listed.length > 0 ? listed : partitions.flatMap(({ hosts }) => hosts);
  // Only "a&b" is judged. Any other constraint lets every node pass.
  const wanted = /^[\w.&,-]+$/.exec(given('constraint') ?? '')?.[0].split(/[&,]/) ?? [];
  const nodes = hosts
    .flatMap((host) => (excluded.has(host) ? [] : (cluster.hardware.get(host) ?? [])))
    .filter(({ features }) => wanted.every((feature) => features.includes(feature)));
  return { cluster, isRateLimited: cluster.config.includes('rl_enable'), partitions, nodes };
}

/** With a slash in it, sbatch takes the list for a file's name. */
export function hostsNamed(list: string | undefined): string[] {
  return list && !list.includes('/') ? expandHosts(list) : [];
}
