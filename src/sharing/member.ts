import { digest } from '../base/digest.ts';
import { isLaterJob, isOtherTaskOf } from '../campaign/arrays.ts';
import type { livenessOfRuns } from '../campaign/liveness.ts';
import type { Progress } from '../campaign/progress.ts';
import type { RunSummary } from '../campaign/records.ts';
import { hasFailed, isFinal } from '../campaign/results.ts';
import type { Engine } from '../engine/engine.ts';
import type { Ended, EngineEvent } from '../engine/events.ts';
import type { RunFiles } from '../files/run-files.ts';
import type { Step } from '../placement/step.ts';
import type { CampaignHome } from '../record/home.ts';
import type { Journal } from '../record/journal.ts';
import { livenessOf } from '../record/liveness.ts';
import { isSuccess } from '../record/outcomes.ts';
import { type Member, memberName, type Places, type SharedEnd } from './entries.ts';
import { shareIdsOf } from './forms.ts';
import type { LogFault, ShareLog } from './log.ts';
import type { AwaitedSteps, ShareNotice } from './notices.ts';
import { EngineQueue, type EngineStep, SUCCESS } from './queue.ts';
import { Rivals } from './rivals.ts';
import { SharedRun, type ShareEvent } from './shared-run.ts';
import { ShareWatch, type WatchPorts } from './watch.ts';

export interface MemberParts extends Pick<WatchPorts, 'clock' | 'random' | 'bury'> {
  log: ShareLog;
  engine: Engine;
  journal: Journal;
  home: CampaignHome;
  progress: Progress;
  files: RunFiles;
  livenessOfRuns: typeof livenessOfRuns;
  /** All of them by index, and those that are to run with the most urgent first. */
  steps: readonly Step[];
  queue: readonly Step[];
  about: Pick<Member, 'campaign' | 'isSubmitted'>;
  maxIdle?: number;
  /** For a task of an array that shares its work: an earlier run by its ID. */
  earlierRun?: (id: string) => RunSummary | undefined;
  describeEnd(event: Ended): string | undefined;
  tell(notice: ShareNotice): void;
  onFault(fault: LogFault): void;
}

const FIRST_NOTICE_SECONDS = 5;
/** scancel of a whole job can reach its steps before it reaches costep. */
const SCANCEL_DOUBT_SECONDS = 5;

/** Joins a live run to the others that share its steps. */
export class ShareMember {
  /** It has left steps to other runs, by `--max-idle` or because they have newer versions. */
  leftIdle = false;
  private readonly me: Member;
  private readonly queue: EngineQueue;
  private readonly shared: SharedRun<EngineStep>;
  private readonly rivals: Rivals<EngineStep>;
  private readonly watch: ShareWatch<EngineStep>;
  /** What has been said, and is not said again. */
  private readonly said = new Set<string>();
  private readonly tooLarge: Set<EngineStep>;
  private readonly inDoubt = new Map<Ended, { end?: SharedEnd; cancel: () => void }>();
  private readonly launchedAt = new Map<number, number>();
  private unknown: Member[] = [];
  private noticeSeconds = FIRST_NOTICE_SECONDS;
  private lacksTime = false;
  private hasJoined = false;

