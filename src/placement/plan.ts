import { addTo, minOf, oncePerObject, unique } from '../base/lists.ts';
import { Backlog } from './backlog.ts';
import type { NodeSet } from './node-set.ts';
import { Occupancy } from './occupancy.ts';
import { place } from './place.ts';
import { type GpuBudget, Pool } from './pool.ts';
import { inQueueOrder } from './priority.ts';
import { chooseStarts, type Head, type HeldStart, placeTogether, type Start } from './schedule.ts';
import { keyOf } from './shape.ts';
import { type Shortage, shortageOf } from './shortage.ts';
import type { Step } from './step.ts';
import { Support } from './support.ts';

/** A longer list stays shared between its steps, without those whose room each of them takes. */
const MANY_NEEDS = 100;

export interface Planned extends Start {
  /** Steps that start at the same moment share a turn. The first is 0. */
  turn: number;
  waitsFor: Step[];
}

export interface Plan {
  /** In the order of the request. */
  steps: Planned[];
  /** The first step that finds no room, with the steps that run then. */
  firstWait?: { step: Step; beside: Step[]; shortage: Shortage };
  /** The length of the run, when every step has an estimate. */
  seconds?: number;
}

export interface Rules {
  positions: readonly number[];
  together?: boolean;
  maxParallel?: number;
  budget?: GpuBudget;
  done?: ReadonlySet<number>;
}

/** The first step that would not fit even if nothing else ran, and that has to. */
export function firstMisfit(steps: readonly Step[], pool: Pool): Step | undefined {
  const fitting = new Set<string>();
  return steps.find(({ shape, tooLarge }) => {
    if (tooLarge) return false;
    if (!fitting.has(keyOf(shape)) && !place(pool, shape)) return true;
    fitting.add(keyOf(shape));
    return false;
  });
}

/**
 * Plays the run through on an idle allocation, with the scheduler that the run itself uses. Steps with
 * no estimate are taken to last equally long. Every step must fit on its own, or be marked `tooLarge`.
 */
export function makePlan(steps: readonly Step[], nodeSet: NodeSet, rules: Rules): Plan {
  const toRun = steps.filter(({ index, tooLarge }) => !tooLarge && !rules.done?.has(index));
  const together = rules.together && placeTogether(toRun, new Pool(nodeSet, [], rules.budget));
  if (together) return { steps: together.map((start) => ({ ...start, turn: 0, waitsFor: [] })) };
  const plan = new DryRun(steps, nodeSet, rules).play(inQueueOrder(toRun, rules.positions));
  const isTimed = steps.every(({ options }) => options.estimate !== undefined || options.service);
  return { ...plan, steps: inRequestOrder(plan.steps), seconds: isTimed ? plan.seconds : undefined };
}

class DryRun {
  private readonly plan: Plan = { steps: [] };
  private readonly backlog = new Backlog();
  private readonly occupancy: Occupancy;
  private readonly support: Support;
  private readonly services = new Set<HeldStart>();
  private readonly running = new Set<Step>();
  private readonly endings = new Map<number, HeldStart[]>();
  private justEnded: Start[] = [];
  private head?: Head;
  private now = 0;
  private turn = 0;

  constructor(
    private readonly steps: readonly Step[],
    nodeSet: NodeSet,
    private readonly rules: Rules,
  ) {
    this.occupancy = new Occupancy(nodeSet, [], rules.budget);
    this.support = new Support(this.backlog, nodeSet);
  }

  play(queue: Step[]): Plan {
    for (const step of this.backlog.submit(this.support.add(queue))) this.support.holdIfNeeded(step);
    this.startWhatFits();
    // Where only services run, they are in the way, and make room once for each step.
    let evictions = queue.length;
    while (this.running.size > 0 && (this.endings.size > 0 || evictions-- > 0)) {
      if (this.endings.size > 0) this.endNext();
      else for (const { step } of this.services) this.support.evict(step);
      this.stopIdleServices();
      this.startWhatFits();
    }
    return { ...this.plan, seconds: this.now };
  }

  private startWhatFits(): void {
    const { occupancy, now, running, plan } = this;
    this.support.release();
    const slots = (this.rules.maxParallel ?? Infinity) - running.size + this.services.size;
    const { starts, head } = chooseStarts(this.backlog, { occupancy, now, slots, head: this.head });
    this.head = head;
    const leftHost = new Map<string, Step[]>();
    for (const { step, placement } of this.justEnded)
      for (const { host } of placement.shares) addTo(leftHost, host, step);
    for (const start of starts) {
      const { step, placement } = start;
      this.backlog.take(step);
      running.add(step);
      if (step.options.service) this.services.add(start);
      else addTo(this.endings, now + (step.options.estimate || 1), start);
      plan.steps.push({ step, placement, turn: this.turn, waitsFor: this.waitsFor(start, leftHost) });
    }
    if (starts.length > 0) this.turn++;
    if (head)
      plan.firstWait ??= {
        step: head.step,
        beside: [...running],
        shortage: shortageOf(occupancy.pool, head.step.shape),
      };
    const services = starts.filter(({ step }) => step.options.service);
    for (const { step } of services) this.support.cameUp(step);
    if (services.length > 0) this.startWhatFits();
  }

  private stopIdleServices(): void {
    for (const start of [...this.services].filter(({ step }) => !this.support.isWanted(step))) {
      this.services.delete(start);
      this.running.delete(start.step);
      this.occupancy.remove(start.holder);
      this.support.left(start.step);
      this.support.succeeded(start.step);
    }
  }

  private readonly needsOf = oncePerObject((after: readonly number[]) =>
    after.flatMap((index) => (this.rules.done?.has(index) ? [] : (this.steps[index] ?? []))),
  );

  private waitsFor({ step, placement }: Start, leftHost: Map<string, Step[]>): Step[] {
    const needs = this.needsOf(step.after);
    if (needs.length > MANY_NEEDS) return needs;
    const used = step.uses?.flatMap((index) => this.steps[index] ?? []) ?? [];
    const madeRoom = placement.shares.flatMap(({ host }) => leftHost.get(host) ?? []);
    const before = unique([...used, ...needs, ...madeRoom]);
    return before.length > 0 ? before : this.justEnded.slice(0, 1).map((start) => start.step);
  }

  private endNext(): void {
    this.now = minOf(this.endings.keys(), (time) => time);
    const ended = this.endings.get(this.now) ?? [];
    this.endings.delete(this.now);
    for (const { step, holder } of ended) {
      this.running.delete(step);
      this.occupancy.remove(holder);
      const freed = step.options.setup ? [] : this.backlog.succeeded(step);
      if (step.options.setup) this.support.succeeded(step);
      this.support.ended(step);
      for (const next of freed) this.support.holdIfNeeded(next);
    }
    this.justEnded = ended;
  }
}

function inRequestOrder(planned: Planned[]): Planned[] {
  const firstStarts = new Map(planned.toReversed().map((one) => [one.step, one]));
  return [...firstStarts.values()].sort((a, b) => a.step.index - b.step.index);
}
