import type { Allocation } from '../allocation/allocation.ts';
import { after } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { SignalListener } from '../probe/signal-listener.ts';
import { readSignalForSteps, readSubmittedSignal } from '../slurm/warning-signal.ts';

/** Accounting may not know the job sooner, and a shorter run need not trouble it. */
const ACCOUNTING_SECONDS = 5;

/** Learns when the job's `--signal` reaches the steps, which without `B:` passes costep by. */
export class JobSignal {
  private listener?: SignalListener;
  private started?: Promise<void>;
  private cancelLook?: () => void;
  private isClosed = false;

  constructor(
    private readonly allocation: Allocation,
    private readonly env: Environment,
    private readonly say: (text: string) => void,
    private readonly onSignal: (signal: NodeJS.Signals) => void,
  ) {}

  /** Settles once steps may start. */
  start(): Promise<void> {
    this.started ??= this.look();
    return this.started;
  }

  catchUp(): Promise<void> | undefined {
    return this.listener?.catchUp();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.cancelLook?.();
    await this.listener?.close();
  }

  private async look(): Promise<void> {
    const { job, kind } = this.allocation;
    // The signal is sent before the time limit, so a job with none never gets it.
    if (kind !== 'slurm' || job?.endsAt === undefined) return;
    const signal = await readSignalForSteps(job.id, this.env);
    if (signal) return this.listen(signal);
    if (job.accounting === false) return;
    this.cancelLook = after(ACCOUNTING_SECONDS, async () => {
      const submitted = await readSubmittedSignal(job.id, this.env);
      if (submitted) await this.listen(submitted);
    });
  }

  private async listen(signal: NodeJS.Signals): Promise<void> {
    if (this.isClosed) return;
    const name = signal.slice('SIG'.length);
    const lost = (reason: string) =>
      this.say(
        `the job's --signal=${name} goes to the steps, and costep cannot see it arrive: ${reason}. A step that saves its work and exits 0 will count as done.\n` +
          `Write --signal=B:${name} and exec costep, or give the steps --unfinished-code.`,
      );
    if (!this.allocation.release.sharesAll)
      return lost('before Slurm 22.05 a step that listens would hold CPUs');
    const signalled = () => this.onSignal(signal);
    this.listener = new SignalListener(signal, this.allocation, this.env, { signalled, lost });
    await this.listener.catchUp();
  }
}
