import type { Job } from '../../allocation/allocation.ts';
import type { Release } from '../../allocation/slurm-release.ts';
import { Refusal } from '../../base/errors.ts';
import { findProgram } from '../../base/files.ts';
import { after, now } from '../../base/timers.ts';
import { say } from '../../base/voice.ts';
import { count, duration } from '../../base/words.ts';
import { countRequeues, noteNotRequeued, noteRequeue } from '../../campaign/requeues.ts';
import { runFoldersIn } from '../../record/folders.ts';
import type { RunOptions } from '../../request/options/table.ts';
import { askPatiently, askSlurm } from '../../slurm/client.ts';
import { readJobDetail } from '../../slurm/queries.ts';
import { requeueJob } from '../../slurm/queue.ts';
import type { Executed } from '../execute.ts';
import type { Attachment } from '../live-run.ts';
import type { Prepared } from '../prepare.ts';
import { storageOf } from './folder.ts';
import { CLOSING_SECONDS, decideRequeue, type RequeueDecision } from './rules.ts';
import { isSubmitted } from './submitted-job.ts';

/** Under a rate limit the jobs of an array take turns to stop, since each needs a few answers before its limit. */
const TURN = { seconds: 3, mostJobs: 100 };
const LOOK_MS = 3000;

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
  static open({ allocation, request, env }: Prepared): Requeuer | undefined {
    const { job, release } = allocation;
    const obstacle = obstacleIn(job);
    if (job && !obstacle) return new Requeuer(job, release, request.options);
    if (!isSubmitted(env)) throw new Refusal(`${obstacle?.fault}. ${obstacle?.repair}`);
    say(`${obstacle?.fault}, so this job ends at its time limit. Submit again to go on from there.`);
    return undefined;
  }

  /** At the limit itself the job is no longer running, and cannot be requeued. So if no signal comes before, costep stops the run. */
  readonly stopInTime: Attachment = ({ engine, subscribe }) => {
    const { grace, 'stop-on': signal = 'SIGTERM' } = this.options;
    const { id, endsAt, array, isRateLimited } = this.job;
    subscribe(({ type }) => {
      if (type === 'stopping') this.stoppedAt = now();
    });
    if (endsAt === undefined) return undefined;
    const turn = isRateLimited && array ? (Number(array.index) % TURN.mostJobs) * TURN.seconds : 0;
    // A very short job gets half its time.
    const lead = Math.min(grace + CLOSING_SECONDS + turn, (endsAt - now()) / 2);
    let isOver = false;
    const look = async () => {
      // The limit may have been raised, or the job suspended for a while.
      const { secondsLeft = endsAt - now() } = await readJobDetail(id, (program, args) =>
        askSlurm(program, args, { timeoutMs: LOOK_MS }),
      );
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
  async requeueIfDue({ tally, stoppedBy, leftIdle, journal: { folder } }: Executed): Promise<void> {
    if (leftIdle || tally.unfinished.size === 0) return;
    const [endedAt, most] = [this.stoppedAt ?? now(), this.options['max-requeues']];
    const requeues = this.requeuesSoFar(folder);
    // A controller that is down cannot end the job at its limit either, so there is time to wait for it.
    const detail = await readJobDetail(this.job.id, askPatiently);
    const { state = 'unknown', secondsLeft = Infinity, isPreempted, fault } = detail;
    const decision = decideRequeue({
      ...{ tally, stoppedBy, state, isPreempted },
      stopOn: this.options['stop-on'],
      succeeded: tally.succeeded + tally.elsewhere,
      secondsRun: endedAt - this.startedAt,
      secondsLeft: secondsLeft + now() - endedAt,
      requeuesLeft: most - requeues,
    });
    if (decision.kind === 'no-need') return;
    const why = fault ? `${fault}. Submit it again to go on.` : await this.act(decision, requeues, folder);
    if (!why) return;
    say(`job ${this.job.id} is not requeued: ${why}`);
    noteNotRequeued(folder, this.job, why);
  }

  /** Returns why the job is not requeued, if it is not. */
  private async act(
    decision: Exclude<RequeueDecision, { kind: 'no-need' }>,
    requeues: number,
    folder: string,
  ): Promise<string | undefined> {
    const { 'max-requeues': most, 'run-dir': runDir } = this.options;
    switch (decision.kind) {
      case 'requeue':
        if (!noteRequeue(runDir ?? folder, this.job)) return `${folder} cannot be written`;
        return this.requeue(decision.steps, `requeue ${requeues + 1} of at most ${most}`);
      case 'preempted':
        // Where Slurm sees to it, a requeue of its own would start the job once too often.
        if (!this.release.requeuesAfterGrace) return this.requeue(decision.steps, 'it is being pre-empted');
        say(
          `job ${this.job.id} is being pre-empted; Slurm requeues it, unless the site's PreemptMode is CANCEL`,
        );
        return undefined;
      case 'not-running':
        return /^(CANCELLED|COMPLETING)$/.test(decision.state)
          ? 'it was cancelled, or Slurm ended it'
          : `its state is ${decision.state}`;
      case 'not-for-time':
        return 'the run was stopped for another reason than its time limit';
      case 'too-early':
        return `the run ended ${duration(decision.secondsLeft)} before its time limit`;
      case 'no-progress':
        return 'no step succeeded or saved its work in this run, so the next would fare no better. Raise --time, or name the file where a step saves its work with --checkpoint.';
      case 'used-up':
        return `it has been requeued ${count(most, 'time')}, which is --max-requeues. Submit it again to go on.`;
    }
  }

  private async requeue(steps: number, note: string): Promise<string | undefined> {
    say(`requeueing job ${this.job.id} for ${count(steps, 'unfinished step')} (${note})`);
    const fault = await requeueJob(this.job);
    return fault && `${fault}. Submit it again to go on.`;
  }

  /** Slurm's own count of restarts includes pre-emptions and node failures. It serves where the records may be lost. */
  private requeuesSoFar(folder: string): number {
    const { id, restarts } = this.job;
    if (restarts === 0 || storageOf(folder).kind !== 'shared') return restarts;
    const chosen = this.options['run-dir'];
    return Math.min(restarts, countRequeues(chosen ? [chosen] : runFoldersIn('.', id), id));
  }
}

/** A job whose record could not be read is given the benefit of the doubt: Slurm will say at the end. */
function obstacleIn(job: Job | undefined): { fault: string; repair: string } | undefined {
  const repair = 'Submit the script with sbatch, or use --resume in place of --requeue.';
  if (!job) return { fault: '--requeue: there is no Slurm job to requeue', repair };
  if (!findProgram('scontrol'))
    return {
      fault: '--requeue needs scontrol, which is not on PATH',
      repair: 'Use --resume in place of --requeue.',
    };
  const { isBatch = true, mayRequeue = true } = job.batch ?? {};
  if (!isBatch)
    return { fault: `--requeue: job ${job.id} is interactive, and Slurm requeues only batch jobs`, repair };
  if (mayRequeue) return undefined;
  return { fault: `--requeue: job ${job.id} has Requeue=0`, repair: 'Put #SBATCH --requeue in its script.' };
}
