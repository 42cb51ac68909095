import { NodeSet } from '../placement/node-set.ts';
import { fitsIdle } from '../placement/place.ts';
import { keyOf, NOTHING, type Shape } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import type { Alarm } from './alarm.ts';
import type { Emit } from './events.ts';
import type { NamedWaiter } from './ports.ts';

const FAILURES_TO_SET_ASIDE = 3;
/** Twice Slurm's default SlurmdTimeout: by then the node is back, or Slurm has given it up. */
export const SET_ASIDE_SECONDS = 600;
/** Each step of a batch that the network turns away lowers the limit, and only the last value is worth telling. */
const LIMIT_SETTLES_SECONDS = 2;

/** The one owner of the set of nodes that steps may use. */
export class Nodes {
  usable: NodeSet;
  onChange = () => {};
  private stepsPerNode: number;
  private cancelTellingLimit?: () => void;
  private readonly lost = new Set<string>();
  /** Steps could not be launched there. */
  private readonly setAside = new Set<string>();
  /** Programs fail there, but a step that needs them may still have them. */
  private readonly avoided = new Set<string>();
  /** Whether the usable nodes could hold a shape, by its key. */
  private readonly fitting = new Map<string, boolean>();
  private readonly failures = new Map<string, number>();

  constructor(
    private readonly all: NodeSet,
    private readonly alarm: Alarm,
    private readonly emit: Emit,
  ) {
    this.usable = all;
    this.stepsPerNode = all.stepsPerNode;
  }

  /** How many the job has that are not lost. */
  get count(): number {
    return this.all.nodes.length - this.lost.size;
  }

  /** Whether the usable nodes could hold the shape, with nothing else on them. */
  fits(shape: Shape): boolean {
    const fits = this.fitting.get(keyOf(shape)) ?? fitsIdle(this.usable, [shape]);
    this.fitting.set(keyOf(shape), fits);
    return fits;
  }

  /** Every step fitted the whole allocation, or it would have been refused. */
  couldHold(shapes: readonly Shape[]): boolean {
    if (this.isWhole) return true;
    const [first, second] = shapes;
    return first && !second ? this.fits(first) : fitsIdle(this.usable, shapes);
  }

  /** The shape as other processes must see it, who may not know which nodes are gone. */
  keepToUsable(shape: Shape): Shape {
    if (this.isWhole) return shape;
    return {
      ...shape,
      excluded: [...(shape.excluded ?? []), ...this.lost, ...this.setAside, ...this.avoided],
    };
  }

  /** Another process's step that counts on a node which is gone needs all the others, until it has tried and found out. */
  asSeenHere(waiter: NamedWaiter | undefined): NamedWaiter | undefined {
    if (!waiter || this.couldHold(waiter.shapes)) return waiter;
    const whole = { ...NOTHING, cpusPerRank: 1, allCpus: true, hold: 'exclusive' } as const;
    return { ...waiter, shapes: this.usable.nodes.map(({ name }) => ({ ...whole, only: [name] })) };
  }

  lose(hosts: readonly string[]): void {
    const fresh = hosts.filter((host) => !this.lost.has(host));
    if (fresh.length === 0) return;
    for (const host of fresh) this.lost.add(host);
    this.emit({ type: 'hosts-lost', hosts: fresh });
    this.update();
  }

  /** A node may be dead for minutes before Slurm notices. */
  failedToLaunchOn(hosts: readonly string[]): void {
    for (const host of hosts) this.failures.set(host, (this.failures.get(host) ?? 0) + 1);
    const failing = hosts.filter(
      (host) => this.usable.index.has(host) && (this.failures.get(host) ?? 0) >= FAILURES_TO_SET_ASIDE,
    );
    if (failing.length === 0) return;
    for (const host of failing) this.setAside.add(host);
    this.alarm.after(SET_ASIDE_SECONDS, () => {
      for (const host of failing) this.setAside.delete(host);
      this.update();
    });
    this.emit({ type: 'hosts-set-aside', hosts: failing, seconds: SET_ASIDE_SECONDS });
    this.update();
  }

  /** Keeps steps off a node, unless one of the `ready` ones needs it. Returns whether it does so. */
  avoid(host: string, ready: readonly Step[]): boolean {
    if (this.avoided.has(host)) return true;
    const others = this.usable.nodes.filter(({ name }) => name !== host);
    const without = new NodeSet(others, this.stepsPerNode);
    if (others.length === 0 || !ready.every(({ shape }) => fitsIdle(without, [shape]))) return false;
    this.avoided.add(host);
    this.update();
    return true;
  }

  stopAvoiding(host: string): void {
    if (this.avoided.delete(host)) this.update();
  }

  avoidNone(): void {
    if (this.avoided.size === 0) return;
    this.avoided.clear();
    this.update();
  }

  ranOn(hosts: readonly string[]): void {
    if (this.failures.size > 0) for (const host of hosts) this.failures.delete(host);
  }

  limitSteps(limit: number): void {
    if (limit >= this.stepsPerNode) return;
    this.stepsPerNode = limit;
    this.cancelTellingLimit?.();
    this.cancelTellingLimit = this.alarm.after(LIMIT_SETTLES_SECONDS, () => this.tellLimit());
    this.update();
  }

  /** Tells of a limit on a node's steps that has not been told yet. */
  tellLimit(): void {
    if (!this.cancelTellingLimit) return;
    this.cancelTellingLimit();
    this.cancelTellingLimit = undefined;
    this.emit({ type: 'steps-per-node', limit: this.stepsPerNode });
  }

  private get isWhole(): boolean {
    return this.usable.nodes.length === this.all.nodes.length;
  }

  private update(): void {
    const barred = [this.lost, this.setAside, this.avoided];
    const nodes = this.all.nodes.filter(({ name }) => !barred.some((hosts) => hosts.has(name)));
    this.fitting.clear();
    this.usable = new NodeSet(nodes, this.stepsPerNode);
    this.onChange();
  }
}