  constructor(private readonly parts: MemberParts) {
    const { log, engine, journal, home, progress, clock, random, bury } = parts;
    const isLater = (member: Member) => this.isLater(member);
    const steps = { all: parts.steps, queue: parts.queue, ids: shareIdsOf(progress.decisions) };
    const queue = new EngineQueue(steps, engine, progress, { isLater, startedAt: home.now() });
    const request = digest(queue.all.map(({ id }) => id));
    this.me = {
      run: journal.run,
      file: journal.file,
      ...journal.origin,
      ...parts.about,
      request,
      since: clock.now(),
    };
    this.queue = queue;
    this.tooLarge = new Set(queue.open.filter(({ step }) => step.tooLarge));
    this.rivals = new Rivals({
      ...{ steps: queue.all, isLater },
      placesOf: (step) => queue.placesOf(step),
      descendantsOf: (some) => queue.descendantsOf(some),
      isOpen: (step) => this.shared.isOpen(step),
      hasSucceeded: ({ step }) => progress.successOf(step.index) !== undefined,
      bar: (step) => this.shared.bar(step),
      unbar: (step) => this.shared.unbar(step),
      touch: ({ step }, by) => progress.touch(step.index, by),
      end: (one, { outcome = SUCCESS, claim }, by) => {
        if (this.shared.holds(one)) return;
        queue.end(one.step, outcome, memberName(by), claim);
        this.shared.drop(one);
      },
    });
    const failed = this.endFailedInArray();
    this.shared = new SharedRun(
      this.me,
      queue.open.filter((one) => !failed.has(one)),
      log,
      queue,
      {
        now: () => home.now(),
        syncJournal: () => journal.sync(),
        tell: (event) => this.tell(event),
        asks: () => this.asks(),
        onlooker: {
          read: ({ at = 0, asks }, by) => {
            home.hear(at);
            if (asks) this.rivals.asked(asks, by);
          },
          taken: (id, places, by) => this.rivals.taken(id, places, by),
          freed: (id) => this.rivals.freed(id),
          ended: (end, by) => this.rivals.ended(end, by),
        },
      },
    );
    this.watch = new ShareWatch(this.shared, {
      ...{ clock, random, bury },
      findDead: (members, asksSlurm) => this.findDead(members, asksSlurm),
      isIdle: () => engine.isIdle,
      onLook: (idleSeconds) => this.onLook(idleSeconds),
    });
  }

  /** Whether a live run of the same step file or list has joined before this one. */
  get hasForerunner(): boolean {
    return this.shared.others.some(
      (other) => other.campaign === this.me.campaign && !this.hasJoinedLater(other),
    );
  }

  async join(): Promise<void> {
    if (this.tooLarge.size > 0)
      this.parts.tell({ kind: 'too-large', names: [...this.tooLarge].map(({ name }) => name) });
    await this.watch.join();
    this.hasJoined = true;
    if (this.parts.earlierRun) this.parts.engine.preferChains();
    this.noticeCompany();
  }

  /** The engine starts only the steps that the run then holds. */
  take(steps: readonly Step[]): Promise<void> | undefined {
    return this.shared.take(this.sharedOf(steps.map(({ index }) => index)));
  }

  /** Of the runs that are asked, only the one that gets the step cancels it. */
  async cancel(indexes: number[]): Promise<void> {
    await this.shared.take(this.sharedOf(indexes));
    for (const index of indexes) {
      const one = this.queue.at(index);
      if (!one || this.shared.holds(one)) this.parts.engine.cancel(index);
    }
  }

  hear(event: EngineEvent): void {
    if (event.type === 'submitted') queueMicrotask(() => this.queue.submitted());
    else if (event.type === 'launched')
      this.launchedAt.set(event.assignment.step.index, this.parts.home.now());
    else if (event.type === 'skipped') for (const step of event.steps) this.ended(step, Infinity);
    else if (event.type === 'ended-elsewhere')
      this.tooLarge.delete(this.queue.at(event.step.index) as EngineStep);
    else if (event.type === 'requeued') this.giveUpIfSuperseded(event.assignment.step);
    else if (event.type === 'ended' && event.retry) this.giveUpIfSuperseded(event.step);
    else if (event.type === 'ended') this.endedHere(event);
  }

  async leave(): Promise<void> {
    for (const [event, { cancel }] of this.inDoubt) {
      cancel();
      this.settleDoubt(event);
    }
    this.watch.close();
    await this.shared.leave();
  }

  private isLater(other: Member): boolean {
    if (this.me.isSubmitted && isLaterJob(other, this.me)) return true;
    return other.isSubmitted && isLaterJob(this.me, other) ? false : this.hasJoinedLater(other);
  }

