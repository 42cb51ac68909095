import type { Allocation } from '../allocation/allocation.ts';
import { shortHostName } from '../allocation/machine.ts';
import { findProgram } from '../base/files.ts';
import { claimInStepName } from '../base/step-names.ts';
import type { Site } from '../engine/ports.ts';
import { foreignSteps } from '../ledger/foreign.ts';
import type { JobLedger } from '../ledger/ledger.ts';
import { readHealth, readSuspension } from '../slurm/health.ts';
import { readOverlapping } from '../slurm/holders.ts';
import { readRunningSteps } from '../slurm/queries.ts';
import type { RunningStep } from '../slurm/scontrol.ts';
import { isSubmitted } from './requeue/submitted-job.ts';

/** Answers the engine's questions from Slurm. */
export function siteOf(allocation: Allocation, ledger: JobLedger): Site {
  const { job, inside, nodes, release } = allocation;
  if (!job || !findProgram('scontrol'))
    return {
      foreignSteps: async () => [],
      health: async () => ({ lostHosts: [] }),
      suspension: async () => undefined,
    };
  const host = shortHostName();
  const hidesGpus = !job.tracksGpus && nodes.some(({ gpus }) => gpus.length > 0);
  const isLaunchedByClaim = ({ srun }: RunningStep) =>
    srun?.host.replace(/\..*/, '') === host && ledger.accounts.knowsProcess(srun.pid);
  const overlaps = new Map<string, boolean>();
  // A submitted job runs nothing before costep, so an array under a rate limit saves the first question.
  let isAloneSoFar = Boolean(job.isRateLimited) && isSubmitted(process.env);

  /** From 22.05 a step with `--overlap` holds nothing, unless it is a costep's on another node, which counts for itself. */
  const holding = async (steps: RunningStep[]) => {
    const fresh = steps.filter(
      ({ id, name }) => release.sharesAll && !overlaps.has(id) && !claimInStepName(name),
    );
    const found = await readOverlapping(fresh, { host, hasAccounting: job.accounting !== false });
    for (const { id } of fresh) overlaps.set(id, found.has(id));
    return steps.filter(({ id }) => !overlaps.get(id));
  };

  return {
    async foreignSteps() {
      // A nested costep has its parent's claim to itself.
      if (inside?.claim || isAloneSoFar) {
        isAloneSoFar = false;
        return [];
      }
      const running = await readRunningSteps(job.id);
      if (!running) return undefined;
      ledger.catchUp();
      const foreign = foreignSteps(
        running,
        { has: (claim) => ledger.accounts.knowsClaim(claim) },
        inside?.stepId,
      );
      const steps = await holding(foreign.filter((step) => !isLaunchedByClaim(step)));
      return steps.map((step) => ({ ...step, mayHoldGpus: Boolean(step.holding.gpus) || hidesGpus }));
    },
    health: (hosts) => readHealth(job.id, hosts),
    suspension: () => readSuspension(job.id),
  };
}
