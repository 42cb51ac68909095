import { EXIT } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import { isSupport } from '../base/support.ts';
import { Backlog } from '../placement/backlog.ts';
import type { NodeSet } from '../placement/node-set.ts';
import type { Step } from '../placement/step.ts';
import { Support } from '../placement/support.ts';
import { Admission, type AdmittedStep } from './admission.ts';
import { Alarm } from './alarm.ts';
import type { Outcome, StopCause, StopReason } from './causes.ts';
import { Claims } from './claims.ts';
import type { Emit } from './events.ts';
import { FailingNodes } from './failing-nodes.ts';
import { ForeignSteps } from './foreign-steps.ts';
import { Nodes } from './nodes.ts';
import { Obstacles } from './obstacles.ts';
import { stopped } from './outcome.ts';
import type { Ports, Signal } from './ports.ts';
import { Retries } from './retries.ts';
import { RunningAttempts } from './running-attempts.ts';
import { ServiceRoom } from './service-room.ts';
import type { EngineSettings } from './settings.ts';
import { Steps } from './steps.ts';
import { TimeLeft } from './time-left.ts';
import { Waits } from './waits.ts';

/** While steps wait, costep checks this often for what tells no one: a killed process, or memory set free. */
const POLL_SECONDS = 1;
const SECONDS_PER_WAITER_AHEAD = 0.04;

/** Runs steps to their end. It knows no file, process, launcher or wording, and tells all through events. */
export class Engine {
  stoppedBy?: StopCause;
  private readonly backlog = new Backlog();
  private readonly support: Support;
  private readonly serviceRoom: ServiceRoom;
  private readonly alarm: Alarm;
  private readonly claims: Claims;
  private readonly foreign: ForeignSteps;
  private readonly admission: Admission;
  private readonly waits: Waits;
  private readonly steps: Steps;
  private readonly attempts: RunningAttempts;
  private readonly timeLeft: TimeLeft;
  /** The parts whose timers outlive attempts. */
  private readonly closables: { close(): void }[];
  /** What the services are told once the run is stopped. */
  private stopReason?: StopReason;
  private isStoppingSteps = false;
  private leavesParked = false;
  private isSealed = false;
  private isHalted = false;
  private bug?: { error: unknown };

  constructor(
    nodeSet: NodeSet,
    private readonly settings: EngineSettings,
    private readonly ports: Ports,
    private readonly emit: Emit,
  ) {
    const { clock, ledger, site } = ports;
    const { backlog } = this;
    const run = {
      mayStart: () => this.mayStart,
      wake: () => this.alarm.wake(),
      stoppedBy: () => this.stoppedBy,
      stop: (cause: StopCause) => this.stop(cause),
      halt: (path: string, reason: string) => this.halt(path, reason),
      crash: (error: unknown) => this.crash(error),
    };
    const failed = ({ name }: Step) => settings.failFast && this.stop({ kind: 'fail-fast', step: name });
    const running = () => this.attempts.all.filter(({ state }) => state !== 'ended');
    const claims = new Claims(ledger, nodeSet);
    const foreign = new ForeignSteps(site, clock, settings.trustsLedger);
    const nodes = new Nodes(nodeSet, backlog, clock, emit, (usable) => this.onNodesChange(usable));
    const obstacles = new Obstacles(ports, claims, foreign);
    const timeLeft = new TimeLeft(clock, emit, settings.jobEndsAt);
    const support = new Support(backlog, nodeSet);
    const failing = new FailingNodes(clock, emit, { nodes, backlog, running });
    const parts = { backlog, claims, foreign, nodes, obstacles, timeLeft, support, failing, run };
    const admission = new Admission(settings, ports, parts);
    const waits = new Waits(settings, clock, emit, { ...parts, admission });
    const retries = new Retries(clock, { ...parts, ...run });
    const steps = new Steps(clock, emit, { ...parts, waits, retries, failed });
    this.alarm = new Alarm(clock);
    this.attempts = new RunningAttempts(settings, ports, emit, { ...parts, waits, retries, steps });
    this.serviceRoom = new ServiceRoom(emit, { ...parts, retries, steps });
    this.closables = [this.alarm, nodes, failing, retries];
    [this.claims, this.foreign, this.timeLeft, this.support] = [claims, foreign, timeLeft, support];
    [this.admission, this.waits, this.steps] = [admission, waits, steps];
    ledger.onChange(() => this.onLedgerChange());
  }

  /** How many steps are ready and have not started. Parked ones do not count. */
  get queued(): number {
    return this.backlog.readyCount;
  }

  /** No step is ready, about to start or under way. */
  get isIdle(): boolean {
    return !this.backlog.hasReady && !this.backlog.hasTaken && !this.support.firstHeld;
  }

