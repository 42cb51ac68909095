import { Refusal } from '../base/errors.ts';
import { findProgram, readIfThere } from '../base/files.ts';
import { print, printJson } from '../base/output.ts';
import { now } from '../base/timers.ts';
import { checkedJobId, findRuns } from '../campaign/live-job-runs.ts';
import { foreignSteps } from '../ledger/foreign.ts';
import { statusJson, statusLines } from '../report/status.ts';
import { QUERY_OPTIONS } from '../request/options.ts';
import { enclosingStepIn, jobIdIn } from '../slurm/job.ts';
import { readJobDetail, readRunningSteps } from '../slurm/queries.ts';
import { isAlive } from '../verify/evidence.ts';
import { optionsOf } from './options.ts';
import type { Invocation } from './parser.ts';

export async function statusCommand(invocation: Invocation): Promise<number> {
  const { argument } = invocation;
  const options = await optionsOf(QUERY_OPTIONS, invocation);
  const current = jobIdIn(process.env);
  const named = argument ? checkedJobId(argument) : current;
  const job = options.local ? undefined : named;
  if (!job && !options.local && findProgram('srun')) {
    throw new Refusal('this shell is in no job. Give the ID of a running one, or --local for this machine.');
  }
  const [records, running, detail] = await Promise.all([
    findRuns(job, process.env),
    job ? readRunningSteps(job) : undefined,
    job && job !== current ? readJobDetail(job) : undefined,
  ]);
  // A record on a shared disk says nothing of a process on another node, but no process outlives its job.
  const runs = detail && detail.state !== 'RUNNING' ? [] : records.filter(isAlive);
  const claims = new Set(runs.flatMap(({ attempts }) => attempts.map(({ claim }) => claim)));
  const foreign = foreignSteps(
    running ?? [],
    claims,
    job === current ? enclosingStepIn(process.env) : undefined,
  );
  const pastRuns = job ? records.filter((run) => !runs.includes(run)) : [];
  const status = { job, at: now(), runs, pastRuns, foreign, programOf };
  if (options.json) printJson(statusJson(status));
  else print(statusLines(status));
  return 0;
}

function programOf(pid: number): number {
  return Number.parseInt(readIfThere(`/proc/${pid}/task/${pid}/children`) ?? '', 10) || pid;
}
