import type { Environment } from '../base/tool.ts';
import type { ParsedArguments } from '../request/request.ts';
import type { JournalsOfOthers } from './earlier-runs.ts';
import { mayShare } from './earlier-runs.ts';
import { type Prepared, prepare } from './prepare.ts';
import { Resume } from './resume.ts';

/** As `prepare`, with what the earlier runs make of the steps. Only those that will run must fit. */
export async function prepareResumed(
  parsed: ParsedArguments,
  env: Environment,
  moreJournals?: JournalsOfOthers,
): Promise<{ prepared: Prepared; resume: Resume }> {
  const { options } = parsed.request;
  let resume!: Resume;
  const prepared = await prepare(
    parsed,
    env,
    async ({ job }) => {
      resume = await Resume.read(parsed.request, env, job, moreJournals);
      return resume.done;
    },
    options['max-idle'] !== undefined && mayShare(parsed.request),
  );
  return { prepared, resume };
}
