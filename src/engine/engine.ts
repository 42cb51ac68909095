import { isSupport } from '../base/support.ts';
import type { Step } from '../placement/step.ts';
import { Admission, type AdmittedStep } from './admission.ts';
import type { Outcome } from './causes.ts';
import { stopped } from './outcome.ts';
import { RunState } from './run-state.ts';
import { Steps } from './steps.ts';
import { Supervisor } from './supervisor.ts';
import { Waits } from './waits.ts';

/** While steps wait, costep checks this often for what tells no one: a killed process, or memory set free. */
const POLL_SECONDS = 1;
const SECONDS_PER_WAITER_AHEAD = 0.04;

/** Runs steps to their end. It knows no file, process, launcher or wording, and tells all through events. */
export class Engine extends RunState {
  private readonly admission = new Admission(this);
  private readonly waits = new Waits(this, this.admission);
  private readonly steps = new Steps(this, this.waits);
  private readonly supervisor = new Supervisor(this, this.steps, this.waits);
  private leavesParked = false;
  private isSealed = false;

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
    const attempt = this.attempts.get(step);
    if (attempt) attempt.cancel();
    else this.steps.drop(step, stopped({ kind: 'cancelled' }));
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

  /** Returns the exit code, once the run is sealed or stopped and its last attempt has ended. */
  async run(): Promise<number> {
    this.ports.ledger.onChange(() => this.onLedgerChange());
    this.nodes.onChange = () => this.onNodesChange();
    do {
      await this.pass();
      if (this.hasWork) await this.alarm.sleep(this.secondsToNextPass());
      if (this.bug) throw this.bug.error;
    } while (this.hasWork);
    await this.admission.admit(() => 0, this.waits.isHeldBack);
    this.nodes.tellLimit();
    this.alarm.close();
    return this.steps.exitCode;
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
    const { services, requeues } = this.supervisor;
    const slots = () =>
      this.mayStart ? Math.min(maxParallel + services.size, requeues.maxRunning) - this.attempts.size : 0;
    if (this.mayStart) this.steps.dropTooLate();
    this.reviewSupport();
    const isHeldBack = (step: Step) => this.waits.isHeldBack(step) || services.isStayingAway(step);
    const admitted = await this.admission.admit(slots, isHeldBack);
    const shared = admitted.flatMap(({ step }) => (isSupport(step) ? [] : step));
    const taking = shared.length > 0 && this.mayStart && this.ports.take?.(shared);
    if (taking) await taking;
    for (const one of admitted) this.launchOrRelease(one);
    if (admitted.length > 0) this.alarm.wake();
    // Room may have come free during the take, so what is blocked is known only after the next pass, which follows at once.
    if (this.mayStart && !taking) this.giveUpOverdue();
  }

  private reviewSupport(): void {
    const { services } = this.supervisor;
    const isOver = !this.mayStart || (this.attempts.size === services.size && !this.isMoreToCome);
    services.review(isOver ? (this.stopReason ?? { kind: 'served' }) : undefined);
    if (isOver) return;
    if (this.steps.release()) this.alarm.wake();
    if (!services.areAllThatRuns) return;
    const { head } = this.admission;
    if (services.makeRoom() || (head && services.giveWay(head.since))) this.alarm.wake();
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
    this.supervisor.launch(admitted);
  }

  private giveUpOverdue(): void {
    for (const overdue of this.waits.review(this.supervisor.services.areAllThatRuns)) {
      const steps = this.settings.together && !this.supervisor.hasBegun ? this.backlog.ready : [overdue.step];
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

  private onNodesChange(): void {
    this.claims.setNodes(this.nodes.usable);
    this.steps.dropTooLarge();
    this.alarm.wake();
  }
}
