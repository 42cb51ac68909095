import type { Clock } from '../engine/ports.ts';
import type { Member } from './entries.ts';
import type { Death, SharedRun, SharedStep } from './shared-run.ts';

export interface WatchPorts {
  clock: Pick<Clock, 'now' | 'after'>;
  /** From 0 to 1. */
  random(): number;
  /** Those that are dead beyond doubt. Without `asksSlurm`, only by the processes that this node can see. */
  findDead(members: Member[], asksSlurm: boolean): Promise<Member[]>;
  /** Settles once nothing is left of a dead run. Nothing where something is. */
  bury(member: Member): Promise<Death | undefined>;
  /** Nothing runs here, and nothing is ready to. */
  isIdle(): boolean;
  /** Called after each look at the log, with the seconds for which the run has been idle. */
  onLook(idleSeconds: number): void | Promise<void>;
}

const POLL_SECONDS = { waiting: 0.25, busy: 1, most: 2 };
/** A little over half a minute, so that the controller is asked at most twice in any minute. */
const ASK_SECONDS = 31;
/** However many jobs there are, together they ask about this seldom. */
const ASK_SECONDS_A_MEMBER = 8;
/** In a large array, a run that has joined this lately is taken to be alive by one that joins. */
const FRESH_SECONDS = 60;
/** Steps that end together go into one entry, with those that are taken in their place. */
const FLUSH_SECONDS = 0.05;

/** The timers of a run that shares steps: it reads the log, posts its news and looks for dead runs. */
export class ShareWatch<Step extends SharedStep> {
  private nextAskAt = 0;
  private busyAt: number;
  private readonly buried = new Set<string>();
  private cancelPoll?: () => void;
  private cancelFlush?: () => void;
  private isClosed = false;

  constructor(
    private readonly run: SharedRun<Step>,
    private readonly ports: WatchPorts,
  ) {
    this.busyAt = ports.clock.now();
  }

  async join(): Promise<void> {
    const { clock, findDead } = this.ports;
    const { others } = this.run;
    const isOld = ({ since = 0 }: Member) => clock.now() - since > FRESH_SECONDS;
    const dead = await findDead(others.length < 4 ? others : others.filter(isOld), true);
    this.askLater();
    const deaths = await Promise.all(dead.map((member) => this.ports.bury(member)));
    await this.run.join(deaths.flatMap((death) => death ?? []));
    this.pollLater();
  }

  /** Call it after `SharedRun.ended`. */
  ended(step: Step): void {
    this.busyAt = this.ports.clock.now();
    if (!this.run.isAwaited(step)) return;
    this.cancelFlush ??= this.ports.clock.after(FLUSH_SECONDS, () => {
      this.cancelFlush = undefined;
      void this.run.flush();
    });
  }

  /** Returns whether a dead run was found. */
  async takeOverFromDead(asksSlurm: boolean): Promise<boolean> {
    if (asksSlurm) this.askLater();
    const suspects = this.run.others.filter(({ run }) => !this.buried.has(run));
    const dead = suspects.length > 0 ? await this.ports.findDead(suspects, asksSlurm) : [];
    for (const { run } of dead) this.buried.add(run);
    const deaths = await Promise.all(dead.map((member) => this.ports.bury(member)));
    for (const [at, { run }] of dead.entries()) if (!deaths[at]) this.buried.delete(run);
    if (deaths.some(Boolean)) await this.run.declareDead(deaths.flatMap((death) => death ?? []));
    return deaths.some(Boolean);
  }

  close(): void {
    this.isClosed = true;
    this.cancelPoll?.();
    this.cancelFlush?.();
  }

  private askLater(): void {
    const { clock, random } = this.ports;
    this.nextAskAt =
      clock.now() + Math.max(ASK_SECONDS, ASK_SECONDS_A_MEMBER * this.run.others.length * (0.5 + random()));
  }

  private pollLater(): void {
    if (this.isClosed) return;
    const idleSeconds = this.ports.clock.now() - this.busyAt;
    const waiting = Math.min(POLL_SECONDS.most, POLL_SECONDS.waiting + idleSeconds / 10);
    const seconds = this.run.parked.size > 0 && this.ports.isIdle() ? waiting : POLL_SECONDS.busy;
    this.cancelPoll = this.ports.clock.after(seconds, () => void this.look());
  }

  private async look(): Promise<void> {
    const { clock, isIdle, onLook } = this.ports;
    await this.run.poll();
    if (this.isClosed) return;
    // A controller that does not answer must not hold up the reading.
    void this.takeOverFromDead(clock.now() >= this.nextAskAt);
    if (!isIdle()) this.busyAt = clock.now();
    await onLook(clock.now() - this.busyAt);
    this.pollLater();
  }
}
