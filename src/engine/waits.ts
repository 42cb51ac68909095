import { minOf } from '../base/lists.ts';
import { keyOf } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import type { Admission } from './admission.ts';
import type { Wait } from './events.ts';
import { hasOtherProcesses, isBlockedFromOutside, obstacleOf } from './obstacles.ts';
import type { RunState } from './run-state.ts';
import { OUTSIDE_WAIT_SECONDS } from './settings.ts';

/** In a busy run most waits are over at once. Those that cost nothing are not worth a line. */
const NOTICEABLE_SECONDS = 1;
const FIRST_REPEAT_SECONDS = 60;
const MAX_EXPLAINED = 5;
const LONGEST_BACK_OFF_SECONDS = 30;

/** One step's wait, from when it became ready until it ends or is retried. */
interface Waiting {
  readyAt: number;
  /** When costep first had room for it. */
  due?: number;
  /** The present series of launches that were turned away. */
  turnedAway?: { since: number; count: number };
  notBefore?: number;
  told?: { wait: Wait; at: number; isOutside: boolean };
}

export interface Overdue {
  step: Step;
  wait: Wait;
  seconds: number;
}

/** Keeps each waiting step's clock, says why it waits, and knows when it has waited too long. */
export class Waits {
  private readonly waiting = new Map<Step, Waiting>();
  /** By shape: since when something other than costep's steps has blocked it, and when its queue was last checked. */
  private readonly outsideSince = new Map<string, number>();
  private readonly checkedAt = new Map<string, number>();
  private first?: { step: Step; since: number };
  private hasTold = false;
  private holds: number[] = [];

  constructor(
    private readonly run: RunState,
    private readonly admission: Admission,
  ) {}

  /** The step is ready, or ready again, from now or from `notBefore`. */
  begin(step: Step, notBefore?: number): void {
    this.waiting.set(step, { readyAt: notBefore ?? this.run.clock.now(), notBefore });
    if (notBefore) this.holds.push(notBefore);
  }

  end(step: Step): void {
    this.waiting.delete(step);
  }

  /** Notes that the step has been given room. */
  granted(step: Step): { readyAt: number; due: number } {
    const waiting = this.of(step);
    waiting.due ??= this.run.clock.now();
    return { readyAt: waiting.readyAt, due: waiting.due };
  }

  /** The room that the step was given turned out not to be all that it needs, so it was not yet due to start. */
  hadNoRoom(step: Step): void {
    if (!this.run.settings.together) this.of(step).due = undefined;
  }

  /** Nothing outside is in the way of this shape now, so a later wait starts from zero. */
  gotThrough({ shape }: Step): void {
    if (this.outsideSince.size > 0) this.outsideSince.delete(keyOf(shape));
  }

  readonly isHeldBack = (step: Step): boolean =>
    (this.waiting.get(step)?.notBefore ?? 0) > this.run.clock.now();

  /** When the next step that is held back may start. */
  nextRelease(): number {
    this.holds = this.holds.filter((until) => until > this.run.clock.now());
    return minOf(this.holds, (until) => until);
  }

  /** Holds back a step that was turned away, ever longer. Returns it if it should now be given up. */
  backOff(step: Step, wait: Wait): Overdue | undefined {
    const now = this.run.clock.now();
    const waiting = this.of(step);
    // A step that has waited for room since its last back-off begins a new series.
    const isSameSeries = now - (waiting.notBefore ?? now) <= 2 * LONGEST_BACK_OFF_SECONDS;
    const { since = now, count = 0 } = (isSameSeries && waiting.turnedAway) || {};
    waiting.turnedAway = { since, count: count + 1 };
    waiting.notBefore = now + Math.min(LONGEST_BACK_OFF_SECONDS, 0.1 * 2 ** count - 0.1);
    this.holds.push(waiting.notBefore);
    // The first time, it usually has a foreign step behind it, which the next pass will name.
    if (count > 0) this.tell(step, wait, 0, true);
    const { maxWait } = this.run.settings;
    const seconds = now - (maxWait === undefined ? since : waiting.readyAt);
    return seconds >= (maxWait ?? OUTSIDE_WAIT_SECONDS) ? { step, wait, seconds } : undefined;
  }

