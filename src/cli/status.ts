import { Refusal } from '../base/errors.ts';
import { findProgram } from '../base/files.ts';
import { print, printJson } from '../base/output.ts';
import { readCampaignStatus } from '../control/campaign-status.ts';
import { checkedJobId } from '../control/job-runs.ts';
import { type Status, statusOfJob, statusOfMachine } from '../control/job-status.ts';
import { warnIfUnknown } from '../record/liveness.ts';
import { screenOf } from '../report/layout.ts';
import { statusLines } from '../report/status/job.ts';
import { statusJson } from '../report/status/json.ts';
import { jobIdIn } from '../slurm/job.ts';
import type { Invocation } from './invocation.ts';

/** A terminal's usual height, less the line of the next prompt. */
const LEAST_HEIGHT = 23;

export async function statusCommand({ argument, options }: Invocation<'status'>): Promise<number> {
  const status = await readStatus(argument && checkedJobId(argument), options);
  const { job, campaign } = status;
  warnIfUnknown(job?.fault ?? campaign?.fault);
  const height = Math.max(LEAST_HEIGHT, (process.stdout.rows ?? 0) - 1);
  if (options.json) printJson(statusJson(status));
  else print(statusLines(status, screenOf(process.stdout), height));
  return 0;
}

async function readStatus(
  named: string | undefined,
  { run, local }: Invocation<'status'>['options'],
): Promise<Status> {
  if (named && run) throw new Refusal('--run and a job ID exclude each other. Keep one.');
  const id = local || run ? undefined : named || jobIdIn(process.env);
  if (id) return statusOfJob(id);
  const campaign = await readCampaignStatus(run ?? '.');
  if (!run && (local || !findProgram('srun'))) return { job: await statusOfMachine(campaign), campaign };
  if (campaign) return { campaign };
  throw new Refusal(
    run
      ? `no run is recorded under ${run}. Give the folder that costep ran in, or the run's --run-dir.`
      : "this shell is in no job, and nothing was run or submitted in this folder. Go to a campaign's folder, or give a job ID, --run DIR, or --local for this machine.",
  );
}