  /** Queues steps, the most urgent first. Each must fit the allocation or be parked, and have an index of its own. */
  submit(all: readonly Step[]): void {
    const steps = this.support.add(all);
    for (const { shape } of steps) this.foreign.expect(shape);
    this.emit({ type: 'submitted', steps });
    this.steps.submit(steps);
    this.alarm.wake();
  }

  /** No more steps will come, so the run ends with the last one. */
  seal(): void {
    this.isSealed = true;
    this.alarm.wake();
  }

  /** Ends or unqueues the step with this index, with no retry. Returns whether it had yet to end. */
  cancel(index: number): boolean {
    const step = this.backlog.find(index);
    // A setup step stays in the backlog after its success, and its clients may be running.
    if (!step || (step.options.setup && this.support.isUp(step))) return false;
    if (!this.attempts.cancel(step)) this.steps.drop(step, stopped({ kind: 'cancelled' }));
    this.alarm.wake();
    return true;
  }

  /** Keeps a step that another job holds from starting here, and the run from ending. It may be called before the step is submitted. */
  park(index: number): void {
    const step = this.backlog.find(index);
    if (step && this.attempts.has(step)) return;
    if (step) this.support.forget(step);
    this.backlog.park(index);
    this.alarm.wake();
  }

  unpark(index: number): void {
    this.steps.unpark(index);
    this.alarm.wake();
  }

  /** From now on the run ends without its parked steps, and exits 75 if it leaves any. */
  leaveParked(): void {
    this.leavesParked = true;
    this.alarm.wake();
  }

  /** Ends a step as another job has, unless it has ended or has an attempt under way here. */
  endElsewhere(index: number, outcome: Outcome, job: string): void {
    const step = this.backlog.find(index);
    if (!step || this.attempts.has(step)) return;
    this.steps.endedElsewhere(step, outcome, job);
    this.alarm.wake();
  }

  /** The ready steps that are next in line. */
  upcoming(most: number): Step[] {
    const steps: Step[] = [];
    if (most > 0) this.backlog.walk((step) => (isSupport(step) || steps.push(step) < most ? 'next' : 'stop'));
    return steps;
  }

  /** From now on, a step that carries a chain further goes before one that begins another. */
  preferChains(): void {
    this.backlog.preferChains();
  }

  /** Starts nothing more, and gives the running steps their grace. A second Ctrl-C ends the grace. */
  stop(cause: StopCause): void {
    const signal = cause.kind === 'signal' ? cause.signal : 'SIGTERM';
    const reason: StopReason = { kind: 'run-stopped', by: cause.kind, signal };
    const running = this.attempts.all.filter(({ state }) => state !== 'ended');
    const earlier = this.stoppedBy?.kind;
    if (!earlier || (cause.kind === 'signal' && earlier !== 'signal' && earlier !== 'preempted'))
      this.stoppedBy = cause;
    if (!earlier)
      this.emit({ type: 'stopping', cause, running: running.length, graceSeconds: this.settings.grace });
    this.alarm.wake();
    this.stopReason ??= { ...reason, signal: 'SIGTERM' };
    // Slurm has signalled the steps itself, and they may use all of the site's GraceTime to save their work.
    if (cause.kind === 'preempted') return;
    // The next pass stops each service whose clients have ended.
    if (!this.isStoppingSteps)
      for (const attempt of running.filter(isNoService)) attempt.stop(reason, signal);
    else if (signal === 'SIGINT') for (const attempt of running) attempt.kill(reason);
    this.isStoppingSteps = true;
  }

  passOn(signal: Signal): void {
    const running = this.attempts.all.filter(({ takesSignals }) => takesSignals).filter(isNoService);
    this.emit({ type: 'passed-on', signal, running: running.length });
    for (const attempt of running) attempt.passOn(signal);
  }

  /** What cannot be recorded could not be resumed, so nothing more is started. Running steps go on. */
  halt(path: string, reason: string, repair?: string): void {
    if (this.isHalted) return;
    this.isHalted = true;
    this.emit({ type: 'halted', path, reason, repair });
    this.alarm.wake();
  }

  /** Returns the exit code, once the run is sealed or stopped and its last attempt has ended. */
  async run(): Promise<number> {
    do {
      await this.pass();
      if (this.hasWork) await this.alarm.sleep(this.secondsToNextPass());
      if (this.bug) throw this.bug.error;
    } while (this.hasWork);
    await this.admission.admit(() => 0, this.waits.isHeldBack);
    for (const part of this.closables) part.close();
    return this.exitCode();
  }

  private get mayStart(): boolean {
    return !this.stoppedBy && !this.isHalted;
  }

  private get hasWork(): boolean {
    return this.attempts.size > 0 || this.isMoreToCome;
  }

  private get isMoreToCome(): boolean {
    const { hasReady, hasParked } = this.backlog;
    const isDue = hasReady || this.support.firstHeld !== undefined;
    return this.mayStart && (isDue || !this.isSealed || (hasParked && !this.leavesParked));
  }

