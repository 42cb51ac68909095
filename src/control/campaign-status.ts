import { resolve } from 'node:path';
import { findProgram } from '../base/files.ts';
import { existenceCheck } from '../base/fresh-files.ts';
import { now } from '../base/timers.ts';
import { naturalOrder } from '../base/words.ts';
import type { RunSummary } from '../campaign/attempts.ts';
import { whyNotRequeued } from '../campaign/requeues.ts';
import { hasGoneWrong, jobNameOf, type StepResult } from '../campaign/results.ts';
import { type Submission, submissionsIn } from '../campaign/submissions.ts';
import { type CampaignView, viewCampaign } from '../campaign/view.ts';
import { hasEnded } from '../slurm/job-states.ts';
import { type QueuedJob, readOwnJobs } from '../slurm/queue.ts';
import { campaignOf, mayGoOn } from './steps.ts';

/** A campaign, and the jobs that work on it. */
export interface CampaignStatus {
  folder: string;
  arrayId?: string;
  at: number;
  /** The cluster that `submit -M` sent its jobs to. */
  cluster?: string;
  /** None until a run has begun, and none while they are older than `submitted`. A service or setup step is among them only if it failed. */
  results: StepResult[];
  /** The newest submission, until one of its runs has begun. */
  submitted?: Submission;
  /** Why its last job ended with work left, although it was to be requeued. */
  notRequeued?: { job: string; why: string };
  /** How many steps other runs in the folder have started. */
  otherSteps: number;
  /** The runs that may still go on. */
  runs: RunSummary[];
  jobs: LiveJob[];
  pending: QueuedJob[];
  /** Why Slurm could not say which jobs there are. */
  fault?: string;
}

export interface LiveJob {
  /** As squeue shows it. Runs outside Slurm have none, and count as one job for each machine. */
  label?: string;
  /** Slurm's, in lower case; "starting" before its run has begun, and "unknown" where nothing can tell. */
  state: string;
  nodes: string;
  secondsLeft?: number;
}

/** The campaign that was last run or submitted in this folder, or that of an array. Nothing where there is none. */
export async function readCampaignStatus(
  folder: string,
  arrayId?: string,
): Promise<CampaignStatus | undefined> {
  const submissions = submissionsIn(folder).filter((one) => arrayId === undefined || one.arrayId === arrayId);
  const [newest] = submissions;
  const view = await viewFor(folder, newest, arrayId);
  if (!view && !newest) return undefined;
  const all = view ? runsOfCampaign(view, arrayId) : [];
  const runs = all.filter(mayGoOn).reverse();
  const cluster = newest?.cluster;
  const { asked, queue, fault } = await readQueue(all, submissions, view?.fault);
  const submitted = newest && isYetToBegin(newest, asked, queue) ? newest : undefined;
  const isOutdated = submitted && runs.length === 0;
  return {
    ...{ folder: resolve(folder), arrayId, cluster, runs, submitted, at: now() },
    results: isOutdated ? [] : (view?.results ?? []).filter((step) => !step.isSupport || hasGoneWrong(step)),
    otherSteps: isOutdated ? 0 : (view?.otherSteps ?? 0),
    notRequeued: isOutdated ? undefined : notRequeuedAmong(all),
    jobs: liveJobs(runs, asked, queue),
    pending: queue.filter(({ state }) => /^(PENDING|REQUEUE)/.test(state)),
    fault,
  };
}

/** The campaign's jobs on the cluster of its newest submission, and the runs there: IDs are unique only within a cluster. */
async function readQueue(runs: RunSummary[], submissions: Submission[], fault?: string) {
  const cluster = submissions[0]?.cluster;
  const remote = new Set(submissions.flatMap((one) => one.cluster ?? []));
  const asked = runs.filter(({ job }) =>
    cluster ? job?.cluster === cluster : !remote.has(job?.cluster ?? ''),
  );
  const asksSlurm =
    !fault && (submissions.length > 0 || runs.some(({ job }) => job)) && findProgram('squeue');
  const answer = asksSlurm ? await readOwnJobs(cluster) : [];
  if ('fault' in answer) return { asked, queue: [], fault: answer.fault };
  return { asked, queue: jobsOfCampaign(answer, asked, submissions), fault };
}

