import { place, placeAll } from '../placement/place.ts';
import { Pool } from '../placement/pool.ts';
import { keyOf, SERVICE_SINCE } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import type { Attempt } from './attempt.ts';
import type { StopReason } from './causes.ts';
import type { AttemptEvent, Claim, Ending } from './ports.ts';
import type { RunState } from './run-state.ts';
import { OUTSIDE_WAIT_SECONDS } from './settings.ts';
import { type Steps, TOO_FEW_NODES } from './steps.ts';

const SLOW_SECONDS = 10;
/** A client notices that its service has died before the service's launcher says so. */
const NEWS_SECONDS = 1;

interface Live {
  isReady: boolean;
  /** Why it is not ready, as last seen. */
  lack: string;
  timers: (() => void)[];
  /** Set when the service has ended, and called once its clients have ended too. */
  onUnused?: () => void;
}

/** Takes each attempt at a service from its start, through being ready, to an end that comes after its clients'. */
export class Services {
  private readonly live = new Map<Attempt, Live>();
  /** The kinds of client for which their services were started again on an emptier job, until such a client begins. */
  private readonly retried = new Set<string>();
  private gaveWay?: { rivals: Claim[]; at: number };

  constructor(
    private readonly run: RunState,
    private readonly steps: Steps,
  ) {}

  get size(): number {
    return this.live.size;
  }

  /** Only services run, and none of them is starting or stopping. */
  get areAllThatRuns(): boolean {
    const { attempts, support } = this.run;
    if (this.size === 0 || attempts.size !== this.size) return false;
    return [...this.live].every(
      ([one, { isReady }]) => isReady && !hasFaltered(one) && support.isWanted(one.step),
    );
  }

  launched(service: Attempt): void {
    this.live.set(service, { isReady: false, lack: 'it has not been looked at yet', timers: [] });
  }

  begun(attempt: Attempt): void {
    if (this.retried.size > 0) this.retried.delete(kindOf(attempt.step));
    const live = this.live.get(attempt);
    if (!live) return;
    const limitSeconds = (this.run.settings.launchTimeout ?? OUTSIDE_WAIT_SECONDS) || undefined;
    const seconds = Math.min(SLOW_SECONDS, (limitSeconds ?? Infinity) / 2);
    const report = () =>
      this.run.emit({ type: 'not-ready', step: attempt.step, reason: live.lack, seconds, limitSeconds });
    live.timers.push(this.run.clock.after(seconds, report));
    if (!limitSeconds) return;
    const giveUp = () => attempt.stop({ kind: 'not-ready', seconds: limitSeconds, reason: live.lack });
    live.timers.push(this.run.jobTime.after(limitSeconds, giveUp));
  }

  probed(service: Attempt, event: Extract<AttemptEvent, { type: 'ready' | 'not-ready' }>): void {
    const live = this.live.get(service);
    if (!live || live.isReady || hasFaltered(service)) return;
    if (event.type === 'not-ready') {
      live.lack = event.reason;
      return;
    }
    live.isReady = true;
    for (const cancel of live.timers) cancel();
    const seconds = this.run.clock.now() - (service.begunAt ?? service.launchedAt);
    this.run.emit({ type: 'ready', assignment: service.assignment, address: event.address, seconds });
    this.run.support.cameUp(service.step);
    this.run.alarm.wake();
  }

  /** Stops the services that nothing needs. With `last`, the run needs none any more, and they all get that reason. */
  review(last?: StopReason): void {
    const { support } = this.run;
    for (const [service, { onUnused }] of this.live) {
      if (hasFaltered(service)) support.wentDown(service.step);
      const isNeeded = !onUnused && !last && support.isWanted(service.step);
      if (isNeeded || this.usersOf(service).length > 0) continue;
      support.wentDown(service.step);
      if (onUnused) onUnused();
      else service.stop(last ?? { kind: 'served' });
    }
  }