  private hasJoinedLater({ run }: Member): boolean {
    const { members } = this.parts.log.holdings;
    return (members.get(run)?.joinedWith ?? 0) > (members.get(this.me.run)?.joinedWith ?? Infinity);
  }

  private asks(): { open: Places; done: Places } {
    const asks: { open: Places; done: Places } = { open: {}, done: {} };
    for (const one of this.queue.all)
      asks[this.shared.isOpen(one) ? 'open' : 'done'][one.id] = this.queue.placesOf(one);
    return asks;
  }

  /** A task of an array does not try again what another has failed at, or each of hundreds would. */
  private endFailedInArray(): Set<EngineStep> {
    const { progress, earlierRun } = this.parts;
    const failed = new Set<EngineStep>();
    for (const one of earlierRun ? this.queue.open : []) {
      const { state, last, hasChanged } = progress.decisions.all[one.step.index] ?? {};
      const by =
        state?.kind === 'unfinished' && last && !last.retried && !hasChanged && earlierRun?.(last.run);
      const isWaiting = progress.decisions.all[one.step.index]?.needs.waitsFor !== undefined;
      if (!by || isWaiting || !last.outcome || !hasFailed(last.outcome) || !isOtherTaskOf(this.me, by))
        continue;
      this.queue.end(one.step, last.outcome, memberName(by));
      failed.add(one);
    }
    return failed;
  }

  private sharedOf(indexes: number[]): EngineStep[] {
    return indexes.flatMap((index) => this.queue.at(index) ?? []);
  }

  /** The engine has its attempt until this event is over. */
  private giveUpIfSuperseded({ index }: Step): void {
    const one = this.queue.at(index);
    if (one && this.rivals.superseded.has(one)) queueMicrotask(() => this.shared.bar(one, false));
  }

  private endedHere(event: Ended): void {
    const { step, outcome, seconds = Infinity } = event;
    this.lacksTime ||= outcome.cause.kind === 'needs-time';
    const end = this.endOf(event);
    if (outcome.cause.kind === 'scancel' && !outcome.cause.why) {
      const cancel = this.parts.clock.after(SCANCEL_DOUBT_SECONDS, () => this.settleDoubt(event));
      this.inDoubt.set(event, { end, cancel });
      return;
    }
    const isLeftToOthers = outcome.cause.kind === 'saved-work' && this.parts.engine.stoppedBy !== undefined;
    this.ended(step, seconds, isFinal(outcome) && !isLeftToOthers ? end : undefined);
  }

  /** What the other runs are to learn of an end here. */
  private endOf(event: Ended): SharedEnd | undefined {
    const { step, outcome, claim } = event;
    const [one, launchedAt] = [this.queue.at(step.index), this.launchedAt.get(step.index)];
    const inputs = claim ? this.parts.files.inputsOf(step) : undefined;
    this.launchedAt.delete(step.index);
    return (
      one && {
        ...{ id: one.id, claim, inputs },
        outcome: isSuccess(outcome) ? undefined : { ...outcome, detail: this.parts.describeEnd(event) },
        follows: this.parts.progress.followsOf(step) || undefined,
        launchedAt: inputs && launchedAt,
      }
    );
  }

  /** A step that the user has cancelled alone stays failed. One that went with its job is for the others to run. */
  private settleDoubt(event: Ended): void {
    const end = this.parts.engine.stoppedBy ? undefined : this.inDoubt.get(event)?.end;
    this.inDoubt.delete(event);
    this.ended(event.step, Infinity, end);
  }

  private ended({ index }: Step, seconds: number, end?: SharedEnd): void {
    const step = this.queue.at(index);
    if (!step) return;
    this.tooLarge.delete(step);
    this.shared.ended(step, seconds, end);
    this.watch.ended(step);
  }

  private async findDead(members: Member[], asksSlurm: boolean): Promise<Member[]> {
    if (!asksSlurm) return members.filter((member) => livenessOf(member) === 'gone');
    const liveness = await this.parts.livenessOfRuns(members);
    if (liveness.fault) this.tellOnce({ kind: 'cannot-ask', fault: liveness.fault });
    this.unknown = liveness.fault ? [] : members.filter((member) => liveness.of(member) === 'unknown');
    return members.filter((member) => liveness.of(member) === 'gone');
  }

