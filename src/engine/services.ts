import type { Step } from '../placement/step.ts';
import type { Support } from '../placement/support.ts';
import type { Attempt, Readiness } from './attempt.ts';
import type { StopCause, StopReason } from './causes.ts';
import type { Emit } from './events.ts';
import type { JobTime } from './job-time.ts';
import type { Clock, Ending } from './ports.ts';
import { OUTSIDE_WAIT_SECONDS } from './waits.ts';

const SLOW_SECONDS = 10;
/** A client notices that its service has died before the service's launcher says so. */
const NEWS_SECONDS = 1;

interface Live {
  isReady: boolean;
  /** Why it is not ready, as last seen. */
  lack: string;
  timers: (() => void)[];
  /** It has ended, and this is called once its clients have. */
  onUnused?: () => void;
}

interface Parts {
  support: Support;
  jobTime: JobTime;
  /** The attempts whose ends have yet to be settled. */
  underWay: () => Attempt[];
  run: { stoppedBy: () => StopCause | undefined; wake: () => void };
}

/** Takes each attempt at a service from its start, through being ready, to an end that comes after its clients'. */
export class Services {
  private readonly live = new Map<Attempt, Live>();

  constructor(
    private readonly readySeconds: number = OUTSIDE_WAIT_SECONDS,
    private readonly clock: Clock,
    private readonly emit: Emit,
    private readonly parts: Parts,
  ) {}

  get all(): Attempt[] {
    return [...this.live.keys()];
  }

  get size(): number {
    return this.live.size;
  }

  /** None is starting or stopping. */
  get areSteady(): boolean {
    return [...this.live].every(
      ([service, { isReady }]) =>
        isReady && !hasFaltered(service) && this.parts.support.isWanted(service.step),
    );
  }

  launched(service: Attempt): void {
    this.live.set(service, { isReady: false, lack: 'it has not been looked at yet', timers: [] });
  }

  begun(service: Attempt): void {
    const live = this.live.get(service);
    if (!live) return;
    const limitSeconds = this.readySeconds || undefined;
    const seconds = Math.min(SLOW_SECONDS, (limitSeconds ?? Infinity) / 2);
    const report = () =>
      this.emit({ type: 'not-ready', step: service.step, reason: live.lack, seconds, limitSeconds });
    live.timers.push(this.clock.after(seconds, report));
    if (!limitSeconds) return;
    const giveUp = () => service.stop({ kind: 'not-ready', seconds: limitSeconds, reason: live.lack });
    live.timers.push(this.parts.jobTime.after(limitSeconds, giveUp));
  }

  probed(service: Attempt, event: Readiness): void {
    const live = this.live.get(service);
    if (!live || live.isReady || hasFaltered(service)) return;
    if (event.type === 'not-ready') {
      live.lack = event.reason;
      return;
    }
    live.isReady = true;
    for (const cancel of live.timers) cancel();
    const seconds = this.clock.now() - (service.begunAt ?? service.launchedAt);
    this.emit({ type: 'ready', assignment: service.assignment, address: event.address, seconds });
    this.parts.support.cameUp(service.step);
    this.parts.run.wake();
  }

  /** Stops the services that nothing needs. With `last`, the run needs none, for that reason. */
  review(last?: StopReason): void {
    const { support } = this.parts;
    for (const [service, { onUnused }] of this.live) {
      if (hasFaltered(service)) support.wentDown(service.step);
      const isNeeded = !onUnused && !last && support.isWanted(service.step);
      if (isNeeded || this.usersOf(service).length > 0) continue;
      support.wentDown(service.step);
      if (onUnused) onUnused();
      else service.stop(last ?? { kind: 'served' });
    }
  }

  /** Stops the clients of a service that has ended. It settles once they have ended too. */
  async ended(service: Attempt): Promise<void> {
    const live = this.live.get(service) as Live;
    const { support, run } = this.parts;
    for (const cancel of live.timers) cancel();
    support.wentDown(service.step);
    const clients = this.usersOf(service);
    if (clients.length > 0 && !run.stoppedBy()) {
      this.emit({ type: 'service-lost', step: service.step, clients: clients.map(({ step }) => step) });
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
    const used = this.all.filter((service) => step.uses?.includes(service.step.index));
    const mayBeNews = cause.kind === 'exited' && used.length > 0 && !used.some(hasFaltered);
    if (mayBeNews) await new Promise<void>((done) => this.clock.after(NEWS_SECONDS, done));
    return used.find(hasFaltered)?.step;
  }

  private usersOf({ step: { index } }: Attempt): Attempt[] {
    return this.parts.underWay().filter(({ step }) => step.uses?.includes(index));
  }
}

function hasFaltered({ state, hasFailedFirst }: Attempt): boolean {
  return hasFailedFirst || (state !== 'launching' && state !== 'running');
}
