import { EXIT, reasonOf } from '../base/errors.ts';
import { after, now } from '../base/timers.ts';
import { duration } from '../base/words.ts';
import { Backlog } from '../placement/backlog.ts';
import { place } from '../placement/place.ts';
import { NodeSet, Pool } from '../placement/pool.ts';
import type { Step } from '../placement/step.ts';
import type { Outcome } from '../record/entries.ts';
import { readLostHosts } from '../slurm/queries.ts';
import { Admission, type Grant } from './admission.ts';
import type { Attempt, Result } from './attempt.ts';
import type { StopCause, Wait } from './events.ts';
import { Fleet, type RunSetting } from './fleet.ts';
import { signalCode } from './outcome.ts';
import { Waits } from './waits.ts';

export interface Campaign extends RunSetting {
  positions: readonly number[];
  /** Steps that succeeded in an earlier run. */
  done: ReadonlySet<number>;
  describe: (step: Step, wait: Wait) => string;
}

/** While steps wait, costep looks this often for what tells no one: a killed process, or memory set free. */
const POLL_SECONDS = 1;
const SECONDS_A_PLACE_IN_LINE = 0.04;
/** Steps that stalled together are not run again together. */
const STALL_SPACING_SECONDS = 2;

/** Runs the steps of one request to their end. */
export class Runner {
  /** The final outcome of each step that has one. */
  readonly outcomes = new Map<Step, Outcome>();
  stoppedBy?: StopCause;
  private readonly backlog: Backlog;
  private readonly admission: Admission;
  private readonly waits: Waits;
  private readonly fleet: Fleet;
  private readonly tries = new Map<Step, number>();
  /** Attempts whose end has yet to be dealt with. */
  private unsettled = 0;
  private firstFailure?: number;
  private hasBegun = false;
  private isHalted = false;
  private lastStallRetry = 0;
  private hasWarnedOfStepLimit = false;
  private heeding?: NodeJS.Timeout;
  private nudge: 'pending' | (() => void) | undefined;

  constructor(private readonly campaign: Campaign) {
    const { steps, positions, done, nodeSet, options, emit } = campaign;
    this.backlog = new Backlog(steps, positions, done);
    this.admission = new Admission(campaign, this.backlog, nodeSet);
    this.waits = new Waits(this.backlog, this.admission, options['max-wait'], emit);
    this.fleet = new Fleet(campaign);
  }

  get unfinished(): Step[] {
    const { steps, done } = this.campaign;
    return steps.filter((step) => !done.has(step.index) && this.outcomes.get(step)?.state !== 'succeeded');
  }

  /** Returns the exit code. */
  async run(): Promise<number> {
    const { ledger } = this.campaign;
    do {
      await this.pass();
      if (this.admission.waitsOnOthers) ledger.watch(() => this.heedLedger());
      else ledger.unwatch();
      if (this.hasWork) await this.rest();
    } while (this.hasWork);
    ledger.unwatch();
    await Promise.all([this.pass(), this.fleet.close()]);
    if (this.stoppedBy?.kind === 'signal') return signalCode(this.stoppedBy.signal);
    if (this.stoppedBy?.kind === 'closed-pipe') return signalCode('SIGPIPE');
    return this.firstFailure ?? (this.unfinished.length > 0 ? EXIT.cannotWrite : 0);
  }

  /** Starts nothing more, and gives the running steps their grace. A second Ctrl-C ends the grace. */
  stop(cause: StopCause): void {
    const signal = cause.kind === 'signal' ? cause.signal : 'SIGTERM';
    if (this.stoppedBy) {
      if (signal === 'SIGINT') this.fleet.killAll();
      if (cause.kind === 'signal' && this.stoppedBy.kind !== 'signal') this.stoppedBy = cause;
      return;
    }
    this.stoppedBy = cause;
    this.campaign.emit({
      type: 'stopping',
      cause,
      running: this.fleet.size,
      graceSeconds: this.campaign.options.grace,
    });
    this.fleet.stopAll({ state: 'stopped', code: signalCode(signal) }, signal);
    this.wake();
  }

  passOn(signal: NodeJS.Signals): void {
    this.campaign.emit({ type: 'passed-on', signal, running: this.fleet.size });
    this.fleet.signalAll(signal);
  }

  private get mayStart(): boolean {
    return !this.stoppedBy && !this.isHalted;
  }

  private get hasWork(): boolean {
    return this.unsettled > 0 || (this.mayStart && this.backlog.hasReady);
  }

