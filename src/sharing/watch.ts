import { livenessOf } from '../record/liveness.ts';
import type { Death, Member } from './entries.ts';
import type { AwaitedSteps, ShareNotice } from './notices.ts';
import type { MemberParts } from './parts.ts';
import type { SharedRun } from './shared-run.ts';
import type { SharedStep } from './steps.ts';

const POLL_SECONDS = { waiting: 0.25, busy: 1, most: 2 };
/** A little over half a minute, so that the controller is asked at most twice in any minute. */
const ASK_SECONDS = 31;
/** However many jobs there are, together they ask about this seldom. */
const ASK_SECONDS_A_MEMBER = 8;
/** In a large array, a run that has joined this lately is taken to be alive by one that joins. */
const FRESH_SECONDS = 60;
/** Steps that end together go into one entry, with those that are taken in their place. */
const FLUSH_SECONDS = 0.05;
const FIRST_NOTICE_SECONDS = 5;

/** Looks at the other runs now and then: it takes over from the dead, says what this one waits for, or has it leave. */
export class ShareWatch {
  /** It has left steps to other runs, by `--max-idle` or because they have newer versions. */
  leftIdle = false;
  /** What is left needs a job with more time, which --requeue may ask for. */
  lacksTime = false;
  private nextAskAt = 0;
  private busyAt: number;
  private noticeSeconds = FIRST_NOTICE_SECONDS;
  private readonly buried = new Set<string>();
  /** The members of which Slurm cannot say whether they are alive. */
  private unknown: Member[] = [];
  /** What has been said, and is not said again. */
  private readonly said = new Set<ShareNotice['kind']>();
  private cancelPoll?: () => void;
  private cancelFlush?: () => void;
  private isClosed = false;

  constructor(
    private readonly run: SharedRun,
    private readonly parts: MemberParts,
  ) {
    this.busyAt = parts.clock.now();
  }

  async join(): Promise<void> {
    const { clock, engine, tell, earlierRun } = this.parts;
    const { others } = this.run;
    const names = this.tooLarge.map(({ step }) => step.name);
    if (names.length > 0) tell({ kind: 'too-large', names });
    const isOld = ({ since = 0 }: Member) => clock.now() - since > FRESH_SECONDS;
    await this.run.join(await this.deathsAmong(others.length < 4 ? others : others.filter(isOld), true));
    this.pollLater();
    if (earlierRun) engine.preferChains();
    this.noticeCompany();
  }

  /** Call it after `SharedRun.endedHere`. */
  ended(one: SharedStep): void {
    this.busyAt = this.parts.clock.now();
    if (!this.run.isAwaited(one)) return;
    this.cancelFlush ??= this.parts.clock.after(FLUSH_SECONDS, () => {
      this.cancelFlush = undefined;
      void this.run.flush();
    });
  }

  close(): void {
    this.isClosed = true;
    this.cancelPoll?.();
    this.cancelFlush?.();
  }

  private pollLater(): void {
    if (this.isClosed) return;
    const { clock, engine } = this.parts;
    const waiting = Math.min(POLL_SECONDS.most, POLL_SECONDS.waiting + (clock.now() - this.busyAt) / 10);
    const seconds = this.run.holds.parked.size > 0 && engine.isIdle ? waiting : POLL_SECONDS.busy;
    this.cancelPoll = clock.after(seconds, () => void this.look());
  }

  private async look(): Promise<void> {
    const { clock, engine } = this.parts;
    await this.run.poll();
    if (this.isClosed) return;
    // A controller that does not answer must not hold up the reading.
    void this.takeOverFromDead(clock.now() >= this.nextAskAt);
    if (!engine.isIdle) this.busyAt = clock.now();
    const idleSeconds = clock.now() - this.busyAt;
    this.noticeCompany();
    if (idleSeconds < FIRST_NOTICE_SECONDS / 2) this.noticeSeconds = FIRST_NOTICE_SECONDS;
    if (engine.isIdle && !engine.stoppedBy && !this.leftIdle) await this.whileIdle(idleSeconds);
    this.pollLater();
  }

  /** Returns whether a dead run was found. */
  private async takeOverFromDead(asksSlurm: boolean): Promise<boolean> {
    const suspects = this.run.others.filter(({ run }) => !this.buried.has(run));
    const deaths = await this.deathsAmong(suspects, asksSlurm);
    if (deaths.length > 0) await this.run.flush(deaths);
    return deaths.length > 0;
  }

