import { EXIT } from '../base/errors.ts';
import { signalCode } from '../base/signals.ts';
import type { Step } from '../placement/step.ts';
import type { Support } from '../placement/support.ts';
import type { Health } from '../slurm/health.ts';
import type { AdmittedStep } from './admission.ts';
import { Attempt, type AttemptContext, type Begun } from './attempt.ts';
import type { LaunchCause, Outcome, StopCause } from './causes.ts';
import type { Claims } from './claims.ts';
import type { Emit } from './events.ts';
import type { ForeignSteps } from './foreign-steps.ts';
import { JobTime } from './job-time.ts';
import { hostsOf, type Launched, LaunchFaults } from './launch-faults.ts';
import type { Nodes } from './nodes.ts';
import { hasEndedWithJob, outcomeOf, outcomeWithJob, stopped } from './outcome.ts';
import type { Ending, Ports } from './ports.ts';
import { launchAfterWorkers } from './relaunch.ts';
import type { Retries } from './retries.ts';
import { Services } from './services.ts';
import type { EngineSettings } from './settings.ts';
import { StallWatch } from './stall-watch.ts';
import type { Steps } from './steps.ts';
import type { Waits } from './waits.ts';

interface Parts {
  steps: Steps;
  support: Support;
  retries: Retries;
  waits: Waits;
  claims: Claims;
  foreign: ForeignSteps;
  nodes: Nodes;
  run: {
    mayStart: () => boolean;
    stoppedBy: () => StopCause | undefined;
    wake: () => void;
    stop: (cause: StopCause) => void;
    halt: (path: string, reason: string) => void;
    crash: (error: unknown) => void;
  };
}

/** The attempts that are under way: starts them, watches them, and settles what the end of each means. */
export class RunningAttempts {
  /** Some rank of this run has begun. */
  hasBegun = false;
  readonly faults: LaunchFaults;
  readonly services: Services;
  /** An attempt stays here until its end is settled. */
  private readonly byStep = new Map<Step, Launched>();
  private newest?: Launched;
  private askingOfJob?: Promise<Health>;
  private readonly stalls: StallWatch;
  private readonly context: AttemptContext;

  constructor(
    private readonly settings: EngineSettings,
    private readonly ports: Ports,
    private readonly emit: Emit,
    private readonly parts: Parts,
  ) {
    const { clock, site } = ports;
    const { grace, launchTimeout } = settings;
    const jobTime = new JobTime(clock, site);
    this.stalls = new StallWatch(clock, jobTime, emit);
    this.services = new Services(launchTimeout, clock, emit, { ...parts, jobTime, underWay: () => this.all });
    this.faults = new LaunchFaults(clock, emit, { ...parts, underWay: () => [...this.byStep.values()] });
    this.context = {
      ...{ clock, jobTime, emit, grace, launchTimeout },
      spawned: (attempt) => this.spawned(attempt),
      begun: (attempt, event) => this.begun(attempt, event),
      probed: (attempt, event) => this.services.probed(attempt, event),
      ended: (attempt, ending) => void this.ended(attempt, ending).catch(parts.run.crash),
    };
  }

  get size(): number {
    return this.byStep.size;
  }

  get all(): Attempt[] {
    return [...this.byStep.values()].map(({ attempt }) => attempt);
  }

  has(step: Step): boolean {
    return this.byStep.has(step);
  }

  launch(admitted: AdmittedStep): void {
    const { step, placement, claim, serial } = admitted;
    const { interruptions, ended, restarted, timeLimit } = this.parts.retries.countsOf(step);
    const { readyAt, due } = this.parts.waits.granted(step);
    const assignment = {
      ...{ step, placement, serial, interruptions, timeLimit },
      claim: claim.id,
      port: claim.port,
      attempt: ended + restarted + 1,
    };
    const attempt = new Attempt(assignment, this.launcherFor(admitted), this.context);
    if (this.newest) this.newest.isAlone = false;
    const neighbours = this.faults.neighboursOf(admitted);
    this.newest = { attempt, admitted, readyAt, neighbours, isAlone: this.size === 0 };
    this.byStep.set(step, this.newest);
    if (step.options.service) this.services.launched(attempt);
    const { processes, command, isWitnessed } = attempt.handle;
    this.parts.claims.noteLaunch(claim.id, processes, this.ports.clock.now());
    this.emit({ type: 'launched', assignment, due, command, isWitnessed, processes });
  }