  private async pass(): Promise<void> {
    const { options, journal, describe } = this.campaign;
    if (journal.fault) this.halt(journal.file, journal.fault);
    const slots = this.mayStart ? (options['max-parallel'] ?? Infinity) - this.unsettled : 0;
    const grants = await this.admission.admit(slots, this.waits.isHeldBack).catch((error) => {
      if (!(error as NodeJS.ErrnoException).syscall) throw error;
      this.halt('the ledger', error);
      return [];
    });
    for (const grant of grants) this.launch(grant);
    if (grants.length > 0) this.wake();
    for (const { step, wait, seconds } of this.mayStart ? this.waits.review() : []) {
      const giveUp = options.together && !this.hasBegun ? this.backlog.ready.flat() : [step];
      for (const one of giveUp)
        this.giveUp(one, EXIT.timedOut, `gave up after ${duration(seconds)}: ${describe(step, wait)}`);
    }
  }

  private launch(grant: Grant): void {
    const { step, placement, claim, isTrial } = grant;
    const clock = this.waits.clockOf(step);
    const tries = this.tries.get(step) ?? 0;
    clock.due ??= now();
    const begun = (attempt: Attempt) => {
      this.hasBegun = true;
      if (isTrial) this.admission.foreign.provedHarmless(placement);
      this.campaign.emit({
        type: 'begun',
        step,
        placement,
        attempt: tries + 1,
        waitedSeconds: attempt.launchedAt - clock.readyAt,
      });
      this.checkStepLimit(Number(attempt.stepId) + 1);
      if (isTrial) this.wake();
    };
    if (!this.mayStart) {
      this.admission.release(claim);
      return;
    }
    try {
      const { attempt, result, processes } = this.fleet.launch(grant, {
        due: clock.due,
        isRetry: tries > 0,
        begun,
      });
      this.admission.noteProcesses(claim, processes);
      this.unsettled++;
      void result.then(async (ended) => {
        await this.settle(grant, attempt, ended);
        this.admission.release(claim);
        this.unsettled--;
        this.wake();
      });
    } catch (error) {
      if (!(error as NodeJS.ErrnoException).syscall) throw error;
      this.campaign.journal.add({ type: 'refused', claim: claim.id, reason: reasonOf(error) });
      this.admission.release(claim);
      this.halt(`the hostfile of ${step.name}`, error);
    }
  }

  private async settle(
    { step, placement, claim, isTrial }: Grant,
    attempt: Attempt,
    { outcome, refusal, suspectsNode }: Result,
  ): Promise<void> {
    const { journal, emit, describe } = this.campaign;
    const endedAt = now();
    const mayBeNode = suspectsNode && this.mayStart && !(isTrial && refusal?.passing);
    const lostNode = mayBeNode && (await this.dropLostHosts(placement.shares.map(({ host }) => host)));
    // A step that never began on a node that has died is not at fault, and goes elsewhere.
    if (refusal?.passing || (lostNode && attempt.begunAt === undefined)) {
      const reason = refusal?.reason ?? 'its node failed';
      journal.add({ type: 'refused', claim: claim.id, reason });
      this.admission.foreign.surprised();
      const hopeless = this.waits.refused(step, reason, isTrial);
      if (hopeless) this.giveUp(step, EXIT.timedOut, `gave up: ${describe(step, hopeless)}`);
      else this.requeue(step);
      return;
    }
    if (refusal && !this.hasBegun && this.unsettled === 1) outcome = { ...outcome, code: EXIT.refused };
    const tries = (this.tries.get(step) ?? 0) + 1;
    this.tries.set(step, tries);
    const isRetried =
      outcome.state !== 'succeeded' &&
      outcome.state !== 'stopped' &&
      !refusal &&
      this.mayStart &&
      tries <= step.options.retries;
    journal.add(
      { type: 'ended', step: step.index, claim: claim.id, outcome, retried: isRetried || undefined },
      endedAt,
    );
    const lastLines = outcome.state === 'succeeded' ? [] : attempt.output.tail.lines();
    emit({
      type: 'ended',
      step,
      outcome,
      seconds: attempt.begunAt && endedAt - attempt.begunAt,
      lastLines,
      retry: isRetried ? tries : undefined,
    });
    if (!isRetried) return this.conclude(step, outcome);
    if (outcome.state === 'stalled')
      this.lastStallRetry = Math.max(now(), this.lastStallRetry + STALL_SPACING_SECONDS);
    this.waits.reset(step, outcome.state === 'stalled' ? this.lastStallRetry : now());
    this.requeue(step);
  }

