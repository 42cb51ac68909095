import type { Release } from './images.ts';

export interface Site {
  release: Release;
  /** Device cgroups hide the GPUs that a step does not hold. */
  confine?: boolean;
  /** Slurm binds ranks to CPUs. They must be real for that, so each node has two cores, numbered 0 and 1. */
  affinity?: boolean;
  /** /bin/bash is 4.4 on every machine. */
  oldBash?: boolean;
  /** The GPUs are AMD's: /dev/dri/renderD128 and up. As by default, Slurm sets every vendor's variable. */
  amd?: boolean;
  /** The minor numbers of the NVIDIA devices, in the order of their buses. The driver's files in /proc then say so. */
  minorsByBus?: number[];
  /** With `minorsByBus` and `affinity`: each core is a NUMA node, and the first two GPUs are wired to the second. */
  crossedSockets?: boolean;
  /** So many shards a node, dealt evenly over its GPUs. From 22.05. */
  shards?: number;
  /** Each GPU has an MPS server of 100 parts. Not beside shards. */
  mps?: boolean;
  /**
   * Each machine, the login node too, sees the shared folder through caches of its own, as on NFS: it remembers sizes,
   * names and missing names for so many seconds, and its locks are local. `Folder` reads the files as the server has them.
   */
  cacheSeconds?: number;
  /** So many units a node of `nvme`, a consumable resource that is no GPU. */
  nvme?: number;
  threads?: number;
  accounting?: boolean;
  /** The type of each of a node's four GPUs. */
  gpuTypes?: string[];
  /** Further lines of slurm.conf. One that repeats a setting replaces it. */
  conf?: string[];
}

/** Their numbers cross a change of width, and the order of their names is not their order in Slurm. */
export const NODES = ['n8', 'n9', 'n10'];
export const GPUS = 4;
const CORES = 8;
const MEMORY_MIB = 16_000;

/** The files under /etc, by path. Daemons log into `state`. */
export function configOf(site: Site, state: string): Record<string, string[]> {
  return {
    hosts: [
      '127.0.0.1 localhost',
      '10.99.0.1 login',
      ...NODES.map((name, index) => `10.99.0.${11 + index} ${name}`),
    ],
    'slurm/slurm.conf': slurmConf(site, state),
    'slurm/gres.conf': gresConf(site),
    'slurm/cgroup.conf': [
      ...(site.release === '20.11' ? [] : ['CgroupPlugin=cgroup/v1']),
      `ConstrainDevices=${site.confine ? 'yes' : 'no'}`,
    ],
    ...(site.accounting !== false && {
      'slurm/slurmdbd.conf': [
        'DbdHost=login',
        'SlurmUser=root',
        `LogFile=${state}/slurmdbd.log`,
        'StorageType=accounting_storage/mysql',
        'StorageHost=127.0.0.1',
        'StorageUser=root',
      ],
    }),
  };
}

function slurmConf(site: Site, state: string): string[] {
  const { confine, affinity, shards, mps, nvme, threads = 1, accounting = true, conf = [] } = site;
  const cores = affinity ? 2 : CORES;
  const taskPlugins = [confine && 'task/cgroup', affinity && 'task/affinity'].filter(Boolean);
  const accounts = [
    'AccountingStorageType=accounting_storage/slurmdbd',
    'AccountingStorageHost=login',
    'AccountingStorageTRES=gres/gpu',
    'JobAcctGatherType=jobacct_gather/linux',
  ];
  const lines = [
    ...['ClusterName=test', 'SlurmctldHost=login', 'SlurmUser=root', 'MailProg=/bin/true', 'MpiDefault=none'],
    ...['StateSaveLocation=/var/spool', 'SlurmdSpoolDir=/var/spool/%n', 'SlurmdPidFile=/tmp/slurmd.pid'],
    ...[`SlurmctldLogFile=${state}/slurmctld.log`, `SlurmdLogFile=${state}/%n.log`],
    // The nodes claim more cores than the machine has.
    'SlurmdParameters=config_overrides',
    ...['ProctrackType=proctrack/linuxproc', `TaskPlugin=${taskPlugins.join(',') || 'task/none'}`],
    ...['SelectType=select/cons_tres', 'SelectTypeParameters=CR_Core_Memory'],
    `DefMemPerCPU=${MEMORY_MIB / CORES / threads}`,
    'SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1',
    'LaunchParameters=use_interactive_step',
    ...[
      'KillWait=5',
      'ReturnToService=2',
      `GresTypes=gpu${shards ? ',shard' : ''}${mps ? ',mps' : ''}${nvme ? ',nvme' : ''}`,
    ],
    `NodeName=${NODES.join(',')} Sockets=1 CoresPerSocket=${cores} ThreadsPerCore=${threads} RealMemory=${MEMORY_MIB} Gres=${gresOf(site)}`,
    'PartitionName=all Nodes=ALL Default=YES',
    ...(accounting ? accounts : []),
  ];
  const keyOf = (line: string) => line.split('=')[0];
  const replaced = new Set(conf.map(keyOf).filter((key) => !/^(Node|Partition)Name$/.test(key ?? '')));
  return [...lines.filter((line) => !replaced.has(keyOf(line))), ...conf];
}

function gresOf({ gpuTypes, shards, mps, nvme }: Site): string {
  const gpus = gpuTypes
    ? [...new Set(gpuTypes)].map((type) => `gpu:${type}:${gpuTypes.filter((one) => one === type).length}`)
    : [`gpu:${GPUS}`];
  return [
    ...gpus,
    ...(shards ? [`shard:${shards}`] : []),
    ...(mps ? [`mps:${100 * GPUS}`] : []),
    ...(nvme ? [`nvme:${nvme}`] : []),
  ].join(',');
}

function gresConf({ gpuTypes, amd, shards, mps, nvme }: Site): string[] {
  const gpus = Array.from({ length: GPUS }, (_, gpu) => {
    const type = gpuTypes ? `Type=${gpuTypes[gpu]} ` : '';
    const file = amd ? `/dev/dri/renderD${128 + gpu}` : `/dev/nvidia${gpu}`;
    return `Name=gpu ${type}File=${file}`;
  });
  return [
    ...gpus,
    ...(shards ? [`Name=shard Count=${shards}`] : []),
    ...(mps ? [`Name=mps Count=${100 * GPUS}`] : []),
    ...(nvme ? [`Name=nvme Count=${nvme} Flags=CountOnly`] : []),
  ];
}
