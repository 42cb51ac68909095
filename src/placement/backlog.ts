import { firstIndex, groupBy } from '../base/lists.ts';
import { keyOf, type Shape } from './shape.ts';
import type { Step } from './step.ts';

interface Entry {
  step: Step;
  /** In the queue: the lower, the more urgent. */
  position: number;
  wait?: Waiters;
  /** The steps that come after this one. */
  blocks: Waiters[];
}

/** Steps that come after the same steps wait as one. */
export interface Waiters {
  steps: Step[];
  /** How many of the steps that they come after are still in their way. */
  unmet: number;
  /** The longest chain of steps that have ended before them. */
  depth: number;
}

/** More than any run has steps. */
const POSITIONS_PER_DEPTH = 2 ** 32;

/** The steps that have yet to end, and which of them are ready to start. It forgets a step that has ended. */
export class Backlog {
  /** How many steps are ready. */
  readyCount = 0;
  /** Ready steps by shape, the most urgent last. When one finds no room, none of its shape will. */
  private readonly queues = new Map<string, Step[]>();
  private readonly entries = new Map<number, Entry>();
  /** By index, the steps that are not ready whatever they come after. */
  private readonly parked = new Set<number>();
  /** The parked steps that have been submitted, and have not ended. */
  private readonly parkedEntries = new Set<number>();
  /** By index, the steps that have left the ready ones for an attempt. */
  private readonly taken = new Set<number>();
  private submitted = 0;
  private prefersChains = false;

  get hasReady(): boolean {
    return this.readyCount > 0;
  }

  get hasParked(): boolean {
    return this.parkedEntries.size > 0;
  }

  get hasTaken(): boolean {
    return this.taken.size > 0;
  }

  /** In the order of the request. */
  get ready(): Step[] {
    return [...this.queues.values()].flat().sort((a, b) => a.index - b.index);
  }

  /** One ready step of each shape. */
  get readyByShape(): Step[] {
    return [...this.queues.values()].flatMap((queue) => queue.slice(-1));
  }

  /** The ready steps with the shape of `step`, the most urgent last. */
  queueOf({ shape }: Step): readonly Step[] {
    return this.queues.get(keyOf(shape)) ?? [];
  }

  isReady(step: Step): boolean {
    const queue = this.queueOf(step);
    return queue[this.slotOf(queue, step)] === step;
  }

  isParked({ index }: Step): boolean {
    return this.parked.has(index);
  }

  /** The step with this index, unless it has ended. */
  find(index: number): Step | undefined {
    return this.entries.get(index)?.step;
  }

  /**
   * Queues steps, the most urgent first, behind all earlier ones. An `after` that names a step which is not
   * here counts as met. Returns those that are ready.
   */
  submit(steps: readonly Step[]): Step[] {
    const entries = steps.map((step): Entry => ({ step, position: this.submitted++, blocks: [] }));
    for (const entry of entries) this.entries.set(entry.step.index, entry);
    for (const { index } of steps) if (this.parked.has(index)) this.parkedEntries.add(index);
    const dependents = entries.filter(({ step }) => step.after.length > 0);
    for (const [after, alike] of groupBy(dependents, ({ step }) => step.after)) {
      const needs = after.flatMap((index) => this.entries.get(index) ?? []);
      const wait = { steps: alike.map(({ step }) => step), unmet: needs.length, depth: 1 };
      for (const need of needs) need.blocks.push(wait);
      for (const entry of alike) entry.wait = wait;
    }
    return this.makeReady(entries);
  }

  /** Gives back a step that was taken. It is ready again, unless it is parked. */
  add(step: Step): void {
    this.taken.delete(step.index);
    if (this.isParked(step)) return;
    const queue = this.queues.get(keyOf(step.shape)) ?? [];
    this.queues.set(keyOf(step.shape), queue);
    queue.splice(this.slotOf(queue, step), 0, step);
    this.readyCount++;
  }

  /** Takes a step off the ready ones, for an attempt. */
  take(step: Step): void {
    this.taken.add(step.index);
    this.unqueue(step);
  }

