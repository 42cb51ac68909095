import { readIfThere } from '../base/files.ts';
import { sum } from '../base/lists.ts';
import { claimInStepName, lineage } from '../base/step-names.ts';
import { now } from '../base/timers.ts';
import { keyIn } from '../campaign/add-run.ts';
import { hasGoneWrong, jobNameOf, type StepResult } from '../campaign/results.ts';
import { withInnerRuns } from '../drivers/inner-runs.ts';
import { foreignSteps } from '../ledger/foreign.ts';
import type { RecordedAttempt, RunRecord, StepRecord } from '../record/read.ts';
import { readEnclosingStep } from '../slurm/inherited.ts';
import { jobIdIn } from '../slurm/job.ts';
import { readRunningSteps } from '../slurm/queries.ts';
import type { RunningStep } from '../slurm/scontrol.ts';
import { numberOf } from '../verify/rows.ts';
import { type CampaignStatus, readCampaignStatus } from './campaign-status.ts';
import { type JobRuns, liveAmong, liveLocalRuns, readJobRuns } from './job-runs.ts';
import { isQueued, stepsOfRuns } from './steps.ts';

/** Without Slurm there are both: this machine's steps, and this folder's campaign. */
export interface Status {
  job?: JobStatus;
  campaign?: CampaignStatus;
}

/** The steps of one job, or of this machine. */
export interface JobStatus {
  job?: string;
  /** Slurm's. */
  state?: string;
  at: number;
  running: RunningAttempt[];
  /** How many steps of its live runs have ended. */
  ended: number;
  failed: Pick<StepRecord, 'name' | 'outcome'>[];
  waiting: WaitingStep[];
  foreign: RunningStep[];
  /** How many steps of costep's Slurm lists that no record here has. */
  unrecorded: number;
  /** Why Slurm could not say whether the job runs. */
  fault?: string;
}

export interface RunningAttempt {
  attempt: RecordedAttempt;
  /** Slurm's, such as 12.3. */
  id?: string;
  /** The process of the first rank's program. Under Slurm the step's ID serves better. */
  pid?: number;
}

export type WaitingStep = Pick<StepRecord, 'name' | 'waiting'>;

/** A job's status, or its array's where the ID means that. */
export async function statusOfJob(id: string): Promise<Status> {
  const isCurrent = id === jobIdIn(process.env);
  const found = await readJobRuns(id);
  const { detail } = found;
  if (!isCurrent && meansArray(id, found, await liveAmong(found.runs)))
    for (const base of found.bases) {
      const campaign = await readCampaignStatus(base, id);
      if (campaign) return { campaign };
    }
  const runs = withInnerRuns(found.runs);
  const live = await liveAmong(runs);
  // A shim line's step keeps the name that the user gave it.
  const stepIds = new Set(runningIn(live).map(({ attempt }) => attempt.stepId));
  const listed = (detail.fault || found.cluster ? undefined : await readRunningSteps(id)) ?? [];
  const running = listed.filter((step) => !stepIds.has(numberOf(step)));
  const claims = new Set(live.flatMap(({ attempts }) => attempts.map(({ claim }) => claim)));
  const others = foreignSteps(running, claims, isCurrent ? await readEnclosingStep(process.env) : undefined);
  const pastRuns = runs.filter((run) => !live.includes(run));
  // A record on a shared disk lags, so a step is known as costep's by its name. What a killed run left is nobody's.
  const isForeign = ({ name }: RunningStep) => {
    const claim = claimInStepName(name);
    return !claim || pastRuns.some((run) => lineage(claim).at(-1)?.startsWith(`${run.id}-`));
  };
  const foreign = others.filter(isForeign);
  const unrecorded = others.length - foreign.length;
  const steps = await statusOfRuns(live, pastRuns, id);
  return { job: { ...steps, state: detail.state, fault: detail.fault, foreign, unrecorded } };
}

/** `campaign` has been read already, and is not read again. */
export function statusOfMachine(campaign?: CampaignStatus): Promise<JobStatus> {
  return statusOfRuns(liveLocalRuns(), [], undefined, campaign);
}

/** `job` is the job's name where the user gave one. */
export function runningIn(runs: RunRecord[], job?: string): RunningAttempt[] {
  return runs.flatMap((run) =>
    run.attempts
      .filter(({ outcome }) => !outcome)
      .map((attempt) => {
        if (run.job) return { attempt, id: attempt.stepId && `${job ?? jobNameOf(run)}.${attempt.stepId}` };
        const pid = attempt.ranks.find(({ rank }) => rank === 0)?.pid;
        // The rank's own process is the shell that costep put in front of the program.
        const children = readIfThere(`/proc/${pid}/task/${pid}/children`) ?? '';
        return { attempt, pid: Number.parseInt(children, 10) || pid };
      }),
  );
}

async function statusOfRuns(
  live: RunRecord[],
  past: RunRecord[],
  job?: string,
  known?: CampaignStatus,
): Promise<JobStatus> {
  // A step that a later run took up again has not failed yet.
  const steps = [...past, ...live].flatMap((run) =>
    run.steps.filter(({ outcome }) => outcome || !run.shares),
  );
  const latest = new Map(steps.map((step) => [step.key, step]));
  return {
    job,
    at: now(),
    running: runningIn(live, job),
    waiting: await waitingIn(live, known),
    ended: sum(live, (run) => run.steps.filter(({ outcome }) => outcome).length),
    failed: [...latest.values()].filter(({ outcome }) => outcome && hasGoneWrong(outcome)),
    foreign: [],
    unrecorded: 0,
  };
}

/** An array's ID is also that of its last task. It means the task only while that runs with work of its own. */
function meansArray(id: string, { detail, runs }: JobRuns, live: RunRecord[]): boolean {
  if (id.includes('_') || live.some(({ array }) => array?.scope !== 'shared')) return false;
  return detail.id ? detail.array?.id === id : runs.every(({ array }) => array?.id === id);
}

/** `known` serves for the runs that share its steps. */
async function waitingIn(runs: RunRecord[], known?: CampaignStatus): Promise<WaitingStep[]> {
  const isKnown = (run: RunRecord) =>
    run.shares &&
    known?.runs.every(({ list }) => list === run.list) &&
    known.runs.some(({ id }) => id === run.id);
  const lists = known && runs.some(isKnown) ? [known.results] : [];
  for await (const { steps } of stepsOfRuns(runs.filter((run) => !isKnown(run)))) lists.push(steps);
  return withWaits(lists.flat().filter(isQueued), runs);
}

/** Adds what each waits for, where one of these runs has said so. */
export function withWaits(steps: StepResult[], runs: RunRecord[]): WaitingStep[] {
  const waits = new Map<string, StepRecord['waiting']>();
  for (const run of runs)
    for (const step of run.steps) if (step.waiting) waits.set(keyIn(run, step), step.waiting);
  return steps.map(({ name, key }) => ({ name, waiting: waits.get(key) }));
}
