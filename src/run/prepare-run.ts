import type { Environment } from '../base/tool.ts';
import type { Request } from '../request/request.ts';
import type { JournalsOfOthers } from './earlier-runs.ts';
import { mayShare } from './earlier-runs.ts';
import { type Discovered, fitSteps, type Prepared } from './prepare.ts';
import { Resume } from './resume.ts';

/** Reads the records, decides on each step, and fits those that will run. It writes nothing. */
export async function prepareRun(
  request: Request,
  job: Discovered,
  env: Environment,
  moreJournals?: JournalsOfOthers,
): Promise<{ prepared: Prepared; resume: Resume }> {
  const resume = await Resume.read(request, env, job.allocation.job, moreJournals);
  const leavesLargeSteps = request.options['max-idle'] !== undefined && mayShare(request);
  return { prepared: await fitSteps(request, job, env, resume.done, leavesLargeSteps), resume };
}
