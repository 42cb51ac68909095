import { coresOf, type Node } from '../allocation/allocation.ts';
import { unique } from '../base/lists.ts';
import { ownGpuPosition, threadsFor } from '../placement/pool.ts';
import { gpusOfRank, type Share } from '../placement/shape.ts';
import type { LaunchSpec } from './launcher.ts';

/** What a rank takes for itself before its program starts. Empty fields leave things as they are. */
export interface RankBinding {
  /** Positions in the list of GPUs that the step sees, or dN for the one whose device file has the number N. */
  gpus: string[];
  /** Where its own GPUs start among those it sees. */
  ownGpu: number;
  /** Positions among the job's cores on the node after "COUNT/", or the kernel's CPU numbers after "=". */
  cores: string;
}

export interface BindingChoices {
  /** `claimed`: the step sees all the job's GPUs. `granted`: Slurm gave it just enough. `bound`: and each rank its own. */
  gpus: 'claimed' | 'granted' | 'bound';
  pins: boolean;
}

export function bindingsOf({ step, placement, nodeSet }: LaunchSpec, choices: BindingChoices): RankBinding[] {
  const { shape, options } = step;
  const shares = new Map(placement.shares.map((share) => [share.host, { share, bound: 0 }]));
  const each = gpusOfRank(shape);
  const isClaimed = choices.gpus === 'claimed';
  return placement.hosts.map((host) => {
    const [entry, node] = [shares.get(host), nodeSet.node(host)];
    if (!entry || !node) throw new Error(`${host} is in the hostfile but not in the placement`);
    const { share } = entry;
    const localRank = entry.bound++;
    const all = share.gpus.map((id, position) => (isClaimed ? addressOf(node, id) : String(position)));
    const own = each ? all.slice(localRank * each, (localRank + 1) * each) : all;
    const seen = options['gpu-visibility'] === 'step' ? unique(all) : own;
    return {
      gpus: choices.gpus === 'bound' ? [] : seen,
      ownGpu: each
        ? Math.max(0, seen.indexOf(own[0] ?? ''))
        : ownGpuPosition(localRank, share.ranks, share.gpus.length),
      cores: choices.pins ? coresFor(node, share, localRank, shape.cpusPerRank, threadsFor(node, shape)) : '',
    };
  });
}

function addressOf(node: Node, id: string): string {
  const position = node.gpus.findIndex((gpu) => gpu.id === id);
  const device = node.gpus[position]?.device;
  return device === undefined ? String(position) : `d${device}`;
}

function coresFor(node: Node, share: Share, localRank: number, cpus: number, threads: number): string {
  // Ranks that share CPUs are left to the kernel.
  if (share.cores.length * threads < share.ranks * cpus) return '';
  const own = share.cores.slice(
    Math.floor((localRank * cpus) / threads),
    Math.ceil(((localRank + 1) * cpus) / threads),
  );
  return `${node.cpuIds ? '=' : `${coresOf(node)}/`}${own.join(',')}`;
}
