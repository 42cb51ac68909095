import type { Job } from '../allocation/allocation.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { type ArrayPosition, arrayTaskIn, namesIndex, type ResumeScope } from '../campaign/arrays.ts';
import type { NewestAttempt } from '../campaign/attempts.ts';
import type { RunRules } from '../campaign/decide.ts';
import { CampaignRecords, recordPlaceOf } from '../campaign/records.ts';
import { nameTest } from '../campaign/selection.ts';
import { applySkip } from '../campaign/skipping.ts';
import type { Recorded } from '../campaign/state.ts';
import { jobsOpenMode } from '../launchers/outputs.ts';
import type { RunOptions } from '../request/options/table.ts';
import type { Request } from '../request/request.ts';

/** The runs before this one, as far as it has reason to look at them. */
export interface EarlierRuns {
  task?: { id: string; index: string };
  scope?: ResumeScope;
  isScopeGiven: boolean;
  jobsOpenMode: string;
  /** Both are absent when no earlier run matters. */
  records?: CampaignRecords;
  recorded?: Recorded;
  /** The newest run whose record cannot be read. */
  lostRun?: { at: number; message: string };
}

/** Called just before the records are read. It gives the journals of runs that share steps with this one. */
export type JournalsOfOthers = (position: ArrayPosition, job?: Job) => Promise<string[]>;

/** Steps that arrive one by one, must start together or rely on their order stay in one run. */
export function mayShare(request: Request): boolean {
  const { options, lone, stream } = request;
  return resumes(options) && !lone && !stream && !options.together && !isInTurn(request);
}

function resumes({ resume, requeue, rerun }: RunOptions): boolean {
  return Boolean(resume || requeue || rerun);
}

function isInTurn({ ordered, options }: Request): boolean {
  return ordered && options['max-parallel'] === 1;
}

export async function rulesOf(request: Request, env: Environment, job?: Job): Promise<RunRules> {
  const { options, steps } = request;
  // Steps that are streamed in have yet to be named.
  const names = steps.length > 0 ? steps.map(({ name }) => name) : undefined;
  const skips = options.skip && (await nameTest('skip', options.skip, names));
  const skipped = skips && applySkip(steps, skips);
  return {
    resume: resumes(options),
    inTurn: isInTurn(request),
    only: options.only && (await nameTest('only', options.only, names)),
    rerun: options.rerun && (await nameTest('rerun', options.rerun, names)),
    isSkipped: ({ index, name }) => Boolean(names ? skipped?.has(index) : skips?.(name)),
    job: arrayTaskIn(env, job)?.id || job?.id,
  };
}

export async function readEarlierRuns(
  request: Request,
  { resume }: RunRules,
  env: Environment,
  job?: Job,
  moreJournals?: JournalsOfOthers,
): Promise<EarlierRuns> {
  const { options } = request;
  const task = arrayTaskIn(env, job);
  const scope = options['resume-scope'] ?? (task && (await defaultScope(request, job)));
  const more = await moreJournals?.({ index: task?.index, scope }, job);
  const looksBack = resume || options.only || options.skip;
  const records = looksBack ? await CampaignRecords.read(recordPlaceOf(options['run-dir']), more) : undefined;
  const recorded = records?.seenFrom({ index: task?.index, scope });
  let lostRun: EarlierRuns['lostRun'];
  for (const { message, lostRunAt } of records?.damage ?? []) {
    if (lostRunAt === undefined) say(`${message}; a step whose end stood there will run again`);
    else if ((resume || options.only) && lostRunAt > (lostRun?.at ?? 0)) lostRun = { at: lostRunAt, message };
  }
  return {
    ...{ task, scope, records, recorded, lostRun },
    isScopeGiven: options['resume-scope'] !== undefined,
    jobsOpenMode: jobsOpenMode(env, job),
  };
}

/** The successes of the steps that came from this file, or from none that their record names. */
export function successesFrom(
  source: string | undefined,
  { records, recorded }: EarlierRuns,
): NewestAttempt[] {
  return [...(recorded?.attempts.steps.values() ?? [])].flatMap(({ last }) =>
    last?.outcome?.state === 'succeeded' && (records?.run(last.run)?.source ?? source) === source
      ? [last]
      : [],
  );
}

/** An array that runs one task at a time is often a chain of jobs over one campaign. */
async function defaultScope({ steps }: Request, job?: Job): Promise<ResumeScope> {
  if (!job || steps.some(namesIndex)) return 'task';
  return job.batch?.tasksAtOnce === 1 ? 'shared' : 'task';
}
