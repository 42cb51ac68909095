import { EXIT } from '../base/errors.ts';
import { maxOf } from '../base/lists.ts';
import type { Step } from '../placement/step.ts';
import type { AdmittedStep } from './admission.ts';
import { Attempt, type AttemptContext, type Begun } from './attempt.ts';
import type { LaunchCause, StopCause } from './causes.ts';
import type { Claims } from './claims.ts';
import type { Emit } from './events.ts';
import type { ForeignSteps } from './foreign-steps.ts';
import { JobTime } from './job-time.ts';
import type { Nodes } from './nodes.ts';
import { outcomeOf, stopped } from './outcome.ts';
import type { Ending, Ports } from './ports.ts';
import type { EngineSettings } from './settings.ts';
import { StallWatch } from './stall-watch.ts';
import type { Steps } from './steps.ts';
import { Throttle } from './throttle.ts';
import type { Waits } from './waits.ts';

/** A step that is interrupted this often is itself the likely cause. */
const MAX_INTERRUPTIONS = 4;

interface Parts {
  steps: Steps;
  waits: Waits;
  claims: Claims;
  foreign: ForeignSteps;
  nodes: Nodes;
  run: {
    mayStart: () => boolean;
    wake: () => void;
    stop: (cause: StopCause) => void;
    halt: (path: string, reason: string) => void;
    crash: (error: unknown) => void;
  };
}

interface Launched {
  attempt: Attempt;
  grant: AdmittedStep;
  readyAt: number;
  /** The other steps on its busiest node as it was launched. */
  neighbours: number;
  /** No other attempt was under way as it was launched. */
  wasAlone: boolean;
  isCancelled?: boolean;
}

/** The attempts that are under way: starts them, watches them, and settles what the end of each means. */
export class RunningAttempts {
  /** Some rank of this run has begun. */
  hasBegun = false;
  readonly throttle: Throttle;
  /** An attempt stays here until its end is settled. */
  private readonly byStep = new Map<Step, Launched>();
  private newest?: Attempt;
  private readonly stalls: StallWatch;
  private readonly context: AttemptContext;

  constructor(
    private readonly settings: EngineSettings,
    private readonly ports: Ports,
    private readonly emit: Emit,
    private readonly parts: Parts,
  ) {
    const { clock, site, launch } = ports;
    const jobTime = new JobTime(clock, site);
    this.stalls = new StallWatch(clock, jobTime, emit);
    this.throttle = new Throttle(clock, emit);
    this.context = {
      ...{ clock, jobTime, launch, emit, grace: settings.grace },
      begun: (attempt, event) => this.begun(attempt, event),
      ended: (attempt, ending) => void this.ended(attempt, ending).catch(parts.run.crash),
    };
  }

  get size(): number {
    return this.byStep.size;
  }

  get all(): Attempt[] {
    return [...this.byStep.values()].map(({ attempt }) => attempt);
  }

