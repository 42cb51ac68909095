import type { Step } from '../placement/step.ts';
import type { StopReason } from './causes.ts';
import type { Emit } from './events.ts';
import type { JobTime } from './job-time.ts';
import type { Assignment, AttemptEvent, AttemptHandle, Clock, Ending, Ports, Signal } from './ports.ts';
import { OUTSIDE_WAIT_SECONDS } from './waits.ts';

export type AttemptState = 'launching' | 'running' | 'stopping' | 'draining' | 'ended';

export type Begun = Extract<AttemptEvent, { type: 'begun' }>;

export type Readiness = Extract<AttemptEvent, { type: 'ready' | 'not-ready' }>;

export interface AttemptContext {
  clock: Clock;
  jobTime: JobTime;
  emit: Emit;
  grace: number;
  launchTimeout?: number;
  spawned: (attempt: Attempt) => void;
  begun: (attempt: Attempt, event: Begun) => void;
  probed: (attempt: Attempt, event: Readiness) => void;
  ended: (attempt: Attempt, ending: Ending) => void;
}

/** A launch or a drain that takes this long is reported. By default no launch is given up sooner. */
const SLOW_SECONDS = 10;
/** srun gets ten seconds to clear its ranks away. What is there long after that, no signal can end. */
const ABANDON_SECONDS = 60;

export function isForClosedPipe(reason: StopReason | undefined): boolean {
  return reason?.kind === 'run-stopped' && reason.by === 'closed-pipe';
}

/** One launch of a step, as a state machine in which every state but `running` has a deadline or a message. */
export class Attempt {
  state: AttemptState = 'launching';
  readonly step: Step;
  readonly handle: AttemptHandle;
  readonly launchedAt: number;
  begunAt?: number;
  /** When its ranks were gone. The wait for its output is no part of its time. */
  exitedAt?: number;
  /** Why costep ended it. The first reason stands. */
  stopReason?: StopReason;
  /** A rank had failed before costep had any reason to stop it. */
  hasFailedFirst = false;
  /** When its ranks last got a signal that was not meant to stop them. */
  signalledAt?: number;
  private isStopping = false;
  private isKilled = false;
  /** These end with the state that they were set in. */
  private stateTimers: (() => void)[] = [];
  /** These end with the attempt. */
  private readonly stopTimers: (() => void)[] = [];

  constructor(
    readonly assignment: Assignment,
    launch: Ports['launch'],
    private readonly context: AttemptContext,
  ) {
    this.step = assignment.step;
    this.launchedAt = context.clock.now();
    this.handle = launch(assignment, (event) => this.onEvent(event));
    this.boundLaunch();
  }

  /** Signals the ranks, and kills them after the grace. With no reason, a rank has failed. */
  stop(reason: StopReason | undefined, signal: Signal = 'SIGTERM', grace = this.context.grace): void {
    if (this.isStopping || this.state === 'ended') return;
    this.isStopping = true;
    this.stopTimers.push(this.context.clock.after(grace, () => this.kill(reason)));
    // Its ranks have ended by themselves, so it still succeeds if its output is written in time.
    if (this.state === 'draining' && !isForClosedPipe(reason)) return;
    this.stopReason = reason;
    this.enter('stopping');
    if (grace > 0) this.handle.signal(signal);
  }

  kill(reason: StopReason | undefined): void {
    if (this.isKilled || this.state === 'ended') return;
    this.isKilled = true;
    this.stopReason ??= reason;
    this.stopTimers.push(this.context.clock.after(ABANDON_SECONDS, () => this.abandon()));
    this.handle.kill();
  }

  /** While it is launching, its ranks may already run without having been heard from. */
  get takesSignals(): boolean {
    return (this.state === 'launching' && !this.handle.isQueued?.()) || this.state === 'running';
  }

  passOn(signal: Signal): void {
    this.signalledAt = this.context.clock.now();
    this.handle.signal(signal);
  }

  private onEvent(event: AttemptEvent): void {
    if (this.state === 'ended') return;
    switch (event.type) {
      case 'spawned':
        this.context.spawned(this);
        break;
      case 'begun':
        this.begin(event);
        break;
      case 'witnessed':
        this.context.emit({ type: 'witnessed', assignment: this.assignment, ranks: event.ranks });
        break;
      case 'ready':
      case 'not-ready':
        this.context.probed(this, event);
        break;
      case 'rank-failed':
        this.onRankFailed(event.stopIn);
        break;
      case 'signalled':
        this.signalledAt = this.context.clock.now();
        break;
      case 'output-lost':
        this.stop(undefined);
        break;
      case 'exited':
        this.exitedAt ??= this.context.clock.now();
        this.enter('draining');
        this.reportAfter(SLOW_SECONDS, 'draining');
        break;
      case 'ended':
        this.end(event);
    }
  }

  private onRankFailed(stopIn?: number): void {
    this.hasFailedFirst ||= !this.stopReason;
    const stopOthers = () => this.state !== 'draining' && this.stop(undefined);
    if (stopIn !== undefined) this.stopTimers.push(this.context.clock.after(stopIn, stopOthers));
  }

  private begin(event: Begun): void {
    if (this.begunAt !== undefined) return;
    this.begunAt = this.context.clock.now();
    // The word that it has begun can come after the word that it has exited.
    this.exitedAt &&= this.begunAt;
    if (this.state === 'launching') {
      this.enter('running');
      const { timeLimit: time } = this.assignment;
      if (time)
        this.stopAfter(time - (event.secondsAgo ?? 0), () =>
          this.stop({ kind: 'time-limit', seconds: time }),
        );
    }
    this.context.begun(this, event);
  }

  /** Without `--launch-timeout`, a step that may run or stall for only so long may not take longer to start. */
  private boundLaunch(): void {
    const { stall, 'on-stall': onStall } = this.step.options;
    const asked = Math.min(this.assignment.timeLimit || Infinity, (onStall === 'kill' && stall) || Infinity);
    const seconds =
      this.context.launchTimeout ?? Math.max(SLOW_SECONDS, Math.min(asked, OUTSIDE_WAIT_SECONDS));
    const slowSeconds = Math.min(SLOW_SECONDS, (seconds || Infinity) / 2, Math.max(2, stall || Infinity));
    this.reportAfter(slowSeconds, 'launching', seconds || undefined);
    if (!seconds) return;
    // There is no rank to tidy up.
    this.stopAfter(seconds, () => this.stop({ kind: 'launch-timeout', seconds }, 'SIGTERM', 0));
  }

  private stopAfter(seconds: number, stop: () => void): void {
    this.stateTimers.push(this.context.jobTime.after(seconds, stop));
  }

  private reportAfter(seconds: number, state: 'launching' | 'draining', limitSeconds?: number): void {
    const report = () => this.context.emit({ type: 'slow', step: this.step, state, seconds, limitSeconds });
    this.stateTimers.push(this.context.clock.after(seconds, report));
  }

  private abandon(): void {
    this.context.emit({ type: 'abandoned', step: this.step, seconds: ABANDON_SECONDS });
    this.end({ code: 137, cause: { kind: 'exited', code: 137 }, lastLines: [], suspectsNode: true });
  }

  private end(ending: Ending): void {
    this.enter('ended');
    for (const cancel of this.stopTimers) cancel();
    this.context.ended(this, ending);
  }

  private enter(state: AttemptState): void {
    this.state = state;
    for (const cancel of this.stateTimers) cancel();
    this.stateTimers = [];
  }
}
