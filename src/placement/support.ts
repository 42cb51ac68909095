import { unique } from '../base/lists.ts';
import { isSupport } from '../base/support.ts';
import type { Backlog } from './backlog.ts';
import type { NodeSet } from './node-set.ts';
import { fitsIdle } from './place.ts';
import type { Step } from './step.ts';

/** A service or a setup step. */
interface Provider {
  step: Step;
  /** The ordinary steps that use it, and have yet to end. */
  clients: Set<Step>;
  /** While it is to run or to stay up: the client that it was started for. */
  wantedBy?: Step;
  /** A service is ready, or a setup step has succeeded. */
  isUp: boolean;
  /** The step is ready, and is kept out of the queue until a client is due. */
  isHeld: boolean;
  /** How many of its `rounds` have succeeded. */
  rounds: number;
}

type Uses = readonly number[];

/** Keeps a support step out of the queue until a client is due, and the clients until it is up. */
export class Support {
  private readonly providers = new Map<number, Provider>();
  /** The clients that are due, by what they use, the first to be due first. */
  private readonly held = new Map<Uses, Set<Step>>();
  /** Services that are stopping to make room. No other starts until they have gone. */
  private readonly leaving = new Set<Step>();
  private hasChanged = false;

  constructor(
    private readonly backlog: Backlog,
    private readonly nodeSet: NodeSet,
  ) {}

  /** The first client that waits for a support step. */
  get firstHeld(): Step | undefined {
    for (const [client] of this.held.values()) return client;
    return undefined;
  }

  /** Returns the steps without the support steps that none of them uses. */
  add(steps: readonly Step[]): readonly Step[] {
    for (const step of steps.filter(isSupport))
      this.providers.set(step.index, { step, clients: new Set(), isUp: false, isHeld: false, rounds: 0 });
    if (this.providers.size === 0) return steps;
    for (const step of steps)
      if (!isSupport(step)) for (const { clients } of this.providersOf(step.uses)) clients.add(step);
    return steps.filter((step) => !isSupport(step) || this.clientsOf(step).length > 0);
  }

  clientsOf({ index }: Step): Step[] {
    return [...(this.providers.get(index)?.clients ?? [])];
  }

  isWanted({ index }: Step): boolean {
    return this.providers.get(index)?.wantedBy !== undefined;
  }

  isUp(step: Step): boolean {
    return this.providerOf(step).isUp;
  }

  mayStart(step: Step): boolean {
    return (!isSupport(step) || this.isWanted(step)) && this.areUp(step.uses);
  }

  /** Takes a ready step out of the queue, unless it may start. */
  holdIfNeeded(step: Step): void {
    if (this.mayStart(step) || !this.backlog.isReady(step)) return;
    this.hasChanged = true;
    const { uses = [] } = step;
    this.backlog.withhold(step);
    if (isSupport(step)) this.providerOf(step).isHeld = true;
    else this.held.set(uses, (this.held.get(uses) ?? new Set()).add(step));
  }

  /** The step is no longer due here, since another job has it. */
  forget(step: Step): void {
    const held = step.uses && this.held.get(step.uses);
    if (step.uses && held?.delete(step) && held.size === 0) this.held.delete(step.uses);
  }

  /** The step has its final outcome. */
  ended(step: Step): void {
    this.forget(step);
    for (const provider of this.providersOf(step.uses)) {
      if (!provider.clients.delete(step) || provider.clients.size > 0) continue;
      provider.wantedBy = undefined;
      this.holdIfNeeded(provider.step);
      this.hasChanged = true;
    }
  }

  /** The service takes clients. */
  cameUp(service: Step): void {
    this.providerOf(service).isUp = true;
    this.backlog.withhold(service);
    this.hasChanged = true;
  }

  /** The service takes no more clients. What a setup step has put into it is gone with it. */
  wentDown(service: Step): void {
    if (!this.providerOf(service).isUp) return;
    for (const provider of this.providers.values())
      if (provider.step === service || provider.step.uses?.includes(service.index)) provider.isUp = false;
    for (const step of this.backlog.ready) this.holdIfNeeded(step);
    this.hasChanged = true;
  }

  /** Has the service stopped, to start again when a client is due and there is room. */
  evict(service: Step): void {
    this.leaving.add(service);
    this.providerOf(service).wantedBy = undefined;
    this.wentDown(service);
  }

  /** The service's attempt is over, however it ended. */
  left(service: Step): void {
    this.leaving.delete(service);
    this.hasChanged = true;
  }

  /** A setup step has succeeded, or a service was stopped when it had served. Either may be needed again. */
  succeeded(step: Step): void {
    const provider = this.providerOf(step);
    const { rounds = [step.shape] } = step;
    this.backlog.withhold(step);
    provider.isHeld = true;
    provider.rounds = (provider.rounds + 1) % rounds.length;
    provider.isUp = Boolean(step.options.setup) && provider.rounds === 0;
    step.shape = rounds[provider.rounds] ?? step.shape;
    this.hasChanged = true;
  }

  /** Queues the steps that may start now, and returns them. */
  release(): Step[] {
    if (!this.hasChanged) return [];
    this.hasChanged = false;
    const clients = this.reviewClients();
    const support = [...this.providers.values()].filter(
      ({ step, isHeld, isUp }) => isHeld && !isUp && this.mayStart(step),
    );
    for (const provider of support) provider.isHeld = false;
    const steps = [...support.map(({ step }) => step), ...clients];
    for (const step of steps.toReversed()) this.backlog.add(step);
    return steps;
  }

  /** Asks for the support steps that due clients lack. Returns the clients that lack none. */
  private reviewClients(): Step[] {
    const served: Step[][] = [];
    let hasRoom = this.leaving.size === 0;
    for (const [uses, clients] of this.held) {
      const [client] = clients;
      if (!client || this.areUp(uses)) {
        served.push([...clients]);
        this.held.delete(uses);
        continue;
      }
      const lacking = this.providersOf(uses).filter(({ wantedBy }) => !wantedBy);
      if (lacking.some(isService)) hasRoom &&= this.hasRoomFor(client);
      if (hasRoom || !lacking.some(isService)) for (const provider of lacking) provider.wantedBy = client;
    }
    return served.flat();
  }

  /** With a service for each of many clients, the services alone would fill the job. So each leaves room for a client. */
  private hasRoomFor(client: Step): boolean {
    const own = this.providersOf(client.uses).filter(isService);
    const others = [...this.providers.values()].filter(
      (one) => isService(one) && one.wantedBy && !own.includes(one),
    );
    const clients = unique([client, ...others.flatMap(({ wantedBy }) => wantedBy ?? [])]);
    const shapes = [...[...own, ...others].map(({ step }) => step), ...clients].map(({ shape }) => shape);
    return others.length === 0 || fitsIdle(this.nodeSet, shapes);
  }

  private areUp(uses?: Uses): boolean {
    return !uses || this.providersOf(uses).every(({ isUp }) => isUp);
  }

  private providersOf(uses: Uses = []): Provider[] {
    return uses.flatMap((index) => this.providers.get(index) ?? []);
  }

  private providerOf({ index }: Step): Provider {
    return this.providers.get(index) as Provider;
  }
}

function isService({ step }: Provider): boolean {
  return Boolean(step.options.service);
}
