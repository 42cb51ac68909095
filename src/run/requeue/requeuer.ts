import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from '../../allocation/allocation.ts';
import type { Release } from '../../allocation/slurm-release.ts';
import { Refusal } from '../../base/errors.ts';
import { readIfThere } from '../../base/files.ts';
import { sum } from '../../base/lists.ts';
import { after, now } from '../../base/timers.ts';
import type { Environment } from '../../base/tool.ts';
import { say } from '../../base/voice.ts';
import { count, duration } from '../../base/words.ts';
import { runFoldersIn } from '../../record/folders.ts';
import type { RunOptions } from '../../request/options/table.ts';
import { readBatchJob, requeueJob } from '../../slurm/batch.ts';
import { readJobDetail } from '../../slurm/queries.ts';
import type { Attachment, Executed } from '../execute.ts';
import type { Prepared } from '../prepare.ts';
import { storageOf } from './folder.ts';
import { decideRequeue, type RequeueDecision } from './rules.ts';
import { isSubmitted } from './submitted-job.ts';

/** What a stopped run needs after its grace: to close its record, write its page and ask Slurm. */
const CLOSING_SECONDS = 15;
const CONTROLLER_SECONDS = 300;

/** Carries a run over its job's time limit. */
export class Requeuer {
  private readonly startedAt = now();
  private stoppedAt?: number;

  private constructor(
    private readonly job: Job,
    private readonly release: Release,
    private readonly options: RunOptions,
  ) {}

  /** Refuses a job that could not be requeued. One of `costep submit`'s, which nobody watches, goes on without. */
  static async open(prepared: Prepared, env: Environment): Promise<Requeuer | undefined> {
    const { job, release } = prepared.allocation;
    const obstacle = await obstacleIn(job);
    if (job && !obstacle) return new Requeuer(job, release, prepared.request.options);
    if (!isSubmitted(env)) throw new Refusal(`${obstacle?.fault}. ${obstacle?.repair}`);
    say(`${obstacle?.fault}, so this job ends at its time limit. Submit again to go on from there.`);
    return undefined;
  }

  /** At the limit itself the job is no longer running, and cannot be requeued. So if no signal comes before, costep stops the run. */
  readonly stopInTime: Attachment = ({ engine, subscribe }) => {
    const { grace, 'stop-on': signal = 'SIGTERM' } = this.options;
    const { endsAt } = this.job;
    subscribe(({ type }) => {
      if (type === 'stopping') this.stoppedAt = now();
    });
    if (endsAt === undefined) return undefined;
    // A very short job gets half its time.
    const lead = Math.min(grace + CLOSING_SECONDS, (endsAt - now()) / 2);
    let isOver = false;
    const look = async () => {
      // The limit may have been raised, or the job suspended for a while.
      const { secondsLeft = endsAt - now() } = await readJobDetail(this.job.id);
      if (isOver || engine.stoppedBy) return;
      if (secondsLeft > lead + 2) cancel = after(secondsLeft - lead, look);
      else engine.stop({ kind: 'signal', signal, isForTimeLimit: true });
    };
    let cancel = after(endsAt - lead - now(), look);
    return () => {
      isOver = true;
      cancel();
    };
  };

  /** The run's last act, since Slurm ends the job at once. */
  async requeueIfDue({ tally, stoppedBy, folder, leftIdle }: Executed): Promise<void> {
    if (leftIdle || (tally.unfinished.size === 0 && tally.doubtful.length === 0)) return;
    const [endedAt, most] = [this.stoppedAt ?? now(), this.options['max-requeues']];
    const requeues = this.requeuesSoFar(folder);
    const { state = 'unknown', secondsLeft = Infinity, isPreempted, fault } = await this.awaitRecord();
    const decision = decideRequeue({
      ...{ tally, stoppedBy, state, isPreempted },
      succeeded: tally.succeeded + tally.elsewhere,
      secondsRun: endedAt - this.startedAt,
      secondsLeft: secondsLeft + now() - endedAt,
      requeuesLeft: most - requeues,
    });
    if (decision.kind === 'no-need') return;
    if (decision.kind === 'preempted') return this.requeuePreempted(decision.steps);
    const stays = (why: string) => say(`job ${this.job.id} is not requeued: ${why}`);
    if (fault) return stays(`${fault}. Submit it again to go on.`);
    if (decision.kind !== 'requeue') return stays(whyNot(decision, most));
    try {
      // A file for each start, since the next one may be on another node.
      const name = `requeues-of-${this.job.id}-${this.job.restarts}`;
      writeFileSync(join(this.options['run-dir'] ?? folder, name), `${now()}\n`, { mode: 0o600 });
    } catch {
      return stays(`${folder} cannot be written`);
    }
    await this.requeue(decision.steps, `requeue ${requeues + 1} of at most ${most}`);
  }

