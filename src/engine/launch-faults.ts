import { maxOf } from '../base/lists.ts';
import type { AdmittedStep } from './admission.ts';
import type { Attempt } from './attempt.ts';
import type { LaunchCause, ScarceResource, StopCause } from './causes.ts';
import type { Claims } from './claims.ts';
import type { Emit } from './events.ts';
import type { ForeignSteps } from './foreign-steps.ts';
import type { Nodes } from './nodes.ts';
import type { Clock } from './ports.ts';
import type { Retries } from './retries.ts';

/** A step that is interrupted this often is itself the likely cause. */
const MAX_INTERRUPTIONS = 4;
/** Later steps may need less, so a limit that was met is tried again after this long. */
const THROTTLE_SECONDS = 30;

export interface Launched {
  attempt: Attempt;
  admitted: AdmittedStep;
  readyAt: number;
  /** The other steps on its busiest node as it was launched. */
  neighbours: number;
  /** No other attempt has been under way beside it. */
  isAlone: boolean;
  isCancelled?: boolean;
}

/** `count`: the attempt has an outcome. Otherwise its step is queued again, at once or after a growing pause. */
export type Consequence = 'count' | 'requeue' | 'back-off';

interface Parts {
  claims: Claims;
  foreign: ForeignSteps;
  nodes: Nodes;
  retries: Retries;
  underWay: () => Launched[];
  run: {
    mayStart: () => boolean;
    stop: (cause: StopCause) => void;
    halt: (path: string, reason: string) => void;
  };
}

/** Deals with attempts that end by no fault of their step's, and learns from them what the site can bear. */
export class LaunchFaults {
  private throttled?: { running: number; until: number };

  constructor(
    private readonly clock: Clock,
    private readonly emit: Emit,
    private readonly parts: Parts,
  ) {}

  /** Fewer steps run at once after costep has met one of its ulimits, or srun has run out of ports. */
  get maxRunning(): number {
    return this.throttled && this.clock.now() < this.throttled.until ? this.throttled.running : Infinity;
  }

  actOn(launched: Launched, cause: LaunchCause): Consequence {
    const { admitted } = launched;
    const { retries, foreign, run } = this.parts;
    switch (cause.kind) {
      case 'refused':
        if (!cause.isTransient) return 'count';
        foreign.turnedAway(admitted.isTrial);
        return admitted.isTrial ? 'requeue' : 'back-off';
      case 'job-ending':
        run.stop({ kind: 'job-ended' });
        return 'requeue';
      case 'interconnect-full':
        this.learnStepsPerNode(launched);
        foreign.turnedAway(false);
        return 'back-off';
      case 'unreachable':
        this.blameNodes(hostsOf(admitted), cause.hosts);
        return 'requeue';
      case 'port-taken':
        // Behind this run's own steps the wait needs no deadline.
        return !launched.isAlone && this.throttle('ports') > 0 ? 'requeue' : 'back-off';
      case 'interrupted':
        return ++retries.countsOf(admitted.step).interruptions < MAX_INTERRUPTIONS ? 'requeue' : 'count';
      case 'ulimit':
        // Running fewer at once cannot help an attempt that never had company.
        if (launched.isAlone) return 'count';
        this.throttle(cause.resource);
        return 'requeue';
      case 'cannot-write':
        run.halt(cause.path, cause.reason);
        return 'requeue';
      default:
        return 'count';
    }
  }

  neighboursOf({ placement }: AdmittedStep): number {
    const { pool } = this.parts.claims.occupancy;
    return maxOf(placement.shares, ({ host }) => pool.stepsOn(host)) - Number(placement.hold !== 'none');
  }

  /** Some node of its own has to take the blame, or it would go straight back there for ever. */
  private blameNodes(own: string[], unreachable: string[]): void {
    const named = own.filter((host) => unreachable.includes(host));
    if (this.parts.run.mayStart()) this.parts.nodes.failedToLaunchOn(named.length > 0 ? named : own);
  }

  /** Keeps to the attempts that are alive now, and returns how many those are. */
  private throttle(resource: ScarceResource): number {
    const live = this.parts
      .underWay()
      .filter(({ attempt }) => attempt.state !== 'ended' && attempt.handle.processes.length > 0);
    const running = Math.max(1, live.length);
    if (!this.throttled) this.emit({ type: 'throttled', resource, running });
    this.throttled = { running, until: this.clock.now() + THROTTLE_SECONDS };
    return live.length;
  }

  /** The node is full with at most the steps that were beside this one, which itself took no room beside them. */
  private learnStepsPerNode({ admitted, neighbours }: Launched): void {
    const limit = Math.max(neighbours, this.neighboursOf(admitted));
    if (limit > 0) this.parts.nodes.limitSteps(limit);
    const hosts = new Set(hostsOf(admitted));
    for (const other of this.parts.underWay())
      if (hostsOf(other.admitted).some((host) => hosts.has(host))) other.neighbours--;
  }
}

export function hostsOf({ placement }: AdmittedStep): string[] {
  return placement.shares.map(({ host }) => host);
}
