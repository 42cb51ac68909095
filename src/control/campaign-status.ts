import { resolve } from 'node:path';
import { findProgram } from '../base/files.ts';
import { existenceCheck } from '../base/fresh-files.ts';
import { now } from '../base/timers.ts';
import { jobNameOf, type StepResult } from '../campaign/results.ts';
import { type Submission, submissionsIn } from '../campaign/submissions.ts';
import { type CampaignView, type RunSummary, viewCampaign } from '../campaign/view.ts';
import { type QueuedJob, readOwnJobs } from '../slurm/queue.ts';
import { campaignOf } from './steps.ts';

/** A campaign, and the jobs that work on it. */
export interface CampaignStatus {
  folder: string;
  arrayId?: string;
  at: number;
  /** None until a run has begun. */
  results: StepResult[];
  /** How many steps its newest submission had to do. */
  submittedSteps?: number;
  /** How many steps other runs in the folder have started. */
  otherSteps: number;
  /** Those that may still go on. */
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
  const view = await viewFor(folder, submissions[0], arrayId);
  if (!view && submissions.length === 0) return undefined;
  const all = view?.runs ?? [];
  const runs = all.filter(({ liveness }) => liveness !== 'gone').reverse();
  const asksSlurm =
    !view?.fault && (submissions.length > 0 || all.some(({ job }) => job)) && findProgram('squeue');
  const answer = asksSlurm ? await readOwnJobs() : [];
  const queue = 'fault' in answer ? [] : jobsOfCampaign(answer, all, submissions);
  return {
    ...{ folder: resolve(folder), arrayId, runs, at: now() },
    results: view?.results ?? [],
    submittedSteps: submissions[0]?.steps,
    otherSteps: view?.otherSteps ?? 0,
    jobs: liveJobs(runs, all, queue),
    pending: queue.filter(({ state }) => /^(PENDING|REQUEUE)/.test(state)),
    fault: view?.fault ?? ('fault' in answer ? answer.fault : undefined),
  };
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

/** Those that were submitted for it or have run in it, and others of the same script and folder. */
function jobsOfCampaign(queue: QueuedJob[], runs: RunSummary[], submissions: Submission[]): QueuedJob[] {
  const ids = new Set(runs.map(({ job, array }) => array?.id ?? job?.id));
  const scripts = new Set(submissions.map(({ script }) => script));
  const isKnown = ({ arrayId, script }: QueuedJob) => ids.has(arrayId) || scripts.has(script);
  const originOf = ({ workDir, script }: QueuedJob) => `${workDir}\t${script}`;
  // A job of --wrap or of salloc has no script.
  const origins = new Set(queue.filter((job) => isKnown(job) && job.script.startsWith('/')).map(originOf));
  return queue.filter((job) => isKnown(job) || origins.has(originOf(job)));
}

function liveJobs(live: RunSummary[], all: RunSummary[], queue: QueuedJob[]): LiveJob[] {
  const queued = new Map(queue.map((job) => [job.id, job]));
  const jobs = new Map<string, LiveJob>();
  for (const run of live) {
    const label = jobNameOf(run);
    const usual = run.liveness === 'alive' ? 'running' : 'unknown';
    const { state = usual, nodes, secondsLeft } = queued.get(run.job?.id ?? '') ?? {};
    jobs.set(label ?? run.host, { label, state: state.toLowerCase(), nodes: nodes || run.host, secondsLeft });
  }
  const begun = new Set(all.map(({ job }) => job?.id));
  for (const { id, label, state, nodes, secondsLeft } of queue)
    if (!begun.has(id) && /^(RUNNING|CONFIGURING)$/.test(state))
      jobs.set(label, { label, state: 'starting', nodes, secondsLeft });
  const order = ({ label = '' }: LiveJob) => label.replace(/\d+/g, (digits) => digits.padStart(10, '0'));
  return [...jobs.values()].sort((a, b) => (order(a) < order(b) ? -1 : 1));
}
