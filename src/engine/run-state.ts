import { Backlog } from '../placement/backlog.ts';
import type { NodeSet } from '../placement/node-set.ts';
import type { Step } from '../placement/step.ts';
import { Support } from '../placement/support.ts';
import { Alarm } from './alarm.ts';
import type { Attempt } from './attempt.ts';
import type { StopCause, StopReason } from './causes.ts';
import { Claims } from './claims.ts';
import type { Emit } from './events.ts';
import { ForeignSteps } from './foreign-steps.ts';
import { JobTime } from './job-time.ts';
import { Nodes } from './nodes.ts';
import type { Clock, Ports, Signal } from './ports.ts';
import type { EngineSettings } from './settings.ts';

/** What all parts of the engine share: the queue, the nodes and who holds them, the attempts, and whether the run goes on. */
export class RunState {
  readonly clock: Clock;
  readonly jobTime: JobTime;
  readonly alarm: Alarm;
  readonly backlog = new Backlog();
  readonly support: Support;
  readonly nodes: Nodes;
  readonly claims: Claims;
  readonly foreign: ForeignSteps;
  /** An attempt stays here until its end is settled. */
  readonly attempts = new Map<Step, Attempt>();
  stoppedBy?: StopCause;
  /** What the services are told once the run is stopped. */
  stopReason?: StopReason;
  isHalted = false;
  /** An error from outside the engine's loop, for the loop to throw again. */
  bug?: { error: unknown };
  private isStoppingSteps = false;

  constructor(
    nodeSet: NodeSet,
    readonly settings: EngineSettings,
    readonly ports: Ports,
    readonly emit: Emit,
  ) {
    this.clock = ports.clock;
    this.jobTime = new JobTime(ports.clock, ports.site);
    this.alarm = new Alarm(ports.clock);
    this.support = new Support(this.backlog, nodeSet);
    this.nodes = new Nodes(nodeSet, this.alarm, emit);
    this.claims = new Claims(ports.ledger, nodeSet);
    this.foreign = new ForeignSteps(ports.site, ports.clock, settings.trustsLedger);
  }

  get mayStart(): boolean {
    return !this.stoppedBy && !this.isHalted;
  }

  /** The attempts that have not ended. */
  get running(): Attempt[] {
    return [...this.attempts.values()].filter(({ state }) => state !== 'ended');
  }

  /** Until the job's time limit. */
  get secondsLeft(): number {
    return (this.settings.jobEndsAt ?? Infinity) - this.clock.now();
  }

  /** Starts nothing more, and gives the running steps their grace. A second Ctrl-C ends the grace. */
  stop(cause: StopCause): void {
    const signal = cause.kind === 'signal' ? cause.signal : 'SIGTERM';
    const reason: StopReason = { kind: 'run-stopped', by: cause.kind, signal };
    const { running } = this;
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
    const running = this.running.filter(({ takesSignals }) => takesSignals).filter(isNoService);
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
}

function isNoService({ step }: Attempt): boolean {
  return !step.options.service;
}
