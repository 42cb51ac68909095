import type { Allocation } from '../allocation/allocation.ts';
import { Refusal } from '../base/errors.ts';
import { after } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import type { Step } from '../placement/step.ts';
import { SignalListener } from '../probe/signal-listener.ts';
import type { RunOptions } from '../request/options/table.ts';
import { SIGNALS } from '../request/options/values.ts';
import { readJobsWarning } from '../slurm/warning-signal.ts';

/**
 * From the first step's start. A run that does not resume is spared the step while it waits or if it is short, as
 * are the many lone runs of a loop. Under a rate limit, an array's own steps go first.
 */
const DELAY_SECONDS = { usual: 1, lone: 5, rateLimited: 60 };

/** Learns of the signals that go to the job's steps and pass costep by: `scancel --signal JOB`, and `--signal` with no `B:`. */
export class JobSignal {
  private listener?: SignalListener;
  private started?: Promise<void>;
  /** Set while the listener waits for a step to begin. */
  private delaySeconds?: number;
  private cancelDelay?: () => void;

  constructor(
    private readonly allocation: Allocation,
    private readonly options: RunOptions,
    private readonly env: Environment,
    private readonly say: (text: string) => void,
    private readonly onSignal: (signal: NodeJS.Signals) => void,
  ) {}

  /** Settles once these steps may start. */
  async start(steps: readonly Step[], lone: boolean): Promise<void> {
    // A worker hears signals for its own steps.
    const isDeaf = steps.some(({ shape }) => !shape.inWorker);
    if (this.allocation.kind !== 'slurm' || !(isDeaf || (this.options['stop-on'] && steps.length > 0)))
      return;
    this.started ??= this.allocation.release.sharesAll ? this.listenInTime(lone) : this.refuseUnheard(steps);
    await this.started;
  }

  stepHasBegun(): void {
    if (this.delaySeconds !== undefined) this.cancelDelay ??= after(this.delaySeconds, () => this.listen());
  }

  catchUp(): Promise<void> | undefined {
    return this.listener?.catchUp();
  }

  async close(): Promise<void> {
    this.cancelDelay?.();
    await this.listener?.close();
  }

  private async listenInTime(lone: boolean): Promise<void> {
    const { isRateLimited, array } = this.allocation.job ?? {};
    if (isRateLimited && array) this.delaySeconds = DELAY_SECONDS.rateLimited * (1 + Math.random());
    else if (this.goesOnLater) this.listen();
    else this.delaySeconds = lone ? DELAY_SECONDS.lone : DELAY_SECONDS.usual;
    await this.catchUp();
  }

  private listen(): void {
    const lost = (reason: string) =>
      this.say(
        `costep cannot see signals that go to the job's steps: ${reason}. Send them with scancel --batch.`,
      );
    // Programs save their work on any that `--stop-on` takes.
    const signals = SIGNALS.map((name) => `SIG${name}` as const);
    this.listener = new SignalListener(signals, this.allocation, this.env, {
      signalled: this.onSignal,
      lost,
    });
  }

  /** Before Slurm 22.05 a step that listens would hold CPUs. */
  private async refuseUnheard(steps: readonly Step[]): Promise<void> {
    const { job } = this.allocation;
    const mayPassForDone = steps.some(({ shape, options }) => !shape.inWorker && !options['unfinished-code']);
    // The signal is sent before the time limit, so a job with none never gets it.
    if (!mayPassForDone || job?.endsAt === undefined) return;
    const warning = await readJobsWarning(job.id, this.env);
    if (!warning?.reachesSteps) return;
    const text = `the job's --signal goes to its steps, where costep cannot see it before Slurm 22.05, so a step that saves its work and exits 0 would count as done.\nWrite --signal=${warning.forBatchScript} and exec costep, or give the steps --unfinished-code.`;
    if (this.goesOnLater) throw new Refusal(text);
    this.say(text);
  }

  private get goesOnLater(): boolean {
    const { resume, requeue, 'stop-on': stopOn } = this.options;
    return Boolean(resume || requeue || stopOn);
  }
}