  launch(grant: AdmittedStep): void {
    const { step, placement, claim, serial } = grant;
    const { hasRun, interruptions, tries } = this.parts.steps.historyOf(step);
    const { readyAt, due } = this.parts.waits.granted(step);
    const assignment = {
      step,
      placement,
      claim: claim.id,
      port: claim.port,
      serial,
      attempt: tries + 1,
      isRetry: hasRun,
      interruptions,
    };
    const attempt = new Attempt(assignment, this.context);
    const wasAlone = this.size === 0;
    this.byStep.set(step, { attempt, grant, readyAt, neighbours: this.neighboursOf(grant), wasAlone });
    this.newest = attempt;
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

  private begun(attempt: Attempt, { stepId, output }: Begun): void {
    const { grant, readyAt } = this.byStep.get(attempt.step) as Launched;
    const history = this.parts.steps.historyOf(attempt.step);
    [this.hasBegun, history.hasRun] = [true, true];
    this.stalls.add(attempt);
    this.parts.waits.gotThrough(attempt.step);
    const waitedSeconds = this.ports.clock.now() - readyAt;
    this.emit({
      type: 'begun',
      assignment: attempt.assignment,
      stepId,
      output,
      waitedSeconds,
      attempt: history.tries + 1,
    });
    if (!grant.isTrial) return;
    this.parts.foreign.passedTrial(grant.placement);
    this.parts.run.wake();
  }

  /** The claim is held until the end is settled, so nothing more goes to a node that turns out to be lost. */
  private async ended(attempt: Attempt, ending: Ending): Promise<void> {
    const { claims, run } = this.parts;
    const launched = this.byStep.get(attempt.step) as Launched;
    const at = this.ports.clock.now();
    this.stalls.remove(attempt);
    const isSuspect = ending.suspectsNode || attempt.stopReason?.kind === 'launch-timeout';
    const isRoutine = launched.grant.isTrial && ending.cause.kind === 'refused' && ending.cause.isTransient;
    const found =
      isSuspect && !isRoutine && run.mayStart() ? await this.checkHealth(launched, ending) : undefined;
    this.settle(launched, found ? { ...ending, cause: found } : ending, at);
    this.byStep.delete(attempt.step);
    claims.release(attempt.assignment.claim);
    run.wake();
  }

  /** Returns a better cause, where the attempt never began because a node or the job was gone. */
  private async checkHealth(
    { attempt, grant }: Launched,
    { cause }: Ending,
  ): Promise<LaunchCause | undefined> {
    const { lostHosts, endState } = await this.ports.site.health(hostsOf(grant));
    if (endState) this.parts.run.stop({ kind: 'job-ended', state: endState });
    else this.parts.nodes.lose(lostHosts);
    if (attempt.begunAt !== undefined || (!endState && lostHosts.length === 0)) return undefined;
    return { kind: 'unreachable', hosts: lostHosts, reason: reasonIn(cause) };
  }

  private settle(launched: Launched, ending: Ending, at: number): void {
    const { attempt, grant, isCancelled } = launched;
    const { step, begunAt, assignment } = attempt;
    const isOurDoing = isCancelled || (attempt.stopReason && attempt.stopReason.kind !== 'launch-timeout');
    if (!isOurDoing && this.requeues(launched, ending.cause)) return;
    const own = outcomeOf(attempt, ending, at, this.settings.jobEndsAt);
    // A cancellation that came too late for this attempt still forbids another.
    const outcome = isCancelled && own.state !== 'succeeded' ? stopped({ kind: 'cancelled' }) : own;
    if (begunAt !== undefined) this.parts.nodes.ranOn(hostsOf(grant));
    // Nothing was started, as with any other refusal of bad input.
    if (outcome.cause.kind === 'refused' && !this.hasBegun && this.size === 1) outcome.code = EXIT.refused;
    const seconds = begunAt === undefined ? undefined : at - begunAt;
    const { lastLines, output, ranks, results, usage, killedLeftovers } = ending;
    const seen = { lastLines, output, ranks, results, usage, killedLeftovers };
    const { claim } = assignment;
    this.parts.steps.attemptEnded({ step, outcome, at, claim, seconds, ...seen });
  }

  /** Queues the step again, using no retry, if the attempt ended by no fault of the step's. */
  private requeues(launched: Launched, cause: LaunchCause): boolean {
    const { attempt, grant } = launched;
    const { steps, waits } = this.parts;
    const then = this.actOn(launched, cause);
    if (then === 'count') return false;
    this.emit({
      type: 'requeued',
      assignment: attempt.assignment,
      cause,
      hadBegun: attempt.begunAt !== undefined,
    });
    const overdue =
      then === 'back-off' && waits.backOff(grant.step, { kind: 'refused', reason: reasonIn(cause) });
    if (overdue) steps.giveUp(overdue);
    else steps.requeue(grant.step);
    return true;
  }

  /** Learns what a cause teaches about the site, and says what is to become of the attempt. */
  private actOn(launched: Launched, cause: LaunchCause): 'count' | 'requeue' | 'back-off' {
    const { grant } = launched;
    const { steps, foreign, nodes, run } = this.parts;
    switch (cause.kind) {
      case 'refused':
        if (!cause.isTransient) return 'count';
        foreign.turnedAway(grant.isTrial);
        return grant.isTrial ? 'requeue' : 'back-off';
      case 'interconnect-full':
        this.learnStepsPerNode(launched);
        foreign.turnedAway(false);
        return 'back-off';
      case 'unreachable': {
        // Some node of its own has to take the blame, or it would go straight back there for ever.
        const named = hostsOf(grant).filter((host) => cause.hosts.includes(host));
        if (run.mayStart()) nodes.failedToLaunchOn(named.length > 0 ? named : hostsOf(grant));
        return 'requeue';
      }
      case 'port-taken':
        return 'back-off';
      case 'interrupted':
        return ++steps.historyOf(grant.step).interruptions < MAX_INTERRUPTIONS ? 'requeue' : 'count';
      case 'ulimit':
        return this.throttles(launched, cause.resource) ? 'requeue' : 'count';
      case 'cannot-write':
        run.halt(cause.path, cause.reason);
        return 'requeue';
      default:
        return 'count';
    }
  }

  /** Returns whether running fewer at once can help, which it cannot if the attempt never had company. */
  private throttles({ attempt, wasAlone }: Launched, resource: 'files' | 'processes'): boolean {
    if (wasAlone && attempt === this.newest) return false;
    const live = this.all.filter(({ state, handle }) => state !== 'ended' && handle.processes.length > 0);
    this.throttle.keepTo(Math.max(1, live.length), resource);
    return true;
  }

  /** The node is full with at most the steps that were beside this one, which itself took no room beside them. */
  private learnStepsPerNode({ grant, neighbours }: Launched): void {
    const limit = Math.max(neighbours, this.neighboursOf(grant));
    if (limit > 0) this.parts.nodes.limitSteps(limit);
    const hosts = new Set(hostsOf(grant));
    for (const other of this.byStep.values())
      if (hostsOf(other.grant).some((host) => hosts.has(host))) other.neighbours--;
  }

  private neighboursOf({ placement }: AdmittedStep): number {
    const { pool } = this.parts.claims.occupancy;
    return maxOf(placement.shares, ({ host }) => pool.stepsOn(host)) - Number(placement.hold !== 'none');
  }
}

function reasonIn(cause: LaunchCause): string {
  return 'reason' in cause ? cause.reason : '';
}

function hostsOf({ placement }: AdmittedStep): string[] {
  return placement.shares.map(({ host }) => host);
}