/** For an array, its own runs and those with the same steps. Newest first. */
function runsOfCampaign({ runs }: CampaignView, arrayId?: string): RunSummary[] {
  if (arrayId === undefined) return runs;
  const lists = new Set(runs.filter((run) => arrayIdOf(run) === arrayId).map(({ list }) => list));
  return runs.filter((run) => arrayIdOf(run) === arrayId || (run.shares && lists.has(run.list)));
}

function isYetToBegin({ arrayId, script, at }: Submission, runs: RunSummary[], queue: QueuedJob[]): boolean {
  if (arrayId && runs.some((run) => arrayIdOf(run) === arrayId)) return false;
  const isQueued = arrayId && queue.some((job) => job.script === script && !hasEnded(job.state));
  return Boolean(isQueued) || runs.every(({ startedAt }) => startedAt < at);
}

/** Why the newest run's job, or another task of its array, was not requeued. */
function notRequeuedAmong(runs: RunSummary[]): CampaignStatus['notRequeued'] {
  for (const run of runs) {
    if (!runs[0] || arrayIdOf(run) !== arrayIdOf(runs[0])) break;
    const why = run.file && whyNotRequeued({ file: run.file, job: run.job });
    if (why) return { job: jobNameOf(run) ?? '', why };
  }
  return undefined;
}

/** As squeue has it: the job's own ID where it is in no array. */
function arrayIdOf({ job, array }: RunSummary): string | undefined {
  return array?.id ?? job?.id;
}

/** A run that goes on matters more than a later one that is over, such as a single step tried beside it. */
async function viewFor(
  dir: string,
  submitted?: Submission,
  arrayId?: string,
): Promise<CampaignView | undefined> {
  const usual = await viewCampaign({ dir, arrayId });
  const [newest] = usual?.runs ?? [];
  const runDir = submitted && submitted.at > (newest?.startedAt ?? 0) ? submitted.runDir : undefined;
  if (runDir) return existenceCheck()(runDir) ? viewFor(runDir, undefined, arrayId) : undefined;
  if (!newest || arrayId !== undefined) return usual;
  const chosen =
    usual?.runs.find(({ liveness, job }) => liveness === 'alive' || (job && liveness !== 'gone')) ?? newest;
  if (chosen.array?.scope === 'task') return viewCampaign({ dir, arrayId: chosen.array.id });
  return chosen.list === newest.list ? usual : campaignOf(chosen);
}

/** The jobs that were submitted for the campaign or have run in it, and others of the same script and folder. */
function jobsOfCampaign(queue: QueuedJob[], runs: RunSummary[], submissions: Submission[]): QueuedJob[] {
  const ids = new Set(runs.map(arrayIdOf));
  const scripts = new Set(submissions.map(({ script }) => script));
  const isKnown = ({ arrayId, script }: QueuedJob) => ids.has(arrayId) || scripts.has(script);
  const originOf = ({ workDir, script }: QueuedJob) => `${workDir}\t${script}`;
  // A job of --wrap or of salloc has no script.
  const origins = new Set(queue.filter((job) => isKnown(job) && job.script.startsWith('/')).map(originOf));
  return queue.filter((job) => !job.isSpare && (isKnown(job) || origins.has(originOf(job))));
}

/** `asked` are the runs, live or not, on the cluster whose `queue` this is. */
function liveJobs(live: RunSummary[], asked: RunSummary[], queue: QueuedJob[]): LiveJob[] {
  const queued = new Map(queue.map((job) => [job.id, job]));
  const isAsked = new Set(asked);
  const jobs = new Map<string, LiveJob>();
  for (const run of live) {
    const label = jobNameOf(run);
    const usual = run.liveness === 'alive' ? 'running' : 'unknown';
    const { state = usual, nodes, secondsLeft } = (isAsked.has(run) && queued.get(run.job?.id ?? '')) || {};
    jobs.set(label ?? run.host, { label, state: state.toLowerCase(), nodes: nodes || run.host, secondsLeft });
  }
  const begun = new Set(asked.map(({ job }) => job?.id));
  for (const { id, label, state, nodes, secondsLeft } of queue)
    if (!begun.has(id) && /^(RUNNING|CONFIGURING)$/.test(state))
      jobs.set(label, { label, state: 'starting', nodes, secondsLeft });
  return [...jobs.values()].sort((a, b) => naturalOrder(a.label ?? '', b.label ?? ''));
}