  private async pass(): Promise<void> {
    const { maxParallel = Infinity } = this.settings;
    const { attempts } = this;
    const { services } = attempts;
    const slots = () =>
      this.mayStart ? Math.min(maxParallel + services.size, attempts.faults.maxRunning) - attempts.size : 0;
    if (this.mayStart) this.steps.dropTooLate();
    this.reviewSupport();
    const { admitted, fault } = await this.admission.admit(slots, this.waits.isHeldBack);
    if (fault) this.halt(fault.path, fault.reason);
    const shared = admitted.flatMap(({ step }) => (isSupport(step) ? [] : step));
    const taking = shared.length > 0 && this.mayStart && this.ports.take?.(shared);
    if (taking) await taking;
    for (const one of admitted) this.launchOrRelease(one);
    if (admitted.length > 0) this.alarm.wake();
    // Room may have come free during the take, so what is blocked is known only after the next pass, which follows at once.
    if (this.mayStart && !taking) this.giveUpOverdue();
  }

  /** Only services run, and none of them will end by itself. */
  private get awaitsNothing(): boolean {
    const { services, size } = this.attempts;
    return size > 0 && size === services.size && services.areSteady;
  }

  private reviewSupport(): void {
    const { services } = this.attempts;
    const isOver = !this.mayStart || (this.attempts.size === services.size && !this.isMoreToCome);
    services.review(isOver ? (this.stopReason ?? { kind: 'served' }) : undefined);
    if (isOver) return;
    if (this.steps.release()) this.alarm.wake();
    if (this.awaitsNothing && this.serviceRoom.make(services.all)) this.alarm.wake();
  }

  /** Since it was admitted, the step may have been ended or parked, or the run or its service stopped. */
  private launchOrRelease(admitted: AdmittedStep): void {
    const { step, claim } = admitted;
    const hasEnded = !this.backlog.find(step.index);
    if (hasEnded || !this.mayStart || this.backlog.isParked(step) || !this.support.mayStart(step)) {
      this.claims.release(claim.id);
      if (!hasEnded) this.backlog.add(step);
      this.support.holdIfNeeded(step);
      return;
    }
    this.timeLeft.warnIfShort(step);
    this.attempts.launch(admitted);
  }

  private giveUpOverdue(): void {
    for (const overdue of this.waits.review(this.awaitsNothing)) {
      const steps = this.settings.together && !this.attempts.hasBegun ? this.backlog.ready : [overdue.step];
      for (const step of steps) this.steps.giveUp({ ...overdue, step });
      this.alarm.wake();
    }
  }

  private secondsToNextPass(): number {
    if (!this.mayStart || !this.backlog.hasReady) return Infinity;
    const now = this.ports.clock.now();
    const staggered = this.admission.notBefore > now ? this.admission.notBefore : Infinity;
    return Math.min(POLL_SECONDS, staggered - now, this.waits.nextRelease() - now);
  }

  /** Were a hundred waiting processes all to act on every change, they would starve the steps of CPU. */
  private onLedgerChange(): void {
    const { head } = this.admission;
    if (!head) return;
    const seconds = this.ports.ledger.waitersAhead(head.since) * SECONDS_PER_WAITER_AHEAD;
    if (seconds < POLL_SECONDS) this.alarm.wakeIn(seconds);
  }

  private onNodesChange(usable: NodeSet): void {
    this.claims.setNodes(usable);
    this.steps.dropTooLarge();
    this.alarm.wake();
  }

  private crash(error: unknown): void {
    this.bug ??= { error };
    this.alarm.wake();
  }

  private exitCode(): number {
    const { firstFailure, firstSaved } = this.steps;
    switch (this.stoppedBy?.kind) {
      case 'signal':
        return signalCode(this.stoppedBy.signal);
      case 'closed-pipe':
        return signalCode('SIGPIPE');
      case 'output-lost':
        return EXIT.cannotWrite;
      case 'job-ended':
        return firstFailure ?? signalCode('SIGTERM');
      case 'preempted':
        return firstFailure ?? firstSaved ?? signalCode('SIGTERM');
      case 'taken-over':
        return EXIT.leftToOthers;
      default:
        if (this.isHalted) return firstFailure ?? EXIT.cannotWrite;
        return firstFailure ?? firstSaved ?? this.codeWithNoFailure();
    }
  }

  private codeWithNoFailure(): number {
    if (this.steps.hasLeftWork || this.backlog.hasParked) return EXIT.leftToOthers;
    return this.steps.isCutByCancel(this.settings.hasEarlierSuccess) ? signalCode('SIGTERM') : 0;
  }
}

function isNoService({ step }: { step: Step }): boolean {
  return !step.options.service;
}
