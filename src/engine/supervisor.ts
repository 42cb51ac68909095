import { EXIT } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import type { Step } from '../placement/step.ts';
import type { Health } from '../slurm/health.ts';
import type { AdmittedStep } from './admission.ts';
import { Attempt, type AttemptNews, type Begun } from './attempt.ts';
import type { LaunchCause, StopCause } from './causes.ts';
import { outcomeOf } from './outcome.ts';
import type { Ending } from './ports.ts';
import { Requeues, reasonIn } from './requeues.ts';
import type { RunState } from './run-state.ts';
import { Services } from './services.ts';
import { StallWatch } from './stall-watch.ts';
import type { Steps } from './steps.ts';
import type { Waits } from './waits.ts';

const MAX_TIME_WARNINGS = 5;

/** Starts attempts, watches them, and settles what the end of each means. */
export class Supervisor {
  /** Some rank of this run has begun. */
  hasBegun = false;
  readonly requeues: Requeues;
  readonly services: Services;
  private readonly stalls: StallWatch;
  private askingOfJob?: Promise<Health>;
  /** The names of the written steps that started with too little time. */
  private readonly warned = new Set<string>();

  constructor(
    private readonly run: RunState,
    private readonly steps: Steps,
    private readonly waits: Waits,
  ) {
    this.stalls = new StallWatch(run);
    this.services = new Services(run, steps);
    this.requeues = new Requeues(run, steps, waits);
  }

  launch({ step, placement, claim: { id: claim, port }, serial, isTrial = false }: AdmittedStep): void {
    const { run } = this;
    this.warnIfShortOfTime(step);
    const { interruptions, ended, restarted, timeLimit } = this.steps.retries.countsOf(step);
    const { readyAt, due } = this.waits.granted(step);
    const number = ended + restarted + 1;
    const assignment = { step, placement, claim, port, serial, attempt: number, timeLimit, interruptions };
    const attempt: Attempt = new Attempt(assignment, isTrial, run, (event) =>
      this.hear(attempt, event, readyAt),
    );
    run.attempts.set(step, attempt);
    this.requeues.launched(attempt);
    if (step.options.service) this.services.launched(attempt);
    const { processes, command, isWitnessed } = attempt.handle;
    run.claims.noteLaunch(claim, processes, run.clock.now());
    run.emit({ type: 'launched', assignment, due, command, isWitnessed, processes });
  }

  private warnIfShortOfTime(step: Step): void {
    const { estimate = 0, 'needs-time': need } = step.options;
    const written = step.written ?? step.name;
    const secondsLeft = Math.max(0, this.run.secondsLeft);
    const isNews = !this.warned.has(written) && this.warned.size < MAX_TIME_WARNINGS;
    if (need || estimate <= secondsLeft || !isNews) return;
    this.warned.add(written);
    this.run.emit({ type: 'short-of-time', step, secondsLeft });
  }

  private hear(attempt: Attempt, event: AttemptNews, readyAt: number): void {
    const { run } = this;
    const { assignment } = attempt;
    if (event.type === 'spawned') {
      run.claims.noteLaunch(assignment.claim, attempt.handle.processes, run.clock.now());
      run.alarm.wake();
    } else if (event.type === 'begun') this.begun(attempt, event, run.clock.now() - readyAt);
    else if (event.type === 'ended')
      this.ended(attempt, event).catch((error) => {
        run.bug ??= { error };
        run.alarm.wake();
      });
    else this.services.probed(attempt, event);
  }

  private begun(attempt: Attempt, { stepId, output }: Begun, waitedSeconds: number): void {
    const { step, assignment } = attempt;
    this.hasBegun = true;
    this.stalls.add(attempt);
    this.services.begun(attempt);
    this.waits.gotThrough(step);
    this.run.emit({ type: 'begun', assignment, stepId, output, waitedSeconds });
    if (!attempt.isTrial) return;
    this.run.foreign.passedTrial(attempt.hosts);
    this.run.alarm.wake();
  }

