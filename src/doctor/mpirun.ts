import type { Allocation } from '../allocation/allocation.ts';
import { readAccounting } from '../slurm/sacct/query.ts';
import { isMpiDaemon, mpirunCause, type Shim } from '../verify/causes.ts';
import { concurrencyInSeconds } from '../verify/overlap.ts';
import { accountedSpan, intervalOf } from '../verify/spans.ts';
import type { Check } from './check.ts';

/** Whether the plain mpiruns that this job has run so far took turns, by the steps of their daemons in sacct. */
export async function checkPlainMpirun(
  { job }: Allocation,
  shims: readonly Shim[],
): Promise<Check | undefined> {
  if (!job || job.accounting === false) return undefined;
  const { jobs } = await readAccounting(job.id, () => true, 0);
  const own = jobs.findLast(({ row }) => (row?.rawId ?? job.id) === job.id);
  const daemons = (own?.steps ?? [])
    .map(accountedSpan)
    .filter((step) => isMpiDaemon(step) && !step.hasJobsStart);
  const { verdict } = concurrencyInSeconds(daemons.flatMap((step) => intervalOf(step) ?? []));
  if (verdict !== 'serial') return undefined;
  return {
    code: 'plain-mpirun',
    status: 'warning',
    message: `the ${daemons.length} plain mpiruns of this job ran one after the other.`,
    cure: mpirunCause(own?.row, shims),
  };
}
