import { expandHosts } from '../../base/hostlist.ts';
import { unique } from '../../base/lists.ts';
import { toThousandths } from '../../base/units.ts';
import type { CampaignStatus } from '../../control/campaign-status.ts';
import { runningIn, type Status, withWaits } from '../../control/job-status.ts';
import { isPending, isQueued } from '../../control/steps.ts';
import { readRun } from '../../record/journal-file.ts';
import { timestampInJson } from '../layout.ts';
import { countsByJob, totalsOf, whyStopped } from './campaign.ts';
import { IN_LINE } from './job.ts';
import { progressOf, stageCounts, stageOf, timeLeft } from './progress.ts';

export function statusJson({ job, campaign }: Status): object {
  const { running, waiting, ended, failed } = job ?? stepsOfCampaign(campaign);
  return {
    version: 1,
    job: (job ? job.job : campaign?.arrayId) ?? null,
    running: running.map(({ attempt, id, pid }) => ({
      name: attempt.name,
      id: id ?? null,
      hosts: expandHosts(attempt.hosts),
      start: timestampInJson(attempt.begunAt),
      gpus: attempt.shares.flatMap(({ host, gpus }) => unique(gpus).map((index) => ({ host, index }))),
      pid: pid ?? null,
    })),
    waiting: waiting.map(({ name, waiting: wait }) => ({
      name,
      reason: wait?.reason ?? IN_LINE,
      cause: wait?.cause ?? null,
      since: timestampInJson(wait?.since),
    })),
    ended,
    failed: failed.map(({ name, outcome }) => ({
      name,
      state: outcome?.state,
      code: outcome?.code,
      detail: outcome?.detail ?? null,
      cause: outcome?.cause ?? null,
    })),
    foreign: (job?.foreign ?? []).map(({ id, name, hosts, holding }) => ({
      id,
      name,
      hosts,
      cpus: holding.cpus ?? null,
      gpus: holding.gpus ?? null,
    })),
    campaign: campaign ? campaignJson(campaign) : null,
    slurmFault: job?.fault ?? campaign?.fault ?? null,
  };
}

function stepsOfCampaign(campaign?: CampaignStatus) {
  const results = campaign?.results ?? [];
  const runs = campaign?.runs.flatMap((run) => readRun(run) ?? []) ?? [];
  const { done, failed, skipped } = stageCounts(results);
  const left = results.filter((one) => stageOf(one) === 'left' && (isQueued(one) || !isPending(one)));
  return {
    running: runningIn(runs),
    waiting: withWaits(left, runs),
    ended: done + failed + skipped,
    failed: results.filter((result) => stageOf(result) === 'failed'),
  };
}

function campaignJson(status: CampaignStatus): object {
  const { folder, arrayId, cluster, results, jobs, pending, at } = status;
  const estimate = timeLeft(results, at);
  const byJob = countsByJob(results);
  return {
    folder,
    array: arrayId ?? null,
    cluster: cluster ?? null,
    ...totalsOf(status),
    steps: progressOf(results).map((progress) => ({
      ...progress,
      secondsEach: progress.secondsEach === undefined ? null : toThousandths(progress.secondsEach),
    })),
    jobs: jobs.map((job) => ({
      id: job.label ?? null,
      state: job.state,
      nodes: job.nodes,
      secondsLeft: job.secondsLeft ?? null,
      running: byJob(job).running,
      done: byJob(job).done,
    })),
    pending: pending.map(({ label, reason }) => ({ id: label, reason })),
    secondsLeft: estimate ? Math.round(estimate.seconds) : null,
    stopped: (jobs.length + pending.length === 0 && whyStopped(status)) || null,
    untimed: estimate?.untimed ?? [],
  };
}
