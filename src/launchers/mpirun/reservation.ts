import { coresOf } from '../../allocation/allocation.ts';
import { unique } from '../../base/lists.ts';
import type { RunSpec } from '../launcher.ts';
import { daemonFlags, hostsOfJob } from './command.ts';

/** Names the file with the reservation of the step that a line of shell runs in. */
export const RESERVATION = 'COSTEP_MPIRUN_RESERVATION';

/** What an attempt holds, as plain data that is enough to start a line of mpirun there. */
export interface Reservation {
  name: string;
  claim: string;
  nodes: ReservedNode[];
  gpusPerRank: number;
  /** For the srun that starts mpirun's daemons. */
  daemonFlags: string[];
  jobId?: string;
  jobHosts: string[];
  /** How many GPUs the job has on costep's own node. */
  gpusHere: number;
  slurmVersion: string;
  /** With no `folder`, ranks report on standard error. `ranks` is how many are expected. */
  reports?: { folder?: string; ranks: number };
}

export interface ReservedNode {
  host: string;
  ranks: number;
  /** As launchers/bindings.ts describes them. */
  gpus: string[];
  cores: number[];
  coresPrefix: string;
  smt?: boolean;
}

export function reservationOf(spec: RunSpec, reportsFolder?: string, seesGpus?: boolean): Reservation {
  const { step, placement, nodeSet, allocation, watched } = spec;
  const nodes = placement.shares.map(({ host, ranks, cores, gpus }) => {
    const node = nodeSet.node(host);
    if (!node) throw new Error(`${host} is in the placement but not in the job`);
    const addresses = unique(gpus).map((id) => {
      const position = node.gpus.findIndex((gpu) => gpu.id === id);
      const device = node.gpus[position]?.device;
      return device === undefined ? String(position) : `d${device}`;
    });
    const coresPrefix = node.cpuIds ? '=' : `${coresOf(node)}/`;
    return { host, ranks, cores, coresPrefix, gpus: addresses, smt: node.smt };
  });
  return {
    ...{ name: step.name, claim: watched.claim, nodes, gpusPerRank: step.shape.gpusPerRank },
    daemonFlags: daemonFlags(spec, seesGpus),
    jobId: spec.env.SLURM_JOB_ID,
    gpusHere: nodeSet.node(spec.env.SLURMD_NODENAME ?? '')?.gpus.length ?? 0,
    jobHosts: hostsOfJob(spec),
    slurmVersion: allocation.release.version,
    reports: { folder: reportsFolder, ranks: step.shape.ranks },
  };
}
