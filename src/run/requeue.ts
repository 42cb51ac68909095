import { appendFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Job } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { readIfThere } from '../base/files.ts';
import { sum } from '../base/lists.ts';
import { after, now } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { count, duration } from '../base/words.ts';
import { arrayTaskIn } from '../campaign/arrays.ts';
import { runFoldersIn } from '../record/folders.ts';
import type { RunOptions } from '../request/options.ts';
import { readBatchJob, requeueJob } from '../slurm/batch.ts';
import { readJobDetail } from '../slurm/queries.ts';
import type { Attachment, Executed } from './execute.ts';
import type { Prepared } from './prepare.ts';
import { decideRequeue, type RequeueDecision } from './requeue-rules.ts';

/** What a stopped run needs after its grace: to close its record, write its page and ask Slurm. */
const CLOSING_SECONDS = 15;

/** Carries a run over its job's time limit. */
export class Requeuer {
  private readonly startedAt = now();
  private stoppedAt?: number;

  private constructor(
    private readonly job: Job,
    private readonly options: RunOptions,
    private readonly env: Environment,
  ) {}

  /** Refuses a job that could not be requeued. */
  static async open({ allocation: { job }, request }: Prepared, env: Environment): Promise<Requeuer> {
    const repair = 'Submit the script with sbatch, or use --resume in place of --requeue.';
    if (!job) throw new Refusal(`--requeue: there is no Slurm job to requeue. ${repair}`);
    const batch = await readBatchJob(job.id);
    if ('fault' in batch)
      throw new Refusal(`--requeue needs scontrol, but ${batch.fault}. Use --resume in place of --requeue.`);
    if (!batch.isBatch)
      throw new Refusal(
        `--requeue: job ${job.id} is interactive, and Slurm requeues only batch jobs. ${repair}`,
      );
    if (!batch.mayRequeue)
      throw new Refusal(`--requeue: job ${job.id} has Requeue=0. Put #SBATCH --requeue in its script.`);
    return new Requeuer(job, request.options, env);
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
  async requeueIfDue({ tally, stoppedBy, folder }: Executed): Promise<void> {
    const [endedAt, most] = [this.stoppedAt ?? now(), this.options['max-requeues']];
    const requeues = this.requeuesSoFar();
    const { state = 'unknown', secondsLeft = Infinity } = await readJobDetail(this.job.id);
    const decision = decideRequeue({
      tally,
      stoppedBy,
      state,
      secondsRun: endedAt - this.startedAt,
      secondsLeft: secondsLeft + now() - endedAt,
      requeuesLeft: most - requeues,
    });
    if (decision.kind === 'no-need') return;
    if (decision.kind !== 'requeue')
      return say(`job ${this.job.id} is not requeued: ${whyNot(decision, most)}`);
    try {
      appendFileSync(this.tallyFile(folder), `${now()}\n`, { mode: 0o600 });
    } catch {
      return say(`job ${this.job.id} is not requeued, since ${folder} cannot be written`);
    }
    say(
      `requeueing job ${this.job.id} for ${count(decision.steps, 'unfinished step')} (requeue ${requeues + 1} of at most ${most})`,
    );
    const fault = await requeueJob(this.job.id, arrayTaskIn(this.env));
    if (fault) say(`job ${this.job.id} could not be requeued: ${fault}. Submit it again to go on.`);
  }

  /** Slurm's own count of restarts includes pre-emptions and node failures. */
  private requeuesSoFar(): number {
    const chosen = this.options['run-dir'];
    const folders = chosen ? [resolve(chosen)] : runFoldersIn('.', this.job.id);
    const lines = sum(
      folders,
      (folder) => (readIfThere(this.tallyFile(folder)) ?? '').split('\n').length - 1,
    );
    return Math.min(lines, this.job.restarts);
  }

  private tallyFile(folder: string): string {
    return join(folder, `requeues-of-${this.job.id}`);
  }
}

function whyNot(decision: Exclude<RequeueDecision, { kind: 'requeue' | 'no-need' }>, most: number): string {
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