  /** Returns whether the step has an attempt under way. */
  cancel(step: Step): boolean {
    const launched = this.byStep.get(step);
    if (!launched) return false;
    launched.isCancelled = true;
    launched.attempt.stop({ kind: 'cancelled' });
    return true;
  }

  private launcherFor({ step, isTrial }: AdmittedStep): Ports['launch'] {
    if (!this.settings.waitsForWorkers || step.shape.inWorker || isTrial) return this.ports.launch;
    return (assignment, emit) => launchAfterWorkers(this.ports, assignment, emit);
  }

  private spawned({ assignment, handle }: Attempt): void {
    this.parts.claims.noteLaunch(assignment.claim, handle.processes, this.ports.clock.now());
    this.parts.run.wake();
  }

  private begun({ step, assignment }: Attempt, { stepId, output }: Begun): void {
    const { attempt, admitted, readyAt } = this.byStep.get(step) as Launched;
    this.hasBegun = true;
    this.stalls.add(attempt);
    this.services.begun(attempt);
    this.parts.waits.gotThrough(step);
    const waitedSeconds = this.ports.clock.now() - readyAt;
    this.emit({ type: 'begun', assignment, stepId, output, waitedSeconds });
    if (!admitted.isTrial) return;
    this.parts.foreign.passedTrial(admitted.placement);
    this.parts.run.wake();
  }

  /** The claim is held until the end is settled, so nothing more goes to a node that turns out to be lost. */
  private async ended(attempt: Attempt, ending: Ending): Promise<void> {
    const { claims, run } = this.parts;
    const launched = this.byStep.get(attempt.step) as Launched;
    const at = attempt.exitedAt ?? this.ports.clock.now();
    this.stalls.remove(attempt);
    let { cause } = ending;
    if (run.mayStart() && suspectsNode(launched, ending)) cause = await this.checkHealth(launched, cause);
    else if (run.mayStart() && maySignalJobsEnd(attempt, ending)) await this.checkJob(launched);
    const lost = attempt.step.uses && !run.stoppedBy() && (await this.services.lostUnder(attempt, ending));
    if (attempt.step.options.service) await this.services.ended(attempt);
    if (lost && !launched.isCancelled) this.requeueClient(attempt, lost);
    else this.settle(launched, { ...ending, cause }, at);
    this.byStep.delete(attempt.step);
    claims.release(attempt.assignment.claim);
    run.wake();
  }

  /** Returns a better cause, where the attempt never began because a node or the job was gone. */
  private async checkHealth({ attempt, admitted }: Launched, cause: LaunchCause): Promise<LaunchCause> {
    const health = await this.ports.site.health(hostsOf(admitted));
    const { lostHosts, endState } = health;
    const stop = stopCauseOf(health);
    if (stop) this.parts.run.stop(stop);
    else this.parts.nodes.lose(lostHosts);
    if (attempt.begunAt !== undefined || (!endState && lostHosts.length === 0)) return cause;
    return { kind: 'unreachable', hosts: lostHosts, reason: reasonIn(cause) };
  }

  /** All the running steps get the signal at once, and one answer serves them all. */
  private async checkJob({ admitted }: Launched): Promise<void> {
    this.askingOfJob ??= this.ports.site.health(hostsOf(admitted)).finally(() => {
      this.askingOfJob = undefined;
    });
    const stop = stopCauseOf(await this.askingOfJob);
    if (stop) this.parts.run.stop(stop);
  }

  private requeueClient({ step, assignment, begunAt }: Attempt, service: Step): void {
    const hadBegun = begunAt !== undefined;
    if (hadBegun) this.restart(step);
    this.emit({
      type: 'requeued',
      assignment,
      cause: { kind: 'service-lost', service: service.name },
      hadBegun,
    });
    this.parts.steps.requeue(step);
  }

  /** Its wait starts anew, or the verdict would find it late by the time that it has run. */
  private restart(step: Step): void {
    this.parts.retries.countsOf(step).restarted++;
    this.parts.waits.begin(step);
  }