  private async onLook(idleSeconds: number): Promise<void> {
    const { engine, maxIdle, log, tell } = this.parts;
    this.noticeCompany();
    if (idleSeconds < FIRST_NOTICE_SECONDS / 2) this.noticeSeconds = FIRST_NOTICE_SECONDS;
    if (!engine.isIdle || engine.stoppedBy || this.leftIdle) return;
    // What is left needs a job with more time, which --requeue may ask for.
    if (this.lacksTime) return engine.leaveParked();
    if (this.isOutlived) return this.leaveRest();
    if (maxIdle !== undefined && idleSeconds >= maxIdle) return this.leaveIdle(idleSeconds);
    if (idleSeconds < this.noticeSeconds || this.awaited.length === 0) return;
    this.noticeSeconds = Math.max(60, 4 * idleSeconds);
    tell({
      kind: 'idle',
      awaited: this.awaited,
      seconds: idleSeconds,
      unknown: this.unknown,
      folder: log.folder,
      maxIdle,
    });
  }

  /** All that is left is superseded, by runs that have ended without it. */
  private get isOutlived(): boolean {
    const { members } = this.parts.log.holdings;
    const isOrphaned = (step: EngineStep) => {
      const by = this.rivals.superseded.get(step);
      return by !== undefined && !members.has(by.run) && !this.shared.holderOf(step);
    };
    return this.shared.parked.size > 0 && [...this.shared.parked].every(isOrphaned);
  }

  private async leaveIdle(idleSeconds: number): Promise<void> {
    const { engine, tell } = this.parts;
    if ((await this.watch.takeOverFromDead(true)) || !engine.isIdle || this.awaited.length === 0) return;
    tell({ kind: 'leaving', awaited: this.awaited, seconds: idleSeconds });
    this.leaveRest();
  }

  private leaveRest(): void {
    this.leftIdle = true;
    this.parts.engine.leaveParked();
  }

  private get awaited(): AwaitedSteps {
    const { superseded, blocked } = this.rivals;
    return [...new Set([...this.shared.parked, ...this.tooLarge])].map((step) => ({
      name: step.name,
      holder: this.shared.holderOf(step) ?? superseded.get(step) ?? blocked.get(step)?.values().next().value,
    }));
  }

  private noticeCompany(): void {
    const { superseded, blocked } = this.rivals;
    const open = <T>(steps: Map<EngineStep, T>) => [...steps].filter(([step]) => this.shared.isOpen(step));
    const namesIn = (steps: [EngineStep, unknown][]) => steps.map(([{ name }]) => name);
    const [left, waiting] = [
      this.said.has('superseded') ? [] : open(superseded),
      this.said.has('blocked') ? [] : open(blocked),
    ];
    const blocker = waiting[0]?.[1].values().next().value;
    if (left[0]) this.tellOnce({ kind: 'superseded', member: left[0][1], names: namesIn(left) });
    if (blocker && !this.isLater(blocker))
      this.tellOnce({ kind: 'blocked', member: blocker, names: namesIn(waiting) });
    if (this.said.has('company') || this.shared.parked.size === 0 || this.shared.others.length === 0) return;
    this.parts.engine.preferChains();
    this.tellOnce({ kind: 'company', others: this.shared.others });
  }

  private tell(event: ShareEvent): void {
    if (event.type === 'declared-dead') this.parts.engine.stop({ kind: 'taken-over' });
    else if (event.type === 'fault') this.parts.onFault(event.fault);
    else if (this.hasJoined && event.names.length > 0) this.parts.tell({ kind: 'takeover', ...event });
  }

  private tellOnce(notice: ShareNotice): void {
    if (!this.said.has(notice.kind)) this.parts.tell(notice);
    this.said.add(notice.kind);
  }
}
