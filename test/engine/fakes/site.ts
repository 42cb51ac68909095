import type { Clock, ForeignStep, Site } from '../../../src/engine/ports.ts';
import type { Suspension } from '../../../src/slurm/scontrol.ts';

/** Slurm's answers, as a test sets them. */
export class FakeSite implements Site {
  foreign: ForeignStep[] = [];
  /** So many of the next questions about steps get no answer. */
  failures = 0;
  readonly lostHosts = new Set<string>();
  endState?: string;
  isPreempted?: true;
  healthQuestions = 0;
  /** How long a question about health takes. */
  healthSeconds = 0;
  private suspended?: { from: number; until: number };

  constructor(private readonly clock: Clock) {}

  /** Suspends the job from now on. */
  suspend(seconds: number): void {
    this.suspended = { from: this.clock.now(), until: this.clock.now() + seconds };
  }

  async foreignSteps(): Promise<ForeignStep[] | undefined> {
    if (this.failures === 0) return this.foreign;
    this.failures--;
    return undefined;
  }

  async health(hosts: string[]): ReturnType<Site['health']> {
    this.healthQuestions++;
    await new Promise<void>((done) => this.clock.after(this.healthSeconds, done));
    return {
      lostHosts: hosts.filter((host) => this.lostHosts.has(host)),
      endState: this.endState,
      isPreempted: this.isPreempted,
    };
  }

  async suspension(): Promise<Suspension | undefined> {
    if (!this.suspended) return undefined;
    const { from, until } = this.suspended;
    const now = this.clock.now();
    if (now < until) return { isSuspended: true };
    return { isSuspended: false, totalSeconds: until - from, resumedSecondsAgo: now - until };
  }
}