  /** Where Slurm sees to it, a requeue of its own would start the job once too often. */
  private async requeuePreempted(steps: number): Promise<void> {
    if (!this.release.requeuesAfterGrace) return this.requeue(steps, 'it is being pre-empted');
    say(`job ${this.job.id} is being pre-empted; Slurm requeues it, unless the site's PreemptMode is CANCEL`);
  }

  private async requeue(steps: number, note: string): Promise<void> {
    say(`requeueing job ${this.job.id} for ${count(steps, 'unfinished step')} (${note})`);
    const fault = await requeueJob(this.job.id);
    if (fault) say(`job ${this.job.id} could not be requeued: ${fault}. Submit it again to go on.`);
  }

  /** A controller that is down cannot end the job at its limit either, so there is time to wait for it. */
  private async awaitRecord(): ReturnType<typeof readJobDetail> {
    const deadline = now() + CONTROLLER_SECONDS;
    let detail = await readJobDetail(this.job.id);
    if (detail.fault)
      say(`${detail.fault}; asking for up to ${duration(CONTROLLER_SECONDS)}, to requeue the job`);
    while (detail.fault && now() < deadline) {
      await sleep(5000);
      detail = await readJobDetail(this.job.id);
    }
    return detail;
  }

  /** Slurm's own count of restarts includes pre-emptions and node failures. It serves where the records may be lost. */
  private requeuesSoFar(folder: string): number {
    const { id, restarts } = this.job;
    if (restarts === 0 || storageOf(folder).kind !== 'shared') return restarts;
    const chosen = this.options['run-dir'];
    const files = (chosen ? [chosen] : runFoldersIn('.', id)).flatMap((one) => requeueNotesIn(one, id));
    return Math.min(
      restarts,
      sum(files, (file) => (readIfThere(file) ?? '').split('\n').length - 1),
    );
  }
}

async function obstacleIn(job: Job | undefined): Promise<{ fault: string; repair: string } | undefined> {
  const repair = 'Submit the script with sbatch, or use --resume in place of --requeue.';
  if (!job) return { fault: '--requeue: there is no Slurm job to requeue', repair };
  const batch = await readBatchJob(job.id);
  if ('fault' in batch)
    return {
      fault: `--requeue needs scontrol, but ${batch.fault}`,
      repair: 'Use --resume in place of --requeue.',
    };
  if (!batch.isBatch)
    return { fault: `--requeue: job ${job.id} is interactive, and Slurm requeues only batch jobs`, repair };
  if (batch.mayRequeue) return undefined;
  return { fault: `--requeue: job ${job.id} has Requeue=0`, repair: 'Put #SBATCH --requeue in its script.' };
}

/** Each line of these files is one requeue. */
function requeueNotesIn(folder: string, jobId: string): string[] {
  try {
    const names = readdirSync(folder).filter((name) => `${name}-`.startsWith(`requeues-of-${jobId}-`));
    return names.map((name) => join(folder, name));
  } catch {
    return [];
  }
}

function whyNot(
  decision: Exclude<RequeueDecision, { kind: 'requeue' | 'preempted' | 'no-need' }>,
  most: number,
): string {
  switch (decision.kind) {
    case 'not-running':
      return `its state is ${decision.state}`;
    case 'not-for-time':
      return 'the run was stopped for another reason than its time limit';
    case 'too-early':
      return `the run ended ${duration(decision.secondsLeft)} before its time limit`;
    case 'no-progress':
      return 'no step succeeded or saved its work in this run, so the next would fare no better. Raise --time, or see --unfinished-code.';
    case 'used-up':
      return `it has been requeued ${count(most, 'time')}, which is --max-requeues. Submit it again to go on.`;
  }
}
