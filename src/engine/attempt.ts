import type { Step } from '../placement/step.ts';
import type { LaunchCause, StopReason } from './causes.ts';
import type { Emit } from './events.ts';
import type { JobTime } from './job-time.ts';
import type { Assignment, AttemptEvent, AttemptHandle, Clock, Ending, Ports, Signal } from './ports.ts';
import { type EngineSettings, OUTSIDE_WAIT_SECONDS } from './settings.ts';

type AttemptState = 'launching' | 'running' | 'stopping' | 'draining' | 'ended';

export type Begun = Extract<AttemptEvent, { type: 'begun' }>;

/** The events that bear on more than the attempt itself. */
export type AttemptNews = Extract<
  AttemptEvent,
  { type: 'spawned' | 'begun' | 'ready' | 'not-ready' | 'ended' }
>;

interface Context {
  clock: Clock;
  jobTime: JobTime;
  emit: Emit;
  ports: Ports;
  settings: EngineSettings;
}

/** A launch or a drain that takes this long is reported. By default no launch is given up sooner. */
const SLOW_SECONDS = 10;
/** srun gets ten seconds to clear its ranks away. What is there long after that, no signal can end. */
const ABANDON_SECONDS = 60;
/** `srun --immediate` waits this long, but gives up sooner when another of the job's steps ends. */
const IMMEDIATE_SECONDS = 1;
const MAX_LAUNCHES = 5;

export function isForClosedPipe(reason: StopReason | undefined): boolean {
  return reason?.kind === 'run-stopped' && reason.by === 'closed-pipe';
}

/** One launch of a step, as a state machine in which every state but `running` has a deadline or a message. */
export class Attempt {
  state: AttemptState = 'launching';
  readonly step: Step;
  handle: AttemptHandle;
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
  isCancelled = false;
  private isStopping = false;
  private isKilled = false;
  /**
   * Before Slurm 22.05 a worker is in a step's way until it has left, a moment after its last task. A step that is
   * turned away for that is launched again under the same claim, or packed steps would take its room every time.
   */
  private readonly launches?: { count: number; lastAt: number };
  /** These end with the state that they were set in. */
  private stateTimers: (() => void)[] = [];
  /** These end with the attempt. */
  private readonly stopTimers: (() => void)[] = [];

  /** With `isTrial`, a foreign step seems to be in its way, and Slurm is to decide. */
  constructor(
    readonly assignment: Assignment,
    readonly isTrial: boolean,
    private readonly context: Context,
    private readonly tell: (event: AttemptNews) => void,
  ) {
    this.step = assignment.step;
    this.launchedAt = context.clock.now();
    if (context.settings.waitsForWorkers && !this.step.shape.inWorker && !isTrial)
      this.launches = { count: 1, lastAt: this.launchedAt };
    this.handle = context.ports.launch(assignment, (event) => this.onEvent(event));
    this.boundLaunch();
  }

  /** Each of its nodes, once. */
  get hosts(): string[] {
    return this.assignment.placement.shares.map(({ host }) => host);
  }

  get hasBegun(): boolean {
    return this.begunAt !== undefined;
  }

  /** Signals the ranks, and kills them after the grace. With no reason, a rank has failed. */
  stop(reason?: StopReason, signal: Signal = 'SIGTERM', grace = this.context.settings.grace): void {
    if (this.isStopping || this.state === 'ended') return;
    this.isStopping = true;
    this.stopTimers.push(this.context.clock.after(grace, () => this.kill(reason)));
    // Its ranks have ended by themselves, so it still succeeds if its output is written in time.
    if (this.state === 'draining' && !isForClosedPipe(reason)) return;
    this.stopReason = reason;
    this.enter('stopping');
    if (grace > 0) this.handle.signal(signal);
  }

  cancel(): void {
    this.isCancelled = true;
    this.stop({ kind: 'cancelled' });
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
      case 'ready':
      case 'not-ready':
        this.tell(event);
        break;
      case 'begun':
        this.begin(event);
        break;
      case 'witnessed':
        this.context.emit({ type: 'witnessed', assignment: this.assignment, ranks: event.ranks });
        break;
      case 'rank-failed':
        this.onRankFailed(event.stopIn);
        break;
      case 'signalled':
        this.signalledAt = this.context.clock.now();
        break;
      case 'output-lost':
        this.stop();
        break;
      case 'exited':
        if (this.launches && !this.hasBegun) break;
        this.exitedAt ??= this.context.clock.now();
        this.enter('draining');
        this.reportAfter(SLOW_SECONDS, 'draining');
        break;
      case 'ended':
        if (!this.relaunchesAfter(event.cause)) this.end(event);
    }
  }

  private relaunchesAfter(cause: LaunchCause): boolean {
    const { launches, context } = this;
    if (!launches || cause.kind !== 'refused' || !cause.isTransient) return false;
    const isLeftAlone = !this.isStopping && !this.isKilled && this.signalledAt === undefined;
    const wasQuick = context.clock.now() - launches.lastAt < IMMEDIATE_SECONDS;
    if (!isLeftAlone || !wasQuick || ++launches.count > MAX_LAUNCHES) return false;
    launches.lastAt = context.clock.now();
    this.handle = context.ports.launch(this.assignment, (event) => this.onEvent(event));
    this.tell({ type: 'spawned' });
    return true;
  }

  private onRankFailed(stopIn?: number): void {
    this.hasFailedFirst ||= !this.stopReason;
    const stopOthers = () => this.state !== 'draining' && this.stop();
    if (stopIn !== undefined) this.stopTimers.push(this.context.clock.after(stopIn, stopOthers));
  }

  private begin(event: Begun): void {
    if (this.hasBegun) return;
    this.begunAt = this.context.clock.now();
    // The word that it has begun can come after the word that it has exited.
    this.exitedAt &&= this.begunAt;
    if (this.state === 'launching') {
      this.enter('running');
      const { timeLimit: seconds } = this.assignment;
      if (seconds) this.stopAfter(seconds - (event.secondsAgo ?? 0), { kind: 'time-limit', seconds });
    }
    this.tell(event);
  }

  /** Without `--launch-timeout`, a step that may run or stall for only so long may not take longer to start. */
  private boundLaunch(): void {
    const { stall, 'on-stall': onStall } = this.step.options;
    const asked = Math.min(this.assignment.timeLimit || Infinity, (onStall === 'kill' && stall) || Infinity);
    const seconds =
      this.context.settings.launchTimeout ?? Math.max(SLOW_SECONDS, Math.min(asked, OUTSIDE_WAIT_SECONDS));
    const slowSeconds = Math.min(SLOW_SECONDS, (seconds || Infinity) / 2, Math.max(2, stall || Infinity));
    this.reportAfter(slowSeconds, 'launching', seconds || undefined);
    // There is no rank to tidy up.
    if (seconds) this.stopAfter(seconds, { kind: 'launch-timeout', seconds }, 0);
  }

  private stopAfter(seconds: number, reason: StopReason, grace?: number): void {
    this.stateTimers.push(this.context.jobTime.after(seconds, () => this.stop(reason, 'SIGTERM', grace)));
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
    this.tell({ ...ending, type: 'ended' });
  }

  private enter(state: AttemptState): void {
    this.state = state;
    for (const cancel of this.stateTimers) cancel();
    this.stateTimers = [];
  }
}