  private conclude(step: Step, outcome: Outcome): void {
    const { journal, emit, options } = this.campaign;
    this.outcomes.set(step, outcome);
    if (outcome.state === 'succeeded') {
      for (const freed of this.backlog.succeeded(step)) {
        this.waits.reset(freed);
        this.dropIfTooLarge(freed);
      }
      return;
    }
    if (outcome.state === 'stopped') return;
    this.firstFailure ??= outcome.code;
    const skipped = this.backlog.failed(step);
    for (const dependent of skipped) {
      const skip = {
        state: 'skipped',
        code: 0,
        detail: `it comes after ${step.name}, which did not succeed`,
      } as const;
      this.outcomes.set(dependent, skip);
      journal.add({ type: 'ended', step: dependent.index, outcome: skip });
    }
    if (skipped.length > 0) emit({ type: 'skipped', steps: skipped, because: step });
    if (options['fail-fast']) this.stop({ kind: 'fail-fast', step });
  }

  private giveUp(step: Step, code: number, detail: string): void {
    const outcome = { state: 'not-started', code, detail } as const;
    this.backlog.take(step);
    this.campaign.journal.add({ type: 'ended', step: step.index, outcome });
    this.campaign.emit({ type: 'ended', step, outcome, lastLines: [] });
    this.conclude(step, outcome);
    this.wake();
  }

  private requeue(step: Step): void {
    this.backlog.add(step);
    this.dropIfTooLarge(step);
  }

  /** Returns whether any of `hosts` has died. Such a node gets no more steps. */
  private async dropLostHosts(hosts: string[]): Promise<boolean> {
    const { job } = this.campaign.allocation;
    const lost = new Set(job ? await readLostHosts(job.id, hosts) : []);
    const { nodes } = this.admission.nodeSet;
    const fresh = nodes.filter(({ name }) => lost.has(name));
    if (fresh.length > 0) {
      this.campaign.emit({ type: 'hosts-lost', hosts: fresh.map(({ name }) => name) });
      this.admission.nodeSet = new NodeSet(nodes.filter(({ name }) => !lost.has(name)));
      for (const step of this.backlog.ready.flat()) this.dropIfTooLarge(step);
    }
    return lost.size > 0;
  }

  private dropIfTooLarge(step: Step): void {
    const { nodeSet } = this.admission;
    if (nodeSet !== this.campaign.nodeSet && !place(new Pool(nodeSet), step.shape))
      this.giveUp(step, 1, 'it does not fit on the nodes that are left');
  }

  /** `used` counts the steps that the job has had so far. */
  checkStepLimit(used: number): void {
    const limit = this.campaign.allocation.job?.maxStepCount;
    const needed =
      used + this.campaign.steps.length - this.campaign.done.size - this.outcomes.size - this.unsettled;
    if (!limit || !(needed > limit) || this.hasWarnedOfStepLimit) return;
    this.hasWarnedOfStepLimit = true;
    this.campaign.emit({ type: 'step-limit-near', limit, needed });
  }

  /** What cannot be recorded could not be resumed, so nothing more is started. Running steps go on. */
  private halt(what: string, error: unknown): void {
    if (!this.isHalted)
      this.campaign.emit({ type: 'cannot-write', reason: `cannot write ${what}: ${reasonOf(error)}` });
    this.isHalted = true;
  }

  /** Were a hundred waiting processes all to look at every change, they would starve the steps of CPU. */
  private heedLedger(): void {
    const seconds = this.admission.placeInLine * SECONDS_A_PLACE_IN_LINE;
    if (seconds >= POLL_SECONDS || this.heeding) return;
    this.heeding = setTimeout(() => {
      this.heeding = undefined;
      this.wake();
    }, seconds * 1000);
  }

  private wake(): void {
    const { nudge } = this;
    this.nudge = 'pending';
    if (typeof nudge === 'function') nudge();
  }

  private async rest(): Promise<void> {
    if (this.nudge !== 'pending') {
      const isWaiting = this.mayStart && this.backlog.hasReady;
      const staggered = this.admission.notBefore > now() ? this.admission.notBefore - now() : Infinity;
      const seconds = Math.min(POLL_SECONDS, staggered, this.waits.nextChangeIn());
      let cancel = () => {};
      await new Promise<void>((done) => {
        this.nudge = done;
        if (isWaiting) cancel = after(seconds, done);
      });
      cancel();
    }
    // Steps that end together are dealt with together.
    await new Promise(setImmediate);
    this.nudge = undefined;
  }
}
