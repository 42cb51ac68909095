import { coresOf } from '../allocation/allocation.ts';
import type { Pool } from '../placement/pool.ts';
import { type Held, NOTHING, type Shape } from '../placement/shape.ts';
import type { Clock, ForeignStep, Site } from './ports.ts';

const FIRST_PAUSE_SECONDS = 0.5;
const LONGEST_PAUSE_SECONDS = 10;
const FIRST_TRIAL_SECONDS = 0.9;
/** With no answer at all, costep asks this often before it starts anything. */
const FIRST_TRIES = 3;
/** Packed steps start all the time, and are meant to spare the controller. */
const PACKED_FRESH_SECONDS = 60;

/**
 * Knows the job's steps that costep did not start. Slurm does not always say which of them hold nothing, so
 * an exclusive step that only they block is started on trial now and then, and Slurm decides.
 */
export class ForeignSteps {
  steps: readonly ForeignStep[] = [];
  /** How old an answer a shared step may start on. */
  private freshSeconds = Infinity;
  private askedAt: number;
  private hasAnswer: boolean;
  private failures = 0;
  private pause = FIRST_PAUSE_SECONDS;
  private trialAt = 0;
  private trialPause = 2;
  private hasFailedTrial = false;
  private readonly harmless = new Set<string>();

  constructor(
    private readonly site: Site,
    private readonly clock: Clock,
    trustsLedger = false,
  ) {
    this.hasAnswer = trustsLedger;
    this.askedAt = trustsLedger ? clock.now() : -Infinity;
  }

  /** It is too early to start anything: Slurm has not answered yet, and will be asked again. */
  get isUnknown(): boolean {
    return !this.hasAnswer && this.failures < FIRST_TRIES;
  }

  get mayTry(): boolean {
    return !this.isShared && this.steps.length > 0 && this.clock.now() >= this.trialAt;
  }

  /** Only a trial can show that they hold anything, and none has yet. */
  get areUnproven(): boolean {
    return !this.isShared && !this.hasFailedTrial;
  }

  /** Whether the last answer is too old to start a step on. */
  get isStale(): boolean {
    return this.clock.now() - this.askedAt > this.freshSeconds;
  }

  /** This run's steps are shared, so Slurm would let them onto a foreign step's GPUs. */
  private get isShared(): boolean {
    return this.freshSeconds < Infinity;
  }

  /** A step of this shape has been submitted. */
  expect({ hold, inWorker }: Shape): void {
    if (hold !== 'shared') return;
    this.freshSeconds = Math.min(this.freshSeconds, inWorker ? PACKED_FRESH_SECONDS : FIRST_PAUSE_SECONDS);
  }

  /** Asks at the start, and then ever more rarely for as long as there are foreign steps or no answer. */
  async keepUp(): Promise<void> {
    const isOpen = this.steps.length > 0 || this.failures > 0 || this.askedAt === -Infinity;
    if (!isOpen || this.clock.now() - this.askedAt < this.pause) return;
    this.pause = Math.min(LONGEST_PAUSE_SECONDS, this.pause * 1.2);
    await this.refresh();
  }

  /** When Slurm does not answer, its last answer stands. */
  async refresh(): Promise<void> {
    const steps = await this.site.foreignSteps();
    this.askedAt = this.clock.now();
    this.failures = steps ? 0 : this.failures + 1;
    if (!steps) return;
    this.hasAnswer = true;
    // A trial takes a second, so the user is told of the wait first.
    if (this.steps.length === 0) this.trialAt = Math.max(this.trialAt, this.askedAt + FIRST_TRIAL_SECONDS);
    this.steps = steps.filter(
      ({ id, mayHoldGpus }) => !this.harmless.has(id) && (!this.isShared || mayHoldGpus),
    );
    if (this.steps.length === 0) [this.pause, this.hasFailedTrial] = [FIRST_PAUSE_SECONDS, false];
  }

  startedTrial(): void {
    this.trialAt = this.clock.now() + this.trialPause;
    this.trialPause = Math.min(60, this.trialPause * 2);
  }

  /** Slurm let a trial start, so the steps on its nodes hold less than they seemed to. */
  passedTrial(hosts: string[]): void {
    const used = new Set(hosts);
    for (const step of this.steps) if (step.hosts.some((host) => used.has(host))) this.harmless.add(step.id);
    this.steps = this.steps.filter(({ id }) => !this.harmless.has(id));
    this.trialAt = 0;
  }

  /** Slurm turned a step away, so something that costep does not know of holds resources. */
  turnedAway(wasTrial: boolean): void {
    this.hasFailedTrial ||= wasTrial;
    this.harmless.clear();
    this.askedAt = -Infinity;
  }

  /** Runs `action` with the foreign steps' resources taken out of `pool`. */
  within<T>(pool: Pool, action: () => T): T {
    const held = this.steps.map((step) => hold(pool, step));
    try {
      return action();
    } finally {
      for (const one of held) pool.remove(one);
    }
  }
}

/** Slurm tells only a step's totals, so they are spread evenly over its nodes. */
function hold(pool: Pool, { hosts, holding }: ForeignStep): Held {
  const shares = hosts.flatMap((host) => {
    const node = pool.nodeSet.node(host);
    if (!node) return [];
    const cpus = Math.min(coresOf(node) * node.threads, Math.ceil((holding.cpus ?? 0) / hosts.length));
    const gpus = Math.ceil((holding.gpus ?? 0) / hosts.length);
    return [pool.choose(node, { ...NOTHING, cpusPerRank: cpus, gpusPerNode: gpus }, 1)];
  });
  const held = { hold: 'exclusive', shares } as const;
  pool.add(held);
  return held;
}