  /**
   * After a scheduling pass: tells of new waits, and returns the steps to give up. With `awaitsNothing` no step of this
   * run will make room, as when a service has taken more GPU memory than it claimed.
   */
  review(awaitsNothing: boolean): Overdue[] {
    const { admission, run } = this;
    const { backlog } = run;
    const blocked = admission.blocked.filter((step) => backlog.isReady(step));
    if (this.first?.step !== blocked[0])
      this.first = blocked[0] && { step: blocked[0], since: this.run.clock.now() };
    return blocked.flatMap((step, position) => {
      const shapes = admission.shapesWith(step);
      const isOutside = (awaitsNothing && !hasOtherProcesses(run)) || isBlockedFromOutside(run, shapes);
      const explain = () => obstacleOf(run, shapes, admission.isTogether, admission.head);
      if (this.isWorthExplaining(step, position, isOutside))
        this.tell(step, explain(), backlog.readyCount - 1, isOutside);
      const late = this.lateInQueue(step, isOutside);
      const wait = late.length > 0 && explain();
      return wait ? late.map((one) => ({ ...one, wait })) : [];
    });
  }

  private of(step: Step): Waiting {
    const waiting = this.waiting.get(step) ?? { readyAt: this.run.clock.now() };
    this.waiting.set(step, waiting);
    return waiting;
  }

  private isWorthExplaining(step: Step, position: number, isOutside: boolean): boolean {
    if (isOutside) return position < MAX_EXPLAINED;
    const waited = this.run.clock.now() - (this.first?.since ?? 0);
    const isNoticed = position === 0 && (!this.hasTold || waited >= NOTICEABLE_SECONDS);
    const waiting = this.of(step);
    return isNoticed && (waiting.told?.wait.kind !== 'room' || this.isRepeatDue(waiting));
  }

  /** A queue can be long, so it is gone through at most twice a second. */
  private lateInQueue(step: Step, isOutside: boolean): Omit<Overdue, 'wait'>[] {
    const now = this.run.clock.now();
    const { maxWait } = this.run.settings;
    const key = keyOf(step.shape);
    const since = isOutside ? (this.outsideSince.get(key) ?? now) : undefined;
    if (since === undefined) this.outsideSince.delete(key);
    else this.outsideSince.set(key, since);
    const isBound = maxWait === undefined ? now - (since ?? now) >= OUTSIDE_WAIT_SECONDS : maxWait < Infinity;
    if (!isBound || now - (this.checkedAt.get(key) ?? -Infinity) < Math.min(0.5, maxWait ?? 0)) return [];
    this.checkedAt.set(key, now);
    const earliest = maxWait === undefined ? (since ?? now) : -Infinity;
    return this.run.backlog
      .queueOf(step)
      .map((one) => ({ step: one, seconds: now - Math.max(this.of(one).readyAt, earliest) }))
      .filter(({ seconds }) => seconds >= (maxWait ?? OUTSIDE_WAIT_SECONDS))
      .reverse();
  }

  private isRepeatDue({ told, readyAt }: Waiting): boolean {
    if (!told || !this.run.settings.repeatsWaits) return false;
    return this.run.clock.now() - told.at >= Math.max(FIRST_REPEAT_SECONDS, 2 * (told.at - readyAt));
  }

  private tell(step: Step, wait: Wait, others: number, isOutside: boolean): void {
    const now = this.run.clock.now();
    const waiting = this.of(step);
    if (wait.kind === 'foreign') waiting.due ??= now;
    const isRepeat = this.isRepeatDue(waiting);
    // A wait that has become one with a bound is told again.
    const { told } = waiting;
    if (told && !isRepeat && !differs(told.wait, wait, step) && (told.isOutside || !isOutside)) return;
    [waiting.told, this.hasTold] = [{ wait, at: now, isOutside }, true];
    const limit = this.run.settings.maxWait ?? (isOutside ? OUTSIDE_WAIT_SECONDS : Infinity);
    this.run.emit({
      type: 'waiting',
      step,
      wait,
      isBehindOwn: !isOutside && !hasOtherProcesses(this.run),
      others,
      limitSeconds: limit < Infinity ? limit : undefined,
      waitedSeconds: isRepeat ? now - waiting.readyAt : undefined,
    });
  }
}

/** Whether the user would care about the change. For GPU memory that is a fifth of what the step needs. */
function differs(before: Wait, wait: Wait, { shape }: Step): boolean {
  if (before.kind === 'gpu-memory' && wait.kind === 'gpu-memory') {
    return (
      before.fault !== wait.fault ||
      Math.abs((before.best?.roomMiB ?? 0) - (wait.best?.roomMiB ?? 0)) >=
        (wait.best?.needMiB ?? (shape.gpuMiB || Infinity)) / 5
    );
  }
  if (before.kind === 'foreign' && wait.kind === 'foreign')
    return !wait.steps.some(({ id }) => before.steps.some((one) => one.id === id));
  const isQueue = ({ kind }: Wait) => kind === 'room' || kind === 'turn';
  return before.kind !== wait.kind && !(isQueue(before) && isQueue(wait));
}
