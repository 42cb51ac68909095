import { coresOf } from '../allocation/allocation.ts';
import { claimInStepName, lineage, PROBE_NAME } from '../base/step-names.ts';
import type { Pool } from '../placement/pool.ts';
import type { Shape } from '../placement/shape.ts';
import type { RunningStep } from '../slurm/scontrol.ts';

/** The running steps that no claim in the ledger accounts for. `enclosing` is the step that costep runs in. */
export function foreignSteps(
  running: RunningStep[],
  claims: ReadonlySet<string>,
  enclosing?: string,
): RunningStep[] {
  return running.filter(({ id, name }) => {
    const claim = claimInStepName(name);
    const isKnown = claim !== undefined && lineage(claim).some((one) => claims.has(one));
    return !isKnown && !name.startsWith(PROBE_NAME) && !id.endsWith(`.${enclosing}`);
  });
}

/**
 * Adds a foreign step to the pool. Slurm tells only its totals, so they are spread evenly over its nodes.
 */
export function addForeign(pool: Pool, { hosts, holding }: RunningStep): void {
  const shares = hosts.flatMap((host) => {
    const node = pool.nodeSet.node(host);
    if (!node) return [];
    const cpus = Math.min(coresOf(node) * node.threads, Math.ceil((holding.cpus ?? 0) / hosts.length));
    const gpus = Math.ceil((holding.gpus ?? 0) / hosts.length);
    return [pool.choose(node, { ...NOTHING, cpusPerRank: cpus, gpusPerNode: gpus }, 1)];
  });
  pool.add({ hold: 'exclusive', shares });
}

const NOTHING: Shape = {
  ranks: 1,
  cpusPerRank: 0,
  gpusPerRank: 0,
  gpusPerNode: 0,
  gpuMiB: 0,
  memoryPerRank: 0,
  memoryPerNode: 0,
  plane: 0,
  hold: 'none',
};
