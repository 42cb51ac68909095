import { systemClock } from '../base/timers.ts';
import type { Environment } from '../base/tool.ts';
import { say } from '../base/voice.ts';
import { isOtherTaskOf } from '../campaign/arrays.ts';
import { livenessOfRuns } from '../campaign/live/runs.ts';
import { hasFailed } from '../campaign/results.ts';
import { hasSavedWork } from '../campaign/state.ts';
import type { Ended, EngineEvent } from '../engine/events.ts';
import type { Step } from '../placement/step.ts';
import { livenessOf } from '../record/liveness.ts';
import * as notes from '../report/sharing.ts';
import { buryRun } from '../sharing/deaths.ts';
import type { Member, SharedEnd } from '../sharing/entries.ts';
import type { ShareLog } from '../sharing/log.ts';
import { SharedRun, type ShareEvent } from '../sharing/shared-run.ts';
import { ShareWatch } from '../sharing/watch.ts';
import type { LiveRun } from './execute.ts';
import type { Resume } from './resume.ts';
import type { StepEnds } from './resumed-record.ts';
import { type EngineStep, SharedSteps } from './shared-steps.ts';

const FIRST_NOTICE_SECONDS = 5;
/** scancel of a whole job can reach its steps before it reaches costep. */
const SCANCEL_DOUBT_SECONDS = 5;

/** Joins a live run to the others that share its steps. */
export class ShareMember {
  /** It left by `--max-idle`. */
  leftIdle = false;
  private readonly steps: SharedSteps;
  private readonly shared: SharedRun<EngineStep>;
  private readonly watch: ShareWatch<EngineStep>;
  /** What has been said, and is not said again. */
  private readonly said = new Set<string>();
  private readonly tooLarge: Set<EngineStep>;
  private readonly inDoubt = new Map<Ended, () => void>();
  private unknown: Member[] = [];
  private noticeSeconds = FIRST_NOTICE_SECONDS;
  private lacksTime = false;
  private hasJoined = false;

  constructor(
    private readonly run: LiveRun,
    private readonly log: ShareLog,
    private readonly resume: Resume,
    ends: StepEnds,
    env: Environment,
  ) {
    const { engine, journal, queue, prepared } = run;
    const me: Member = { run: journal.run, file: journal.file, ...journal.origin };
    const joinedWith = ({ run }: Member) => log.holdings.members.get(run)?.joinedWith;
    const hasJoinedLater = (member: Member) => (joinedWith(member) ?? 0) > (joinedWith(me) ?? Infinity);
    this.steps = new SharedSteps(queue, engine, resume.decisions, ends, hasJoinedLater);
    this.tooLarge = new Set(this.steps.all.filter(({ step }) => step.tooLarge));
    const failed = this.endFailedInArray(me);
    this.shared = new SharedRun(
      me,
      this.steps.all.filter((one) => !failed.has(one)),
      log,
      this.steps,
      {
        now: systemClock.now,
        syncJournal: () => journal.sync(),
        tell: (event) => this.tell(event),
      },
    );
    this.watch = new ShareWatch(this.shared, {
      clock: systemClock,
      findDead: (members, asksSlurm) => this.findDead(members, asksSlurm),
      bury: (member) => buryRun(member, log.holdings.heldBy(member.run), prepared.request.options.grace, env),
      isIdle: () => engine.isIdle,
      onLook: (idleSeconds) => this.onLook(idleSeconds),
    });
  }

  async join(): Promise<void> {
    const { run } = this;
    run.subscribe((event) => this.hear(event));
    run.take = (steps) => this.shared.take(this.sharedOf(steps.map(({ index }) => index)));
    run.cancel = (indexes) => void this.cancel(indexes);
    if (this.tooLarge.size > 0) this.say(notes.tooLargeNote([...this.tooLarge].map(({ name }) => name)));
    await this.watch.join();
    this.hasJoined = true;
    if (this.resume.earlier.isScopeGiven && this.resume.earlier.scope === 'shared') run.engine.preferChains();
    this.noticeCompany();
  }

  async leave(): Promise<void> {
    for (const [event, cancel] of this.inDoubt) {
      cancel();
      this.settleDoubt(event);
    }
    this.watch.close();
    await this.shared.leave();
  }

  /** A task of an array does not try again what another has failed at, or each of hundreds would. */
  private endFailedInArray(me: Member): Set<EngineStep> {
    const { decisions, earlier } = this.resume;
    const failed = new Set<EngineStep>();
    for (const one of earlier.isScopeGiven ? this.steps.all : []) {
      const { state, last, waitsFor } = decisions[one.step.index] ?? {};
      const by =
        state?.kind === 'unfinished' && last && !last.retried && !waitsFor && earlier.records?.run(last.run);
      if (!by || !last.outcome || !hasFailed(last.outcome) || !isOtherTaskOf(me, by)) continue;
      this.steps.end(one.step, last.outcome, notes.memberName(by));
      failed.add(one);
    }
    return failed;
  }

