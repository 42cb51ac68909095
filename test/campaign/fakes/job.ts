import type { Decisions } from '../../../src/campaign/decisions.ts';
import { Progress } from '../../../src/campaign/progress.ts';
import type { Ended } from '../../../src/engine/events.ts';
import type { Step } from '../../../src/placement/step.ts';
import type { Member, SharedEnd } from '../../../src/sharing/entries.ts';
import { shareIdsOf } from '../../../src/sharing/forms.ts';
import { ShareLog } from '../../../src/sharing/log.ts';
import { ShareMember } from '../../../src/sharing/member.ts';
import type { MemberParts } from '../../../src/sharing/parts.ts';
import type { World } from './world.ts';

export type FakeStep = Step & { seconds: number };

/** As much of a part as sharing uses. */
export const fake = <Part>(some: object) => some as Part;
const SUCCEEDED = { state: 'succeeded', code: 0, cause: { kind: 'completed' } };
export const LOG = '/log';

/** A job with some CPUs and a plain queue for its engine, which shares steps through the real ShareMember. */
export class FakeJob {
  isDead = false;
  hasEnded = false;
  operations = 0;
  readonly told: object[] = [];
  readonly askedSlurmAt: number[] = [];
  /** The steps that it has finished. Other nodes can read the first `synced`. */
  readonly journal: (SharedEnd & { step: FakeStep })[] = [];
  synced = 0;
  readonly running = new Set<FakeStep>();
  private isStopped = false;
  private isTaking = false;
  private hasJoined = false;
  private isLeaving = false;
  private admitted: FakeStep[] = [];
  private member!: ShareMember;
  private progress!: Progress;
  private ids: string[] = [];
  private readonly parked = new Set<number>();
  private left = 0;
  /** By index. */
  private ended = new Uint8Array();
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
    const decisions = this.decide();
    const queue = steps.filter(({ index }) => !decisions.done.has(index));
    this.ended = Uint8Array.from(steps, ({ index }) => Number(decisions.done.has(index)));
    [this.left, this.progress, this.ids] = [queue.length, new Progress(decisions), shareIdsOf(decisions)];
    const sync = async () => {
      this.synced = this.journal.length;
    };
    this.member = new ShareMember(
      fake<MemberParts>({
        ...{ log, steps, queue, clock, random, progress: this.progress, engine: this.engine(), about: {} },
        journal: { run: name, file: name, origin: { host: name, process: '1-1' }, sync },
        home: { now: clock.now, hear() {} },
        files: { inputsOf() {} },
        livenessOfRuns: async (members: Member[]) => {
          if (members.length > 0) this.askedSlurmAt.push(clock.now());
          return { of: ({ run }: Member) => world.livenessOf(run) };
        },
        bury: async ({ run }: Member) => {
          const { journal, synced } = world.jobNamed(run);
          return { run, ended: journal.slice(0, synced).map(({ step, ...end }) => end) };
        },
        tell() {},
        onFault: (fault: object) => this.stop({ fault }),
      }),
    );
    await this.member.join();
    this.member.hear({ type: 'submitted', steps: queue });
    this.hasJoined = true;
    queueMicrotask(() => this.pass());
  }

  /** What a run makes of the journals that it can read. */
  private decide() {
    const { jobs, steps } = this.world;
    const ends = jobs.flatMap(({ journal, synced }) => journal.slice(0, synced));
    const done = new Map(ends.map(({ step, claim }) => [step.index, { claim, outcome: SUCCEEDED }]));
    const all = steps.map((step) => {
      const [last, key] = [done.get(step.index), step.name.padEnd(10)];
      const [action, state] = last ? ['done', { kind: 'done' }] : ['run', { kind: 'new' }];
      return { step, last, action, state, identity: { key, fingerprint: 'one' } };
    });
    const grounds = { inputs: { variablesOf: () => ({}), changed: () => [] }, outputs: { of: () => ({}) } };
    return fake<Decisions>({ all, done, grounds });
  }

  private engine() {
    const job = this;
    const change = (how: (index: number) => void) => (index: number) => {
      how(index);
      queueMicrotask(() => this.pass());
    };
    return {
      get queued() {
        return job.left - job.parked.size - job.running.size;
      },
      get isIdle() {
        return job.running.size === 0;
      },
      upcoming: (most: number) => this.upcoming(most),
      park: change((index) => this.parked.add(index)),
      unpark: change((index) => this.parked.delete(index)),
      endElsewhere: change((index) => this.end(index)),
      preferChains() {},
      leaveParked: () => this.stop({ kind: 'left' }),
      stop: (why: object) => this.stop(why),
    };
  }

  private stop(why: object) {
    this.told.push(why);
    this.isStopped = true;
    queueMicrotask(() => this.pass());
  }

  private end(index: number) {
    if (!this.ended[index]) this.left--;
    this.ended[index] = 1;
    this.parked.delete(index);
  }

  private upcoming(most: number) {
    const [{ steps }, { admitted }] = [this.world, this];
    const found = [];
    while (this.ended[this.firstOpen]) this.firstOpen++;
    for (let index = this.firstOpen; index < steps.length && found.length < most; index++) {
      const step = steps[index] as FakeStep;
      if (this.ended[index] || this.parked.has(index) || this.running.has(step) || admitted.includes(step))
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
    await this.member.take(this.admitted);
    for (const step of this.admitted)
      if (!this.isStopped && !this.isDead && !this.parked.has(step.index) && !this.ended[step.index])
        this.launch(step);
    [this.isTaking, this.admitted] = [false, []];
    this.pass();
  }

  private launch(step: FakeStep) {
    this.world.started(step, this);
    this.running.add(step);
    const [claim, follows] = [`${this.name}-${step.name}`, this.progress.followsOf(step)];
    this.clock.after(step.seconds, () => {
      this.running.delete(step);
      this.journal.push({ step, id: this.ids[step.index] as string, claim, follows });
      this.world.finished(step, this);
      this.end(step.index);
      const event = fake<Ended>({ type: 'ended', step, claim, outcome: SUCCEEDED, seconds: step.seconds });
      this.progress.hear(event);
      this.member.hear(event);
      this.pass();
    });
  }

  private async leave() {
    this.isLeaving = true;
    await this.member.leave();
    this.synced = this.journal.length;
    this.hasEnded = true;
  }
}