  /** Takes a step off the ready ones until it is added again, with no attempt about to start. */
  withhold(step: Step): void {
    this.taken.delete(step.index);
    this.unqueue(step);
  }

  /** Gives a step another shape, and so another queue if it is ready. */
  reshape(step: Step, shape: Shape): void {
    const isReady = this.isReady(step);
    this.unqueue(step);
    step.shape = shape;
    if (isReady) this.add(step);
  }

  /** Keeps a step from being ready. It need not have been submitted yet. */
  park(index: number): void {
    this.parked.add(index);
    const step = this.find(index);
    if (!step) return;
    this.parkedEntries.add(index);
    this.unqueue(step);
  }

  /** Returns the step if it became ready. */
  unpark(index: number): Step[] {
    this.parked.delete(index);
    const entry = this.parkedEntries.delete(index) && this.entries.get(index);
    return entry && !this.taken.has(index) ? this.makeReady([entry]) : [];
  }

  /** From now on, the further along its chain a step is, the more urgent. */
  preferChains(): void {
    this.prefersChains = true;
    for (const queue of this.queues.values()) queue.sort((a, b) => this.positionOf(b) - this.positionOf(a));
  }

  /** Visits the ready steps, the most urgent first. */
  walk(visit: (step: Step) => 'next' | 'skip-shape' | 'stop'): void {
    const cursors = [...this.queues.values()].map((steps) => ({ steps, next: steps.length - 1 }));
    const urgency = ({ steps, next }: (typeof cursors)[number]) => -this.positionOf(steps[next] as Step);
    cursors.sort((a, b) => urgency(a) - urgency(b));
    for (let cursor = cursors.pop(); cursor; cursor = cursors.pop()) {
      const then = visit(cursor.steps[cursor.next] as Step);
      if (then === 'stop') return;
      if (then === 'skip-shape' || --cursor.next < 0) continue;
      const own = urgency(cursor);
      cursors.splice(
        firstIndex(cursors, (other) => urgency(other) > own),
        0,
        cursor,
      );
    }
  }

  /** Returns the steps that became ready. */
  succeeded(step: Step): Step[] {
    return this.release(this.end(step));
  }

  /** Forgets a step. Returns the waits of those that come after it, which go on until they are released. */
  end(step: Step): Waiters[] {
    const { wait, blocks = [] } = this.entries.get(step.index) ?? {};
    this.unqueue(step);
    this.entries.delete(step.index);
    for (const indexes of [this.parked, this.parkedEntries, this.taken]) indexes.delete(step.index);
    for (const next of blocks) next.depth = Math.max(next.depth, (wait?.depth ?? 0) + 1);
    return blocks;
  }

  /** Each of these has one step fewer to wait for. Returns the steps that became ready. */
  release(waits: readonly Waiters[]): Step[] {
    const freed = waits.flatMap((wait) => (--wait.unmet === 0 ? wait.steps : []));
    const entries = freed.flatMap(({ index }) => this.entries.get(index) ?? []);
    return this.makeReady(entries.sort((a, b) => a.position - b.position));
  }

  /** `entries` come the most urgent first. A queue grows fastest from its other end. */
  private makeReady(entries: Entry[]): Step[] {
    const steps = entries
      .filter(({ step, wait }) => !wait?.unmet && !this.isParked(step))
      .map(({ step }) => step);
    for (const step of steps.toReversed()) this.add(step);
    return steps;
  }

  private unqueue(step: Step): void {
    const queue = this.queues.get(keyOf(step.shape)) ?? [];
    const slot = this.slotOf(queue, step);
    if (queue[slot] !== step) return;
    queue.splice(slot, 1);
    this.readyCount--;
    if (queue.length === 0) this.queues.delete(keyOf(step.shape));
  }

  private positionOf({ index }: Step): number {
    const { position = -1, wait } = this.entries.get(index) ?? {};
    return this.prefersChains ? position - (wait?.depth ?? 0) * POSITIONS_PER_DEPTH : position;
  }

  private slotOf(queue: readonly Step[], step: Step): number {
    const position = this.positionOf(step);
    return firstIndex(queue, (other) => this.positionOf(other) <= position);
  }
}