  private settle(launched: Launched, ending: Ending, at: number): void {
    const { step, begunAt, assignment } = launched.attempt;
    if (this.mayRequeue(launched) && this.requeues(launched, ending.cause)) return;
    const outcome = this.outcomeOf(launched, ending, at);
    const hosts = hostsOf(launched.admitted);
    if (begunAt !== undefined) this.parts.nodes.ranOn(hosts);
    // Nothing was started, as with any other refusal of bad input.
    if (outcome.cause.kind === 'refused' && !this.hasBegun && this.size === 1) outcome.code = EXIT.refused;
    const seconds = begunAt === undefined ? undefined : at - begunAt;
    const { lastLines, output, ranks, results, usage, killedLeftovers } = ending;
    const seen = { lastLines, output, ranks, results, usage, killedLeftovers };
    this.parts.steps.attemptEnded({ step, outcome, at, claim: assignment.claim, seconds, ...seen }, hosts);
  }

  private outcomeOf({ attempt, isCancelled }: Launched, ending: Ending, at: number): Outcome {
    const stop = this.parts.run.stoppedBy();
    const seen = this.settings.trustsExits ? { ...attempt, signalledAt: undefined } : attempt;
    const own =
      stop && hasEndedWithJob(attempt, ending, stop)
        ? outcomeWithJob(attempt, ending, at, stop.kind)
        : outcomeOf(seen, ending, at, this.settings.jobEndsAt);
    // A cancellation that came too late for this attempt still forbids another.
    return isCancelled && own.state !== 'succeeded' ? stopped({ kind: 'cancelled' }) : own;
  }

  /** An attempt that costep or a pre-emption has stopped has an outcome, unless the job had no room for it any more. */
  private mayRequeue({ attempt: { begunAt, stopReason }, isCancelled }: Launched): boolean {
    const stop = this.parts.run.stoppedBy()?.kind;
    if (isCancelled || (stop === 'preempted' && begunAt !== undefined)) return false;
    return (
      !stopReason || stopReason.kind === 'launch-timeout' || (stop === 'job-ended' && begunAt === undefined)
    );
  }

  /** Queues the step again, using no retry, if the attempt ended by no fault of the step's. */
  private requeues(launched: Launched, seen: LaunchCause): boolean {
    const { step, assignment, begunAt } = launched.attempt;
    const { steps, waits, run } = this.parts;
    const hadBegun = begunAt !== undefined;
    const cause: LaunchCause =
      !hadBegun && run.stoppedBy()?.kind === 'job-ended'
        ? { kind: 'job-ending', reason: reasonIn(seen) || 'the job is ending' }
        : seen;
    const then = this.faults.actOn(launched, cause);
    if (then === 'count') return false;
    if (hadBegun) this.restart(step);
    if (cause.kind === 'port-taken') waits.hadNoRoom(step);
    this.emit({ type: 'requeued', assignment, cause, hadBegun });
    const overdue =
      then === 'back-off' &&
      waits.backOff(
        step,
        cause.kind === 'port-taken' ? { kind: 'port' } : { kind: 'refused', reason: reasonIn(cause) },
      );
    if (overdue) steps.giveUp(overdue);
    else steps.requeue(step);
    return true;
  }
}

function stopCauseOf({ endState, isPreempted }: Health): StopCause | undefined {
  if (endState) return { kind: 'job-ended', state: endState };
  return isPreempted ? { kind: 'preempted' } : undefined;
}

function suspectsNode({ attempt, admitted }: Launched, { suspectsNode, cause }: Ending): boolean {
  const isRoutine =
    cause.kind === 'port-taken' || (admitted.isTrial && cause.kind === 'refused' && cause.isTransient);
  return !isRoutine && (suspectsNode || attempt.stopReason?.kind === 'launch-timeout');
}

/** Its ranks got a signal that costep did not send to stop them, or ended as if they had. */
function maySignalJobsEnd(
  { step, signalledAt, stopReason }: Attempt,
  { code, hasCheckpointed }: Ending,
): boolean {
  if (stopReason) return false;
  if (hasCheckpointed && code !== 0) return true;
  return (
    signalledAt !== undefined || code === signalCode('SIGTERM') || code === step.options['unfinished-code']
  );
}

function reasonIn(cause: LaunchCause): string {
  return 'reason' in cause ? cause.reason : '';
}
