import { JumpingClock } from './clock.ts';
import { FileServer, type ServerWays } from './file-server.ts';
import { FakeJob, type FakeStep, fake } from './job.ts';

const STEADY = { latency: 0.005, jitters: false, cacheSeconds: 0, repeats: 0 };

/** Jobs on one campaign, and what they really do. Each step comes after earlier ones only. */
export class World {
  readonly clock = new JumpingClock();
  readonly jobs: FakeJob[] = [];
  /** What must never happen. */
  readonly faults: string[] = [];
  readonly takenForDead = new Set<FakeJob>();
  readonly server: FileServer;
  readonly steps: FakeStep[];
  /** By step, the jobs that have finished it. */
  readonly finishers: FakeJob[][];
  finishedCount = 0;
  private readonly runners = new Map<FakeStep, FakeJob>();

  constructor(
    shapes: { seconds: number; after?: number[] }[],
    ways: Partial<ServerWays> = {},
    private seed = 1,
  ) {
    this.server = new FileServer(this.clock, this.random, { ...STEADY, ...ways });
    this.steps = shapes.map(({ seconds, after = [] }, index) => {
      return fake<FakeStep>({ index, name: `s${index}`, written: 's', options: {}, seconds, after });
    });
    this.finishers = shapes.map(() => []);
  }

  random = () => {
    this.seed = (Math.imul(this.seed, 1103515245) + 12345) >>> 0;
    return this.seed / 2 ** 32;
  };

  add({ cpus, startsAt = 0, livesFor }: { cpus: number; startsAt?: number; livesFor?: number }) {
    const job = new FakeJob(`job${this.jobs.length}`, cpus, this);
    this.jobs.push(job);
    this.clock.after(startsAt, () => void job.start());
    if (livesFor !== undefined)
      this.clock.after(startsAt + livesFor, () => Object.assign(job, { isDead: true }));
    return job;
  }

  jobNamed(name: string) {
    return this.jobs[Number(name.slice(3))] as FakeJob;
  }

  /** Slurm cannot always say that a job is alive. */
  livenessOf(name: string) {
    const job = this.jobNamed(name);
    if (job.isDead || job.hasEnded || this.takenForDead.has(job)) return 'gone';
    return this.random() < 0.5 ? 'alive' : 'unknown';
  }

  started(step: FakeStep, job: FakeJob) {
    const other = this.runners.get(step);
    const isLive = (one: FakeJob) => !one.isDead && !this.takenForDead.has(one);
    if (other && isLive(other) && isLive(job))
      this.faults.push(`${step.name} runs in ${other.name} and ${job.name}`);
    if (step.after.some((need) => this.finishers[need]?.length === 0))
      this.faults.push(`${step.name} starts too early`);
    const isKnown = (by: FakeJob) =>
      isLive(by) || by.journal.findIndex((end) => end.step === step) < by.synced;
    if (isLive(job) && this.finishers[step.index]?.some((by) => isKnown(by) && !this.takenForDead.has(by)))
      this.faults.push(`${step.name} runs again in ${job.name}`);
    this.runners.set(step, job);
  }

  finished(step: FakeStep, job: FakeJob) {
    if (this.runners.get(step) === job) this.runners.delete(step);
    if (this.finishers[step.index]?.push(job) === 1) this.finishedCount++;
  }

  /** Until every job has ended or died. */
  run(mostSeconds = 3600) {
    return this.clock.runUntil(
      () => this.jobs.every(({ isDead, hasEnded }) => isDead || hasEnded),
      mostSeconds,
    );
  }
}
