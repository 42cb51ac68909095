import assert from 'node:assert/strict';
import type { FakeJob } from './fakes/job.ts';

/**
 * Watches a fake job, and throws as soon as something is held twice or leaked, a step starves, or one succeeds
 * with no natural end. It goes by the events and by what the fake launcher saw, never by the engine's own state.
 */
export class Invariants {
  /** By run, the steps that have neither ended nor an attempt under way. */
  private readonly queued = new Map();
  /** By run, its most urgent ready step, and since when it has been that. */
  private readonly firsts = new Map();
  private readonly finals = new Map();
  /** The attempts whose end has not been told, by claim. */
  private readonly unsettled = new Map();
  private violation?: unknown;

  constructor(
    private readonly job: FakeJob,
    private readonly longestWait: number,
  ) {
    job.onEvent = (event, run) => {
      try {
        this.note(event, run);
        this.checkNothingHeldTwice();
        this.checkNoStarvation();
        if (event.type === 'ended' && event.outcome.state === 'succeeded') this.checkNaturalEnd(event);
      } catch (error) {
        this.violation ??= error;
      }
    };
    // The ledger is written once a moment, so it is compared once all of that moment's events are in.
    job.clock.onRest = () => {
      if (this.violation) throw this.violation;
      this.checkNothingLeaked();
      this.checkNoStarvation();
    };
  }

  checkEnd(runs) {
    assert.equal(this.unsettled.size + this.job.live.length, 0, 'an attempt outlives its run');
    assert.equal(this.job.clock.pendingTimers, 0, 'a timer outlives its run');
    for (const run of runs) {
      assert.equal(run.ledger.waiter, undefined, 'a wait outlives its run');
      if (run.engine.stoppedBy) continue;
      assert.equal(this.firstReady(run), undefined, 'a step was forgotten');
      const isExcused = (step) => step === undefined || /succeeded|stopped|skipped/.test(step);
      const allWell = [...run.steps.values()].every((step) => isExcused(this.finals.get(step)));
      assert.ok(run.code !== 0 || allWell, 'a run with a failure exits 0');
    }
  }

  private note(event, run) {
    if (!this.queued.has(run)) this.queued.set(run, new Set());
    const queued = this.queued.get(run);
    const conclude = (step, state) => {
      assert.ok(!this.finals.has(step), `${step.name} ends twice`);
      this.finals.set(step, state);
      queued.delete(step);
    };
    const notes = {
      submitted: ({ steps }) => steps.map((step) => queued.add(step)),
      skipped: ({ steps }) => steps.map((step) => conclude(step, 'skipped')),
      launched: ({ assignment: { step, claim } }) => {
        assert.ok(queued.delete(step) && this.isReady(step, run), `${step.name} is launched out of turn`);
        assert.ok(!run.engine.stoppedBy, `${step.name} is launched after a stop`);
        this.unsettled.set(claim, this.job.attempts.at(-1));
        if (this.firsts.get(run)?.step === step) this.firsts.delete(run);
      },
      requeued: ({ assignment: { step, claim } }) => this.unsettled.delete(claim) && queued.add(step),
      ended: ({ step, claim, retry, outcome }) => {
        this.unsettled.delete(claim);
        if (retry) queued.add(step);
        else conclude(step, outcome.state);
      },
    };
    notes[event.type]?.(event);
  }

  private checkNothingHeldTwice() {
    const held = this.job.live.flatMap(({ name, assignment: { port, placement } }) => [
      `step ${name}`,
      `port ${port}`,
      ...placement.shares.flatMap(({ host, cores, gpus }) => [
        ...cores.map((core) => `${host} core ${core}`),
        ...gpus.map((gpu) => `${host} GPU ${gpu}`),
      ]),
    ]);
    const twice = held.find((item, index) => held.indexOf(item) !== index);
    assert.equal(twice, undefined, `${twice} is held twice`);
  }

  private checkNothingLeaked() {
    const posted = this.job.ledgers.flatMap((ledger) => [...ledger.posted.keys()]);
    assert.deepEqual(posted.sort(), [...this.unsettled.keys()].sort(), 'the claims are not the attempts');
    const overdue = this.job.clock.now() - this.job.site.healthSeconds - 1e-6;
    for (const { name, endedAt = Infinity } of this.unsettled.values())
      assert.ok(endedAt > overdue, `${name} has ended, and keeps its claim`);
  }

  private checkNoStarvation() {
    const now = this.job.clock.now();
    for (const run of this.queued.keys()) {
      const step = run.engine.stoppedBy ? undefined : this.firstReady(run);
      if (this.firsts.get(run)?.step !== step) this.firsts.set(run, { step, since: now });
      assert.ok(!step || now - this.firsts.get(run).since <= this.longestWait, `${step?.name} starves`);
    }
  }

  private checkNaturalEnd({ step }) {
    const attempt = this.job.attemptsOf(step.name).at(-1);
    const wasStopped =
      attempt.killedAt !== undefined || attempt.signals.some((signal) => signal !== 'SIGUSR1');
    assert.ok(attempt.ranToItsEnd && !wasStopped, `${step.name} succeeds without having run to its end`);
  }

  private firstReady(run) {
    let first: { index: number } | undefined;
    for (const step of this.queued.get(run) ?? [])
      if (step.index < (first?.index ?? Infinity) && this.isReady(step, run)) first = step;
    return first;
  }

  private isReady({ after }, run) {
    return after.every((index) => this.finals.get([...run.steps.values()][index]) === 'succeeded');
  }
}
