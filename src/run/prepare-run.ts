// A run goes straight: it discovers its job, reads the records, decides, fits, executes and concludes.
import { randomUUID } from 'node:crypto';
import type { Allocation } from '../allocation/allocation.ts';
import type { Environment } from '../base/tool.ts';
import { isLaterJob } from '../campaign/arrays.ts';
import { Decisions } from '../campaign/decisions.ts';
import { logsToEmpty, refuseLogOfSeveralJobs } from '../campaign/logs.ts';
import { isInTurn, type RunRules, rulesOf } from '../campaign/rules.ts';
import { StepInputs } from '../files/inputs.ts';
import { StepOrder } from '../files/order.ts';
import { RunOutputs } from '../files/outputs.ts';
import { Variables } from '../files/variables.ts';
import { jobFactsOf } from '../launchers/outputs.ts';
import type { Request } from '../request/request.ts';
import { type EarlierRuns, mayShare, readEarlierRuns } from './earlier-runs.ts';
import { type Discovered, fitSteps, type Prepared } from './prepare.ts';
import { isSubmitted, SUBMITTED_AT_VARIABLE, SUBMITTED_NAMES_VARIABLE } from './requeue/submitted-job.ts';

export interface PreparedRun {
  prepared: Prepared;
  earlier: EarlierRuns;
  decisions: Decisions;
  /** The logs of several steps that the run begins anew. */
  logsToEmpty: string[];
}

/** Job IDs wrap round, so they order only the jobs that ran near a submission or after it. */
const MOST_CLOCK_ERROR_SECONDS = 3600;

/** All that `run`, `plan` and `submit` have in common, with every refusal. It writes nothing. */
export async function prepareRun(
  request: Request,
  job: Discovered,
  isOneOfJobs = false,
): Promise<PreparedRun> {
  const earlier = await readEarlierRuns(request, job.env, job.allocation.job);
  const decisions = await decideSteps(request, earlier, job);
  const live = earlier.records?.runs.filter(({ liveness }) => liveness === 'alive') ?? [];
  const logs = logsToEmpty(decisions);
  const isOtherJobs = ({ job: other, list }: (typeof live)[number]) =>
    list === decisions.list && other !== undefined && other.id !== job.allocation.job?.id;
  if (isOneOfJobs || (mayShare(request) && live.some(isOtherJobs))) refuseLogOfSeveralJobs(decisions);
  const leavesLargeSteps = request.options['max-idle'] !== undefined && mayShare(request);
  // With nothing to run and nobody to tell of its steps, a run has no use for their shapes.
  const isIdle = decisions.left === 0 && !earlier.shareLog?.log.holdings.members.size;
  const options = { ...request.options, 'resume-scope': earlier.scope };
  const toFit = { ...request, options, steps: isIdle ? [] : request.steps };
  const prepared = fitSteps(toFit, job, decisions.done, leavesLargeSteps);
  return { prepared, earlier, decisions, logsToEmpty: logs };
}

async function decideSteps(
  request: Request,
  { home, task, recorded, lostRun }: EarlierRuns,
  { allocation, env }: Discovered,
): Promise<Decisions> {
  const { steps, stream } = request;
  const { job } = allocation;
  const rules = await rulesOf(request, task?.id || job?.id || randomUUID());
  const names = isSubmitted(env) ? env[SUBMITTED_NAMES_VARIABLE] : undefined;
  const jobIds = [job?.id, task?.id].filter((id) => id !== undefined && /^\d+$/.test(id)) as string[];
  const variables = new Variables(env, jobIds, names === undefined ? undefined : new Set(names.split(' ')));
  const order = new StepOrder(steps, isInTurn(request));
  return new Decisions(request, {
    ...{ recorded, lostRun },
    rules: { ...rules, isLaterRequest: laterRequestTest(allocation, env) },
    inputs: new StepInputs(env, variables, steps),
    outputs: new RunOutputs(steps, order, jobFactsOf(allocation, env), stream !== undefined),
    firstName: (path) => home.firstName(path),
  });
}

function laterRequestTest({ job }: Allocation, env: Environment): RunRules['isLaterRequest'] {
  const submittedAt = Number(env[SUBMITTED_AT_VARIABLE]);
  if (!job || !submittedAt || !isSubmitted(env)) return undefined;
  return (run) =>
    run.startedAt > submittedAt - MOST_CLOCK_ERROR_SECONDS && isLaterJob(run, { job, array: job.array });
}