  /** The claim is held until the end is settled, so nothing more goes to a node that turns out to be lost. */
  private async ended(attempt: Attempt, ending: Ending): Promise<void> {
    const { run } = this;
    const { step } = attempt;
    const at = attempt.exitedAt ?? run.clock.now();
    this.stalls.remove(attempt);
    let { cause } = ending;
    if (run.mayStart && suspectsNode(attempt, ending)) cause = await this.checkHealth(attempt, cause);
    else if (run.mayStart && maySignalJobsEnd(attempt, ending)) await this.checkJob(attempt);
    const lost = step.uses && !run.stoppedBy && (await this.services.lostUnder(attempt, ending));
    if (step.options.service) await this.services.ended(attempt);
    if (lost && !attempt.isCancelled)
      this.requeues.requeue(attempt, { kind: 'service-lost', service: lost.name });
    else if (!this.requeues.requeueIfBlameless(attempt, cause)) this.count(attempt, { ...ending, cause }, at);
    run.attempts.delete(step);
    run.claims.release(attempt.assignment.claim);
    run.alarm.wake();
  }

  /** Returns a better cause, where the attempt never began because a node or the job was gone. */
  private async checkHealth(attempt: Attempt, cause: LaunchCause): Promise<LaunchCause> {
    const health = await this.run.ports.site.health(attempt.hosts);
    const { lostHosts, endState } = health;
    const stop = stopCauseOf(health);
    if (stop) this.run.stop(stop);
    else this.run.nodes.lose(lostHosts);
    if (attempt.hasBegun || (!endState && lostHosts.length === 0)) return cause;
    return { kind: 'unreachable', hosts: lostHosts, reason: reasonIn(cause) };
  }

  /** All the running steps get the signal at once, and one answer serves them all. */
  private async checkJob({ hosts }: Attempt): Promise<void> {
    this.askingOfJob ??= this.run.ports.site.health(hosts).finally(() => {
      this.askingOfJob = undefined;
    });
    const stop = stopCauseOf(await this.askingOfJob);
    if (stop) this.run.stop(stop);
  }

  private count(attempt: Attempt, ending: Ending, at: number): void {
    const { run } = this;
    const { step, begunAt, assignment, hosts } = attempt;
    const outcome = outcomeOf(attempt, ending, at, run);
    if (attempt.hasBegun) run.nodes.ranOn(hosts);
    // Nothing was started, as with any other refusal of bad input.
    if (outcome.cause.kind === 'refused' && !this.hasBegun && run.attempts.size === 1)
      outcome.code = EXIT.refused;
    const seconds = begunAt === undefined ? undefined : at - begunAt;
    const { lastLines, output, ranks, results, usage, killedLeftovers } = ending;
    const seen = { lastLines, output, ranks, results, usage, killedLeftovers };
    this.steps.attemptEnded({ step, outcome, at, claim: assignment.claim, seconds, ...seen }, hosts);
  }
}

function stopCauseOf({ endState, isPreempted }: Health): StopCause | undefined {
  if (endState) return { kind: 'job-ended', state: endState };
  return isPreempted ? { kind: 'preempted' } : undefined;
}

function suspectsNode({ isTrial, stopReason }: Attempt, { suspectsNode, cause }: Ending): boolean {
  const isRoutine = cause.kind === 'port-taken' || (isTrial && cause.kind === 'refused' && cause.isTransient);
  return !isRoutine && (suspectsNode || stopReason?.kind === 'launch-timeout');
}

/** The attempt's ranks got a signal that costep did not send to stop them, or ended as if they had. */
function maySignalJobsEnd(attempt: Attempt, { code, hasCheckpointed }: Ending): boolean {
  if (attempt.stopReason) return false;
  if (attempt.signalledAt !== undefined || (hasCheckpointed && code !== 0)) return true;
  return code === signalCode('SIGTERM') || code === attempt.step.options['unfinished-code'];
}
