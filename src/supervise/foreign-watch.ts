import type { Allocation } from '../allocation/allocation.ts';
import { now } from '../base/timers.ts';
import { foreignSteps } from '../ledger/foreign.ts';
import type { Placement } from '../placement/shape.ts';
import { readRunningSteps } from '../slurm/queries.ts';
import type { RunningStep } from '../slurm/scontrol.ts';

const FIRST_PAUSE_SECONDS = 0.5;
const LONGEST_PAUSE_SECONDS = 10;

/**
 * Knows the job's steps that costep did not start. Slurm does not say which of them are shared and
 * hold nothing, so an exclusive step that only they are in the way of is tried now and then anyway.
 */
export class ForeignWatch {
  steps: RunningStep[] = [];
  private lookedAt = -Infinity;
  private pause = FIRST_PAUSE_SECONDS;
  private trialAt = 0;
  private trialPause = 2;
  private readonly harmless = new Set<string>();

  constructor(
    private readonly allocation: Allocation,
    /** This run's steps are shared, so Slurm would let them onto a foreign step's GPUs. */
    private readonly isShared: boolean,
    private readonly knownClaims: () => string[],
  ) {}

  get mayTry(): boolean {
    return !this.isShared && this.steps.length > 0 && now() >= this.trialAt;
  }

  /** Whether the last look is too old to start a step on. */
  get isStale(): boolean {
    return this.isShared && now() - this.lookedAt > FIRST_PAUSE_SECONDS;
  }

  /** Looks at the start, and then ever more rarely for as long as there are foreign steps. */
  async keepUp(): Promise<void> {
    const isDue =
      this.lookedAt === -Infinity || (this.steps.length > 0 && now() - this.lookedAt >= this.pause);
    if (!isDue) return;
    this.pause = Math.min(LONGEST_PAUSE_SECONDS, this.pause * 1.2);
    await this.look();
  }

  tried(): void {
    this.trialAt = now() + this.trialPause;
    this.trialPause = Math.min(60, this.trialPause * 2);
  }

  /** Slurm let a trial start, so the steps on its nodes hold less than they seemed to. */
  provedHarmless({ hosts }: Placement): void {
    const used = new Set(hosts);
    for (const step of this.steps) if (step.hosts.some((host) => used.has(host))) this.harmless.add(step.id);
    this.steps = this.steps.filter(({ id }) => !this.harmless.has(id));
    this.trialAt = 0;
  }

  /** Slurm turned a step away, so something that costep does not know of holds resources. */
  surprised(): void {
    this.harmless.clear();
    this.lookedAt = -Infinity;
  }

  async look(): Promise<void> {
    const { job, inside, nodes } = this.allocation;
    // A nested costep has its parent's claim to itself.
    if (job && !inside?.claim) {
      const before = this.knownClaims();
      const running = (await readRunningSteps(job.id)) ?? [];
      const mayHoldGpus = ({ holding }: RunningStep) =>
        Boolean(holding.gpus) || (!job.tracksGpus && nodes.some(({ gpus }) => gpus.length > 0));
      this.steps = foreignSteps(running, new Set([...before, ...this.knownClaims()]), inside?.stepId).filter(
        (step) => !this.harmless.has(step.id) && (!this.isShared || mayHoldGpus(step)),
      );
    }
    if (this.steps.length === 0) this.pause = FIRST_PAUSE_SECONDS;
    this.lookedAt = now();
  }
}
