import type { Job } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { arrayTaskIn, namesIndex, type ResumeScope } from '../campaign/arrays.ts';
import type { AttemptIndex } from '../campaign/attempts.ts';
import { CampaignRecords, recordPlaceOf } from '../campaign/records.ts';
import { isInTurn, resumes } from '../campaign/rules.ts';
import { CampaignHome } from '../record/home.ts';
import type { Request } from '../request/request.ts';
import type { StepRequest } from '../request/step-request.ts';
import { openShareLog } from '../sharing/disk.ts';
import type { LogFault, ShareLog } from '../sharing/log.ts';

/** The runs before this one, as far as it has reason to look at them. */
export interface EarlierRuns {
  home: CampaignHome;
  task?: { id: string; index: string };
  scope?: ResumeScope;
  /** Both are absent when no earlier run matters. */
  records?: CampaignRecords;
  recorded?: AttemptIndex;
  /** The newest run whose record cannot be read. */
  lostRun?: { at: number; message: string };
  /** Of a run that may share its steps. */
  shareLog?: { log: ShareLog; fault?: LogFault };
}

/** Steps that arrive one by one, must start together or rely on their order stay in one run. */
export function mayShare(request: Request): boolean {
  const { options, lone, stream } = request;
  return resumes(options) && !lone && !stream && !options.together && !isInTurn(request);
}

export async function readEarlierRuns(request: Request, env: Environment, job?: Job): Promise<EarlierRuns> {
  const { options, stream, steps } = request;
  const task = arrayTaskIn(env, job);
  const scope = options['resume-scope'] ?? (task && defaultScope(request, job));
  const home = new CampaignHome(options['run-dir']);
  const earlier: EarlierRuns = { home, task, scope };
  const isResumed = resumes(options) || options.only !== undefined;
  if (!isResumed && !options.skip && !(stream?.samples ?? steps).some(mayFindOldFiles)) return earlier;

  // The log is read before the journals, so that each end is learned from the one or the other.
  const position = { index: task?.index, scope };
  const shareLog = mayShare(request) ? await openShareLog(options['run-dir'], position, job) : undefined;
  const place = recordPlaceOf(options['run-dir']);
  const records = await CampaignRecords.read(place, shareLog?.log.holdings.journals);
  for (const { lastAt, lag = 0 } of records.runs) home.hear(lastAt + lag);
  const lostRun = isResumed || options.skip ? heedDamage(records, isResumed) : undefined;
  const recorded = records.seenFrom(position);
  return { ...earlier, records, recorded, lostRun, shareLog };
}

/** Names each damaged record. Returns the newest run that is lost, if that matters. */
function heedDamage({ damage }: CampaignRecords, isResumed: boolean): EarlierRuns['lostRun'] {
  let lostRun: EarlierRuns['lostRun'];
  for (const { message, lostRunAt } of damage) {
    if (lostRunAt === undefined) say(`${message}; a step whose end stood there will run again`);
    else if (isResumed && lostRunAt > (lostRun?.at ?? 0)) lostRun = { at: lostRunAt, message };
  }
  return lostRun;
}

/** Even a run that does not resume must know whether such a step has changed. */
function mayFindOldFiles({ options, templates }: StepRequest): boolean {
  return Boolean(options.writes || options.checkpoint || options.mkdir || templates);
}

/** An array that runs one task at a time may be a chain of jobs over one campaign, or only polite. */
function defaultScope({ steps, options }: Request, job?: Job): ResumeScope {
  if (job?.batch?.tasksAtOnce !== 1 || !resumes(options) || steps.some(namesIndex)) return 'task';
  throw new Refusal(
    'this array runs one task at a time, so there is no telling whose finished steps count. Say --resume-scope shared if each task goes on with one campaign, or --resume-scope task if each has work of its own.',
  );
}