  private sharedOf(indexes: number[]): EngineStep[] {
    return indexes.flatMap((index) => this.steps.at(index) ?? []);
  }

  /** Of the runs that are asked, only the one that gets the step cancels it. */
  private async cancel(indexes: number[]): Promise<void> {
    const steps = this.sharedOf(indexes);
    await this.shared.take(steps);
    for (const one of steps) if (this.shared.holds(one)) this.run.engine.cancel(one.step.index);
  }

  private hear(event: EngineEvent): void {
    if (event.type === 'submitted') queueMicrotask(() => this.steps.submitted());
    else if (event.type === 'skipped') for (const step of event.steps) this.ended(step, Infinity);
    else if (event.type === 'ended-elsewhere')
      this.tooLarge.delete(this.steps.at(event.step.index) as EngineStep);
    else if (event.type === 'ended' && !event.retry) this.endedHere(event);
  }

  private endedHere(event: Ended): void {
    const { step, outcome, seconds = Infinity } = event;
    this.lacksTime ||= outcome.cause.kind === 'needs-time';
    if (outcome.cause.kind === 'scancel' && !outcome.cause.why)
      this.inDoubt.set(
        event,
        systemClock.after(SCANCEL_DOUBT_SECONDS, () => this.settleDoubt(event)),
      );
    else this.ended(step, seconds, this.steps.endOf(event), hasSavedWork(outcome));
  }

  /** A step that the user has cancelled alone stays failed. One that went with its job is for the others to run. */
  private settleDoubt(event: Ended): void {
    this.inDoubt.delete(event);
    this.ended(event.step, Infinity, this.run.engine.stoppedBy ? undefined : this.steps.endOf(event, true));
  }

  private ended({ index }: Step, ...how: [seconds: number, end?: SharedEnd, hasSaved?: boolean]): void {
    const step = this.steps.at(index);
    if (!step) return;
    this.tooLarge.delete(step);
    this.shared.ended(step, ...how);
    this.watch.ended(step);
  }

  private async findDead(members: Member[], asksSlurm: boolean): Promise<Member[]> {
    if (!asksSlurm) return members.filter((member) => livenessOf(member) === 'gone');
    const liveness = await livenessOfRuns(members);
    if (liveness.fault) this.sayOnce('cannot-ask', notes.cannotAskNote(liveness.fault));
    this.unknown = liveness.fault ? [] : members.filter((member) => liveness.of(member) === 'unknown');
    return members.filter((member) => liveness.of(member) === 'gone');
  }

  private async onLook(idleSeconds: number): Promise<void> {
    const { engine, prepared } = this.run;
    const maxIdle = prepared.request.options['max-idle'];
    this.noticeCompany();
    if (idleSeconds < FIRST_NOTICE_SECONDS / 2) this.noticeSeconds = FIRST_NOTICE_SECONDS;
    if (!engine.isIdle || engine.stoppedBy || this.leftIdle) return;
    // What is left needs a job with more time, which --requeue may ask for.
    if (this.lacksTime) return engine.leaveParked();
    if (maxIdle !== undefined && idleSeconds >= maxIdle) return this.leaveIdle(idleSeconds);
    if (idleSeconds < this.noticeSeconds || this.awaited.length === 0) return;
    this.noticeSeconds = Math.max(60, 4 * idleSeconds);
    this.say(notes.idleNote(this.awaited, idleSeconds, this.unknown, this.log.folder, maxIdle));
  }

  private async leaveIdle(idleSeconds: number): Promise<void> {
    const { engine } = this.run;
    if ((await this.watch.takeOverFromDead(true)) || !engine.isIdle || this.awaited.length === 0) return;
    this.say(notes.leavingNote(this.awaited, idleSeconds));
    this.leftIdle = true;
    engine.leaveParked();
  }

  private get awaited(): notes.AwaitedSteps {
    const steps = new Set([...this.shared.parked, ...this.tooLarge]);
    return [...steps].map((step) => ({ name: step.name, holder: this.shared.holderOf(step) }));
  }

  private noticeCompany(): void {
    if (this.said.has('company') || this.shared.parked.size === 0) return;
    this.run.engine.preferChains();
    this.said.add('company');
    if (!this.run.prepared.request.options.quiet) this.say(notes.companyNote(this.shared.others));
  }

  private tell(event: ShareEvent): void {
    const { engine } = this.run;
    if (event.type === 'namesake') this.sayOnce('namesake', notes.namesakeNote(event.name, event.member));
    else if (event.type === 'declared-dead') engine.stop({ kind: 'taken-over' });
    else if (event.type === 'fault') {
      const { reason, repair } = notes.describeFault(event.fault, this.log.folder);
      engine.halt(event.fault.path, reason, repair);
    } else if (this.hasJoined && event.names.length > 0)
      this.say(notes.takeoverNote(event.member, event.names));
  }

  private sayOnce(topic: string, text: string): void {
    if (!this.said.has(topic)) this.say(text);
    this.said.add(topic);
  }

  private say(text: string): void {
    (this.run.reporter.say ?? say)(text);
  }
}
