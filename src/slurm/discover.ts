import type { Allocation } from '../allocation/allocation.ts';
import { readMachine } from '../allocation/machine.ts';
import { Refusal } from '../base/errors.ts';
import { findProgram } from '../base/files.ts';
import type { Environment } from '../base/tool.ts';
import type { PaperOptions } from '../request/options/table.ts';
import { jobIdIn } from './job.ts';
import { readPaper } from './paper.ts';
import { readJob } from './queries.ts';

export interface DiscoveryOptions extends PaperOptions {
  local?: boolean;
  wantsGpus: boolean;
}

export class NoAllocation extends Refusal {}

/** Finds the resources that there are: on paper, in the job, or on this machine. */
export async function discover(discovery: DiscoveryOptions, env: Environment): Promise<Allocation> {
  const paper = await readPaper(discovery);
  if (paper) return paper;
  const jobId = jobIdIn(env);
  if (jobId && !discovery.local) return readJob(jobId, env);
  if (!discovery.local && !env.COSTEP_CLAIM && findProgram('srun')) {
    throw new NoAllocation(
      'Slurm is installed here, but this shell is in no allocation, so this is probably a login node.\n' +
        'Get one with salloc or sbatch, or pass --local to use this machine.',
    );
  }
  return readMachine(env, discovery.wantsGpus);
}
