import { foldHosts } from '../base/hostlist.ts';
import { groupBy, maxOf, unique } from '../base/lists.ts';
import type { Environment } from '../base/tool.ts';
import { piece } from '../shell/scripts.ts';
import type { LaunchSpec } from './launcher.ts';

/** What `--torch` adds to the wrapper. */
export interface TorchSetUp {
  env: Environment;
  /** Arguments of the wrapper. */
  words: string[];
  lines: string[];
}

/**
 * PyTorch reads MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE. Lightning reads torchrun's variables. In a job, JAX
 * reads Slurm's, and would take their port from the job's ID, which all its steps share.
 * `wordsBefore` is the number of the wrapper's other arguments.
 */
export function torchSetUp(spec: LaunchSpec, wordsBefore: number): TorchSetUp {
  const { step, placement, allocation, port } = spec;
  const head = allocation.kind === 'local' ? 'localhost' : placement.hosts[0];
  const words = nodeWords(spec);
  const size = String(step.shape.ranks);
  // Slurm's variables may describe the job, or mpirun's daemons.
  const seesSlurm = allocation.kind !== 'local' || spec.env.SLURM_NTASKS !== undefined;
  const variables = {
    MASTER_ADDR: head,
    MASTER_PORT: String(port),
    WORLD_SIZE: size,
    // Lightning then takes the step for torchrun's, and does not requeue the whole job on SIGUSR1.
    TORCHELASTIC_RUN_ID: step.name,
    JAX_COORDINATOR_ADDRESS: `${head}:${port}`,
    ...(words.length === 0 && { NODE_RANK: '0', LOCAL_WORLD_SIZE: size }),
    ...(seesSlurm && slurmVariables(spec)),
  };
  const chosen = new Set(step.options.env?.map(([name]) => name));
  return {
    env: Object.fromEntries(Object.entries(variables).filter(([name]) => !chosen.has(name))),
    words,
    lines: [
      'export RANK=$COSTEP_RANK LOCAL_RANK=$COSTEP_LOCAL_RANK',
      ...(words.length > 0 ? [`i=$((slot + ${wordsBefore + 1}))`, piece('find_torch_node')] : []),
      'export GROUP_RANK=$NODE_RANK',
      ...(seesSlurm ? ['export SLURM_PROCID=$RANK SLURM_LOCALID=$LOCAL_RANK SLURM_NODEID=$NODE_RANK'] : []),
      piece('check_torch_port'),
    ],
  };
}

/** "NODE:RANKS" for each rank. A step on one node needs none. */
function nodeWords({ placement: { hosts } }: LaunchSpec): string[] {
  const byHost = [...groupBy(hosts, (host) => host)];
  const words = new Map(byHost.map(([host, { length }], node) => [host, `${node}:${length}`]));
  return words.size > 1 ? hosts.map((host) => words.get(host) ?? '') : [];
}

function slurmVariables({ step, placement }: LaunchSpec): Environment {
  const hosts = unique(placement.hosts);
  return {
    SLURM_NTASKS: String(step.shape.ranks),
    SLURM_NNODES: String(hosts.length),
    SLURM_STEP_NODELIST: foldHosts(hosts),
    // Under any other name, Lightning loads the newest hpc_ckpt file of its folder, whichever trial wrote it.
    SLURM_JOB_NAME: 'interactive',
    // A SLURMEnvironment that the user gives to Lightning refuses several ranks without it.
    SLURM_NTASKS_PER_NODE: String(maxOf(placement.shares, ({ ranks }) => ranks)),
  };
}