  /** Of those that are dead beyond doubt. Without `asksSlurm`, only by the processes that this node can see. */
  private async deathsAmong(members: Member[], asksSlurm: boolean): Promise<Death[]> {
    const livenessOfMember = asksSlurm ? await this.askSlurm(members) : livenessOf;
    const bury = async (member: Member) => {
      this.buried.add(member.run);
      const death = await this.parts.bury(member);
      if (!death) this.buried.delete(member.run);
      return death ?? [];
    };
    const dead = members.filter((member) => livenessOfMember(member) === 'gone');
    return (await Promise.all(dead.map(bury))).flat();
  }

  private async askSlurm(members: Member[]) {
    const { clock, random, livenessOfRuns } = this.parts;
    const pause = ASK_SECONDS_A_MEMBER * this.run.others.length * (0.5 + random());
    this.nextAskAt = clock.now() + Math.max(ASK_SECONDS, pause);
    const { of, fault } = await livenessOfRuns(members);
    if (fault) this.tellOnce({ kind: 'cannot-ask', fault });
    this.unknown = fault ? [] : members.filter((member) => of(member) === 'unknown');
    return of;
  }

  private async whileIdle(seconds: number): Promise<void> {
    const { engine, maxIdle, log, tell } = this.parts;
    if (this.lacksTime) return engine.leaveParked();
    if (this.isOutlived) return this.leaveRest();
    if (maxIdle !== undefined && seconds >= maxIdle) {
      if ((await this.takeOverFromDead(true)) || !engine.isIdle || this.awaited.length === 0) return;
      tell({ kind: 'leaving', awaited: this.awaited, seconds });
      return this.leaveRest();
    }
    if (seconds < this.noticeSeconds || this.awaited.length === 0) return;
    this.noticeSeconds = Math.max(60, 4 * seconds);
    tell({
      kind: 'idle',
      awaited: this.awaited,
      seconds,
      unknown: this.unknown,
      folder: log.folder,
      maxIdle,
    });
  }

  /** All that is left is superseded, by runs that have ended without it. */
  private get isOutlived(): boolean {
    const { holdings } = this.parts.log;
    const { holds, versions } = this.run;
    const isOrphaned = (one: SharedStep) => {
      const by = versions.superseded.get(one);
      return by !== undefined && !holdings.members.has(by.run) && !holdings.holderOf(one.id);
    };
    return holds.parked.size > 0 && [...holds.parked].every(isOrphaned);
  }

  private leaveRest(): void {
    this.leftIdle = true;
    this.parts.engine.leaveParked();
  }

  private get tooLarge(): SharedStep[] {
    return [...this.run.holds.open.values()].filter(({ step }) => step.tooLarge);
  }

  private get awaited(): AwaitedSteps {
    const { holds, versions } = this.run;
    return [...new Set([...holds.parked, ...this.tooLarge])].map((one) => ({
      name: one.step.name,
      holder: this.parts.log.holdings.holderOf(one.id) ?? versions.superseded.get(one) ?? this.blockerOf(one),
    }));
  }

  private blockerOf(one: SharedStep): Member | undefined {
    return this.run.versions.blocked.get(one)?.values().next().value;
  }

  private noticeCompany(): void {
    const { holds, versions, others } = this.run;
    const untold = (kind: 'superseded' | 'blocked') =>
      this.said.has(kind) ? [] : [...versions[kind].keys()].filter(({ id }) => holds.open.has(id));
    const namesOf = (steps: SharedStep[]) => steps.map(({ step }) => step.name);
    const [left, waiting] = [untold('superseded'), untold('blocked')];
    const successor = left[0] && versions.superseded.get(left[0]);
    if (successor) this.tellOnce({ kind: 'superseded', member: successor, names: namesOf(left) });
    const blocker = waiting[0] && this.blockerOf(waiting[0]);
    if (blocker && !versions.isLater(blocker))
      this.tellOnce({ kind: 'blocked', member: blocker, names: namesOf(waiting) });
    if (this.said.has('company') || holds.parked.size === 0 || others.length === 0) return;
    this.parts.engine.preferChains();
    this.tellOnce({ kind: 'company', others });
  }

  private tellOnce(notice: ShareNotice): void {
    if (!this.said.has(notice.kind)) this.parts.tell(notice);
    this.said.add(notice.kind);
  }
}
