import { digest } from '../base/digest.ts';
import { isOtherTaskOf } from '../campaign/arrays.ts';
import { hasFailed, isFinal } from '../campaign/results.ts';
import type { Ended, EngineEvent } from '../engine/events.ts';
import type { Step } from '../placement/step.ts';
import { isSuccess } from '../record/outcomes.ts';
import { memberName, type SharedEnd } from './entries.ts';
import { Holds } from './holds.ts';
import type { MemberParts } from './parts.ts';
import { SharedRun } from './shared-run.ts';
import { SharedSteps } from './steps.ts';
import { ShareWatch } from './watch.ts';

/** scancel of a whole job can reach its steps before it reaches costep. */
const SCANCEL_DOUBT_SECONDS = 5;

/** Joins a live run's engine to the others that share its steps. */
export class ShareMember {
  private readonly steps: SharedSteps;
  private readonly holds: Holds;
  private readonly shared: SharedRun;
  private readonly watch: ShareWatch;
  /** Each settles the end of a step that was cancelled, alone or with its job. */
  private readonly doubts = new Set<() => void>();
  private readonly launchedAt = new Map<number, number>();

  /** The log has been opened, and all that had ended by then is left out of the queue. */
  constructor(private readonly parts: MemberParts) {
    const { journal, progress, clock, about } = parts;
    const { run, file, origin } = journal;
    this.steps = new SharedSteps(parts.steps, parts.queue, progress.decisions);
    const request = digest([...this.steps.byId.keys()]);
    this.holds = new Holds(
      { run, file, ...origin, ...about, request, since: clock.now() },
      this.steps,
      parts,
    );
    this.shared = new SharedRun(this.holds, parts);
    this.watch = new ShareWatch(this.shared, parts);
    this.endFailedInArray();
  }

  get leftIdle(): boolean {
    return this.watch.leftIdle;
  }

  /** Whether a live run of the same step file or list has joined before this one. */
  get hasForerunner(): boolean {
    const { me } = this.holds;
    return this.shared.others.some(
      (other) => other.campaign === me.campaign && !this.parts.log.holdings.hasJoinedLater(other, me),
    );
  }

  join(): Promise<void> {
    return this.watch.join();
  }

  /** The engine starts only the steps that the run then holds. */
  take(steps: readonly Step[]): Promise<void> | undefined {
    return this.shared.take(this.steps.at(steps.map(({ index }) => index)));
  }

  /** Of the runs that are asked, only the one that gets the step cancels it. */
  async cancel(indexes: number[]): Promise<void> {
    await this.shared.take(this.steps.at(indexes));
    for (const index of indexes) {
      const one = this.steps.byIndex[index];
      if (!one || this.holds.held.has(one)) this.parts.engine.cancel(index);
    }
  }

  hear(event: EngineEvent): void {
    if (event.type === 'submitted') queueMicrotask(() => this.holds.submitted());
    else if (event.type === 'launched')
      this.launchedAt.set(event.assignment.step.index, this.parts.home.now());
    else if (event.type === 'skipped') for (const step of event.steps) this.ended(step, Infinity);
    else if (event.type === 'requeued') this.giveUpIfSuperseded(event.assignment.step);
    else if (event.type === 'ended' && event.retry) this.giveUpIfSuperseded(event.step);
    else if (event.type === 'ended') this.endedHere(event);
  }

  async leave(): Promise<void> {
    for (const settle of this.doubts) settle();
    this.watch.close();
    await this.shared.leave();
  }

  /** A task of an array does not try again what another has failed at, or each of hundreds would. */
  private endFailedInArray(): void {
    for (const one of this.steps.toRun) {
      const { state, last, hasChanged, needs } = one.decision;
      if (state.kind !== 'unfinished' || hasChanged || needs.waitsFor !== undefined) continue;
      if (!last?.outcome || last.retried || !hasFailed(last.outcome)) continue;
      const by = this.parts.earlierRun?.(last.run);
      if (!by || !isOtherTaskOf(this.holds.me, by)) continue;
      this.holds.adopt(one, { outcome: last.outcome }, memberName(by));
      this.holds.close(one);
    }
  }

  /** The engine has its attempt until this event is over. */
  private giveUpIfSuperseded({ index }: Step): void {
    const one = this.steps.byIndex[index];
    if (one && this.shared.versions.superseded.has(one)) queueMicrotask(() => this.holds.bar(one, false));
  }

  private endedHere(event: Ended): void {
    const { step, outcome, seconds = Infinity } = event;
    const { engine, clock } = this.parts;
    this.watch.lacksTime ||= outcome.cause.kind === 'needs-time';
    const end = this.endOf(event);
    if (outcome.cause.kind !== 'scancel' || outcome.cause.why) {
      const isLeftToOthers = outcome.cause.kind === 'saved-work' && engine.stoppedBy !== undefined;
      this.ended(step, seconds, isFinal(outcome) && !isLeftToOthers ? end : undefined);
      return;
    }
    // A step that the user has cancelled alone stays failed. One that went with its job is for the others to run.
    const settle = () => {
      cancel();
      this.doubts.delete(settle);
      this.ended(step, Infinity, engine.stoppedBy ? undefined : end);
    };
    const cancel = clock.after(SCANCEL_DOUBT_SECONDS, settle);
    this.doubts.add(settle);
  }

  /** What the other runs are to learn of an end here. */
  private endOf(event: Ended): Omit<SharedEnd, 'id'> {
    const { step, outcome, claim } = event;
    const launchedAt = this.launchedAt.get(step.index);
    const inputs = claim ? this.parts.files.inputsOf(step) : undefined;
    this.launchedAt.delete(step.index);
    return {
      claim,
      inputs,
      outcome: isSuccess(outcome) ? undefined : { ...outcome, detail: this.parts.describeEnd(event) },
      follows: this.parts.progress.followsOf(step) || undefined,
      launchedAt: inputs && launchedAt,
    };
  }

  private ended({ index }: Step, seconds: number, end?: Omit<SharedEnd, 'id'>): void {
    const one = this.steps.byIndex[index];
    if (!one) return;
    this.shared.endedHere(one, seconds, end && { id: one.id, ...end });
    this.watch.ended(one);
  }
}
