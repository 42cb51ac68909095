import { Refusal } from '../base/errors.ts';
import { findProgram } from '../base/files.ts';
import type { Environment } from '../base/tool.ts';
import type { PaperOptions } from '../request/options.ts';
import type { Allocation } from './allocation.ts';
import { jobIdIn } from './job.ts';
import { readMachine } from './machine.ts';
import { readPaper } from './paper.ts';
import { readJob } from './slurm.ts';

export interface Wish extends PaperOptions {
  local?: boolean;
  wantsGpus: boolean;
}

/** Finds the resources that there are: on paper, in the job, or on this machine. */
export async function discover(wish: Wish, env: Environment): Promise<Allocation> {
  const paper = await readPaper(wish);
  if (paper) return paper;
  const jobId = jobIdIn(env);
  if (jobId && !wish.local) return readJob(jobId, env);
  if (!wish.local && !env.COSTEP_CLAIM && findProgram('srun')) {
    throw new Refusal(
      'Slurm is installed here, but this shell is in no allocation, so this is probably a login node.\n' +
        'Get one with salloc or sbatch, or pass --local to use this machine.',
    );
  }
  return readMachine(env, wish.wantsGpus);
}
