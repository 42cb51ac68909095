import { ShareLog } from '../../../src/sharing/log.ts';
import {
  SharedRun,
  type SharedStep,
  type ShareEvent,
  type StepQueue,
} from '../../../src/sharing/shared-run.ts';
import { ShareWatch } from '../../../src/sharing/watch.ts';
import type { World } from './world.ts';

export interface FakeStep extends SharedStep {
  index: number;
  seconds: number;
  after: number[];
  successors: FakeStep[];
}

export const LOG = '/log';

/** A job with some CPUs and a plain queue, which shares steps through the real protocol. */
export class FakeJob {
  isDead = false;
  hasEnded = false;
  operations = 0;
  readonly told: ShareEvent[] = [];
  readonly askedSlurmAt: number[] = [];
  /** The steps that it has finished. Other nodes can read the first `synced`. */
  readonly journal: FakeStep[] = [];
  synced = 0;
  readonly running = new Set<FakeStep>();
  private isStopped = false;
  private isTaking = false;
  private hasJoined = false;
  private isLeaving = false;
  private admitted: FakeStep[] = [];
  private shared!: SharedRun<FakeStep>;
  private watch!: ShareWatch<FakeStep>;
  private left = 0;
  /** By index. */
  private ended = new Uint8Array();
  private blocked = new Uint8Array();
  private firstOpen = 0;

  constructor(
    readonly name: string,
    private readonly cpus: number,
    private readonly world: World,
  ) {}

  private readonly clock = {
    now: () => this.world.clock.now(),
    after: (seconds: number, action: () => void) =>
      this.world.clock.after(seconds, () => this.isDead || action()),
  };

  async start() {
    const { world, name, clock } = this;
    const { steps, server, random } = world;
    const sleep = (seconds: number) => new Promise<void>((wake) => clock.after(seconds, wake));
    const log = new ShareLog(LOG, { files: server.filesFor(this), sleep, random });
    await log.open();
    [this.ended, this.blocked] = [new Uint8Array(steps.length), new Uint8Array(steps.length)];
    for (const job of world.jobs)
      for (const { index } of job.journal.slice(0, job.synced)) this.ended[index] = 1;
    const open = steps.filter(({ index }) => !this.ended[index]);
    this.left = open.length;
    this.shared = new SharedRun(
      { run: name, file: name, host: name, process: '1-1' },
      open,
      log,
      this.queue(),
      {
        now: clock.now,
        syncJournal: async () => {
          this.synced = this.journal.length;
        },
        tell: (event) => {
          this.told.push(event);
          this.isStopped ||= event.type === 'fault' || event.type === 'declared-dead';
        },
      },
    );
    this.watch = new ShareWatch(this.shared, {
      clock,
      random,
      findDead: async (members, asksSlurm) => {
        if (asksSlurm && members.length > 0) this.askedSlurmAt.push(clock.now());
        return asksSlurm ? members.filter(({ run }) => world.seemsDead(run)) : [];
      },
      bury: async ({ run }) => {
        const { journal, synced } = world.jobNamed(run);
        return { run, ended: journal.slice(0, synced).map(({ id }) => ({ id })) };
      },
      isIdle: () => this.running.size === 0,
      onLook: () => this.pass(),
    });
    await this.watch.join();
    this.hasJoined = true;
    this.pass();
  }

  private queue(): StepQueue<FakeStep> {
    const job = this;
    const set = (flags: Uint8Array, step: FakeStep, value: number) => {
      flags[step.index] = value;
      queueMicrotask(() => this.pass());
    };
    return {
      get readyCount() {
        return job.left - job.shared.parked.size - job.running.size;
      },
      upcoming: (most) => this.upcoming(most),
      successorsOf: ({ successors }) => successors,
      placesOf: () => '',
      park: (step) => set(this.blocked, step, 1),
      unpark: (step) => set(this.blocked, step, 0),
      endElsewhere: (step) => {
        this.left--;
        set(this.ended, step, 1);
        return true;
      },
    };
  }

  private upcoming(most: number) {
    const [{ steps }, { admitted }] = [this.world, this];
    const found = [];
    while (this.ended[this.firstOpen]) this.firstOpen++;
    for (let index = this.firstOpen; index < steps.length && found.length < most; index++) {
      const step = steps[index] as FakeStep;
      if (this.ended[index] || this.blocked[index] || this.running.has(step) || admitted.includes(step))
        continue;
      if (step.after.every((need) => this.ended[need])) found.push(step);
    }
    return found;
  }

  private pass() {
    if (!this.hasJoined || this.isTaking || this.isDead || this.isLeaving) return;
    if ((this.left === 0 || this.isStopped) && this.running.size === 0) void this.leave();
    else if (!this.isStopped) void this.fill();
  }

  private async fill() {
    this.admitted = this.upcoming(this.cpus - this.running.size);
    if (this.admitted.length === 0) return;
    this.isTaking = true;
    await this.shared.take(this.admitted);
    for (const step of this.admitted)
      if (!this.isStopped && !this.isDead && !this.blocked[step.index] && !this.ended[step.index])
        this.launch(step);
    [this.isTaking, this.admitted] = [false, []];
    this.pass();
  }

  private launch(step: FakeStep) {
    this.world.started(step, this);
    this.running.add(step);
    this.clock.after(step.seconds, () => {
      this.running.delete(step);
      this.journal.push(step);
      this.world.finished(step, this);
      this.ended[step.index] = 1;
      this.left--;
      this.shared.ended(step, step.seconds, { id: step.id });
      this.watch.ended(step);
      this.pass();
    });
  }

  private async leave() {
    this.isLeaving = true;
    this.watch.close();
    await this.shared.leave();
    this.synced = this.journal.length;
    this.hasEnded = true;
  }
}