  /**
   * A service ends only after its clients, so a step that it stands in the way of would wait for ever. If nothing can
   * start beside the services, this stops some. Returns whether it has acted.
   */
  makeRoom(): boolean {
    const { backlog, support, nodes } = this.run;
    const services = [...this.live.keys()];
    const held = services.map(({ assignment }) => assignment.placement);
    const hasRoom = () =>
      backlog.readyByShape.some(({ shape }) => place(new Pool(nodes.usable, held), shape));
    if (hasRoom()) return false;
    // A step would rather run on a node where steps have failed than cost a service its state.
    for (const step of backlog.readyByShape) this.steps.retries.endDetour(step);
    if (backlog.hasReady) nodes.avoidNone();
    if (hasRoom()) return true;

    const all = services.map((service) => service.step);
    // A client goes first: while one waits, its service is started again at once, and takes the room back.
    const client = backlog.ready.find(({ uses }) => all.some(({ index }) => uses?.includes(index)));
    const step = client ?? backlog.readyByShape[0] ?? support.firstHeld;
    if (!step) return false;
    const kind = kindOf(step);
    const others = all.filter(
      ({ index, shape, uses }) => !step.uses?.includes(index) && (shape.hold !== 'none' || uses),
    );
    if (others.length === 0 && this.retried.has(kind)) {
      this.steps.drop(step, TOO_FEW_NODES);
      return true;
    }
    if (others.length === 0) this.retried.add(kind);
    const evicted = others.length > 0 ? others : all;
    this.run.emit({ type: 'making-room', step, services: evicted });
    for (const service of evicted) support.evict(service);
    return true;
  }

  /**
   * The services of several costep processes can fill the job, so that no client of any fits. Each process but the one
   * that has waited longest then stops its own. Returns whether this one has.
   */
  giveWay(waitingSince: number): boolean {
    const { backlog, claims, clock, nodes, ports, support } = this.run;
    const { pool } = claims.occupancy;
    const waiter = nodes.asSeenHere(ports.ledger.oldestWaiter(waitingSince));
    const rivals = claims.ofOthers;
    if (!waiter || rivals.length === 0 || rivals.some(({ since }) => since !== SERVICE_SINCE)) return false;
    if (placeAll(pool, waiter.shapes) || backlog.readyByShape.some(({ shape }) => place(pool, shape)))
      return false;
    const services = [...this.live.keys()].map(({ step }) => step);
    this.gaveWay = { rivals, at: clock.now() };
    this.run.emit({ type: 'giving-way', waiter: waiter.name, services, rivals });
    for (const service of services) support.evict(service);
    return true;
  }

  /** A service that gave way would take its room back between any two of the other process's clients. */
  isStayingAway({ options }: Step): boolean {
    if (!options.service || !this.gaveWay) return false;
    const { claims, clock, settings } = this.run;
    const { rivals, at } = this.gaveWay;
    return clock.now() - at < (settings.maxWait ?? Infinity) && rivals.some(({ id }) => claims.has(id));
  }

  /** Stops the clients of a service that has ended. It settles once they have ended too. */
  async ended(service: Attempt): Promise<void> {
    const live = this.live.get(service) as Live;
    const { support, stoppedBy } = this.run;
    for (const cancel of live.timers) cancel();
    support.wentDown(service.step);
    const clients = this.usersOf(service);
    if (clients.length > 0 && !stoppedBy) {
      this.run.emit({ type: 'service-lost', step: service.step, clients: clients.map(({ step }) => step) });
      for (const client of clients) client.stop({ kind: 'service-lost', service: service.step.name });
    }
    if (clients.length > 0)
      await new Promise<void>((done) => {
        live.onUnused = done;
      });
    this.live.delete(service);
    support.left(service.step);
  }

  /** The service that went while this attempt used it. Whatever the attempt made of that is not believed. */
  async lostUnder({ step, stopReason }: Attempt, { cause }: Ending): Promise<Step | undefined> {
    if (stopReason && stopReason.kind !== 'service-lost') return undefined;
    const used = [...this.live.keys()].filter((service) => step.uses?.includes(service.step.index));
    const mayBeNews = cause.kind === 'exited' && used.length > 0 && !used.some(hasFaltered);
    if (mayBeNews) await new Promise<void>((done) => this.run.clock.after(NEWS_SECONDS, done));
    return used.find(hasFaltered)?.step;
  }

  private usersOf({ step: { index } }: Attempt): Attempt[] {
    return [...this.run.attempts.values()].filter(({ step }) => step.uses?.includes(index));
  }
}

function hasFaltered({ state, hasFailedFirst }: Attempt): boolean {
  return hasFailedFirst || (state !== 'launching' && state !== 'running');
}

function kindOf({ uses, shape }: Step): string {
  return `${uses} ${keyOf(shape)}`;
}
