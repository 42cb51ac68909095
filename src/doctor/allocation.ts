import type { Allocation } from '../allocation/allocation.ts';
import { maxOf, sum } from '../base/lists.ts';
import { count, listed } from '../base/words.ts';
import type { Check } from './check.ts';

/** What the allocation shows without any probe. */
export function allocationChecks({ nodes, header, inside, release }: Allocation): Check[] {
  const checks: Check[] = [];
  if (inside?.stepId && !inside.claim) {
    checks.push({
      code: 'enclosing-step',
      status: 'warning',
      message: `this shell runs inside step ${inside.stepId}, as after "srun --pty bash". That step holds the job's resources, so a plain srun waits for it for ever.`,
      cure: `Get the shell from salloc instead${release.sharesAll ? ', or use costep run, which makes shared steps here' : ''}.`,
    });
  }
  const cpusPerTask = header?.cpusPerTask ?? 1;
  const gpusPerTask = Math.max(1, Math.floor(sum(nodes, ({ gpus }) => gpus.length) / (header?.tasks ?? 1)));
  const tasksOn = (gpus: unknown[]) => Math.floor(gpus.length / gpusPerTask);
  const starved = header ? nodes.filter(({ cpus, gpus }) => cpus < tasksOn(gpus) * cpusPerTask) : [];
  if (starved.length > 0) {
    const facts = starved.map(
      ({ name, cpus, gpus }) => `${name} has ${count(gpus.length, 'GPU')} but only ${count(cpus, 'CPU')}`,
    );
    checks.push({
      code: 'lopsided',
      status: 'warning',
      message: `${listed(facts)} in this job, so steps that need all the GPUs run in turn.`,
      cure: `Add "#SBATCH --ntasks-per-node=${maxOf(starved, ({ gpus }) => tasksOn(gpus))}" to the job, or pass --overcommit to costep run.`,
    });
  }
  return checks;
}
