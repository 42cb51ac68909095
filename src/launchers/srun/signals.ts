import { jobIdOn } from '../../allocation/components.ts';
import { batched } from '../../base/batch.ts';
import { groupBy } from '../../base/lists.ts';
import { claimInStepName } from '../../base/step-names.ts';
import type { Signal } from '../../engine/ports.ts';
import { askSlurm } from '../../slurm/client.ts';
import { readRunningSteps } from '../../slurm/queries.ts';
import type { Ranks } from '../ranks.ts';
import type { SrunMessageReader } from './message-reader.ts';

/** `srun --immediate` is refused within a second. One that has lived longer without a word has its step. */
export const SILENT_START_SECONDS = 1.5;
/** A signal waits this long for the ranks that have yet to start, since it cannot be sent to them alone. */
const STRAGGLER_SECONDS = 2;

// These are batched, so that stopping all of a run's attempts takes one call to Slurm.
const runningSteps = batched(async ([jobId = '']: string[]) => (await readRunningSteps(jobId)) ?? []);
const scancel = batched(async (orders: { signal: Signal; id: string }[]) => {
  const answers = await Promise.all(
    [...groupBy(orders, ({ signal }) => signal)].map(([signal, alike]) =>
      askSlurm('scancel', [`--signal=${signal.slice('SIG'.length)}`, ...alike.map(({ id }) => id)]),
    ),
  );
  // scancel complains of steps that have just ended, so only its absence counts as failure.
  return answers.every((answer) => answer.ok || !answer.missing);
});

/** Gets signals to a Slurm step's ranks. srun itself cannot be trusted with one: it answers SIGTERM by killing them. */
export class StepSignals {
  private readonly unsent: Signal[] = [];

  constructor(
    private readonly ranks: Ranks,
    private readonly srunMessages: SrunMessageReader,
  ) {}

  readonly signal = (signal: Signal): void => {
    this.srunMessages.isEnding ||= signal === 'SIGTERM';
    this.unsent.push(signal);
    this.sendOnceStarted();
  };

  readonly kill = (): void => {
    this.srunMessages.isEnding = true;
    this.ranks.terminate();
  };

  /** To be called whenever a rank may have started. */
  sendOnceStarted(): void {
    const { ranks } = this;
    if (this.unsent.length === 0 || !ranks.hasBegun) return;
    const haveAllStarted =
      ranks.launch.reports === 'none' || ranks.started.length >= ranks.spec.step.shape.ranks;
    if (haveAllStarted) void this.send();
    else ranks.later(STRAGGLER_SECONDS, () => void this.send());
  }

  /** JOB.STEP, if the ranks have told it or Slurm lists it. */
  async slurmId(): Promise<string | undefined> {
    const { allocation, placement, watched } = this.ranks.spec;
    if (this.ranks.stepId) return `${jobIdOn(allocation, placement.hosts[0])}.${this.ranks.stepId}`;
    const steps = await runningSteps(allocation.job?.id ?? '');
    const pid = this.ranks.children[0]?.pid;
    const own = steps.find(({ name }) => claimInStepName(name) === watched.claim);
    return (own ?? steps.find(({ srun }) => srun?.pid === pid))?.id;
  }

  private async send(): Promise<void> {
    const signals = this.unsent.splice(0);
    const id = signals.length > 0 ? await this.slurmId() : undefined;
    for (const signal of signals) {
      const wasSent = id !== undefined && (await scancel({ signal, id }));
      if (!wasSent && signal === 'SIGTERM') this.kill();
    }
  }
}
