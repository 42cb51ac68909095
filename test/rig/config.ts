import type { Release } from './images.ts';

export interface Site {
  release: Release;
  /** Device cgroups hide the GPUs that a step does not hold. */
  confine?: boolean;
  threads?: number;
  accounting?: boolean;
  /** The type of each of a node's four GPUs. */
  gpuTypes?: string[];
  /** Further lines of slurm.conf. */
  conf?: string[];
}

/** Their numbers cross a change of width, and the order of their names is not their order in Slurm. */
export const NODES = ['n8', 'n9', 'n10'];
export const GPUS = 4;
const CORES = 8;
const MEMORY_MIB = 16_000;

/** The files under /etc, by path. Daemons log into `state`. */
export function configOf(
  { release, confine, threads = 1, accounting = true, gpuTypes, conf = [] }: Site,
  state: string,
): Record<string, string[]> {
  const types = [...new Set(gpuTypes)];
  const gres = gpuTypes
    ? types.map((type) => `gpu:${type}:${gpuTypes.filter((one) => one === type).length}`).join(',')
    : `gpu:${GPUS}`;
  const accounts = [
    'AccountingStorageType=accounting_storage/slurmdbd',
    'AccountingStorageHost=login',
    'AccountingStorageTRES=gres/gpu',
    'JobAcctGatherType=jobacct_gather/linux',
  ];
  return {
    hosts: [
      '127.0.0.1 localhost',
      '10.99.0.1 login',
      ...NODES.map((name, index) => `10.99.0.${11 + index} ${name}`),
    ],
    'slurm/slurm.conf': [
      ...[
        'ClusterName=test',
        'SlurmctldHost=login',
        'SlurmUser=root',
        'MailProg=/bin/true',
        'MpiDefault=none',
      ],
      ...['StateSaveLocation=/var/spool', 'SlurmdSpoolDir=/var/spool/%n', 'SlurmdPidFile=/tmp/slurmd.pid'],
      ...[`SlurmctldLogFile=${state}/slurmctld.log`, `SlurmdLogFile=${state}/%n.log`],
      // The nodes claim more cores than the machine has.
      'SlurmdParameters=config_overrides',
      ...['ProctrackType=proctrack/linuxproc', `TaskPlugin=task/${confine ? 'cgroup' : 'none'}`],
      ...[
        'SelectType=select/cons_tres',
        'SelectTypeParameters=CR_Core_Memory',
        `DefMemPerCPU=${MEMORY_MIB / CORES / threads}`,
      ],
      ...[
        'SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1',
        'LaunchParameters=use_interactive_step',
      ],
      ...['KillWait=5', 'ReturnToService=2', 'GresTypes=gpu'],
      `NodeName=${NODES.join(',')} Sockets=1 CoresPerSocket=${CORES} ThreadsPerCore=${threads} RealMemory=${MEMORY_MIB} Gres=${gres}`,
      'PartitionName=all Nodes=ALL Default=YES',
      ...(accounting ? accounts : []),
      ...conf,
    ],
    'slurm/gres.conf': Array.from(
      { length: GPUS },
      (_, gpu) => `Name=gpu ${gpuTypes ? `Type=${gpuTypes[gpu]} ` : ''}File=/dev/nvidia${gpu}`,
    ),
    'slurm/cgroup.conf': [
      ...(release === '20.11' ? [] : ['CgroupPlugin=cgroup/v1']),
      `ConstrainDevices=${confine ? 'yes' : 'no'}`,
    ],
    ...(accounting && {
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
