import { firstIndex } from '../base/lists.ts';
import { keyOf } from './shape.ts';
import type { Step } from './step.ts';

interface Entry {
  step: Step;
  /** In the queue: the lower, the more urgent. */
  position: number;
  /** How many of the steps that it comes after have yet to succeed. */
  unmet: number;
  dependents: Entry[];
}

/** The steps that have yet to end, and which of them are ready to start. It forgets a step that has succeeded. */
export class Backlog {
  /** How many steps are ready. */
  readyCount = 0;
  /** Ready steps by shape, the most urgent last. When one finds no room, none of its shape will. */
  private readonly lanes = new Map<string, Step[]>();
  private readonly entries = new Map<number, Entry>();
  private submitted = 0;

  get hasReady(): boolean {
    return this.readyCount > 0;
  }

  /** In the order of the request. */
  get ready(): Step[] {
    return [...this.lanes.values()].flat().sort((a, b) => a.index - b.index);
  }

  /** The ready steps with the shape of `step`, the most urgent last. */
  laneOf({ shape }: Step): readonly Step[] {
    return this.lanes.get(keyOf(shape)) ?? [];
  }

  isReady(step: Step): boolean {
    const lane = this.laneOf(step);
    return lane[this.slotOf(lane, step)] === step;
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
    const entries = steps.map(
      (step): Entry => ({ step, position: this.submitted++, unmet: 0, dependents: [] }),
    );
    for (const entry of entries) this.entries.set(entry.step.index, entry);
    for (const entry of entries) {
      const needs = entry.step.after.flatMap((index) => this.entries.get(index) ?? []);
      for (const need of needs) need.dependents.push(entry);
      entry.unmet = needs.length;
    }
    return this.makeReady(entries.filter(({ unmet }) => unmet === 0));
  }

  /** Makes a step ready again. */
  add(step: Step): void {
    const lane = this.lanes.get(keyOf(step.shape)) ?? [];
    this.lanes.set(keyOf(step.shape), lane);
    lane.splice(this.slotOf(lane, step), 0, step);
    this.readyCount++;
  }

  /** Takes a step off the ready ones, if it is there. */
  take(step: Step): void {
    const lane = this.lanes.get(keyOf(step.shape)) ?? [];
    const slot = this.slotOf(lane, step);
    if (lane[slot] !== step) return;
    lane.splice(slot, 1);
    this.readyCount--;
    if (lane.length === 0) this.lanes.delete(keyOf(step.shape));
  }

  /** Visits the ready steps, the most urgent first. */
  walk(visit: (step: Step) => 'next' | 'skip-shape' | 'stop'): void {
    const cursors = [...this.lanes.values()].map((steps) => ({ steps, next: steps.length - 1 }));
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
  succeeded({ index }: Step): Step[] {
    const dependents = this.entries.get(index)?.dependents ?? [];
    this.entries.delete(index);
    for (const dependent of dependents) dependent.unmet--;
    return this.makeReady(
      dependents.filter(({ step, unmet }) => unmet === 0 && this.entries.has(step.index)),
    );
  }

  /** Forgets a step that ended without success. Returns the steps that now can never start, and forgets them too. */
  failed(step: Step): Step[] {
    this.take(step);
    const lost = [this.entries.get(step.index) ?? []].flat();
    this.entries.delete(step.index);
    for (const { dependents } of lost) {
      for (const dependent of dependents) if (this.entries.delete(dependent.step.index)) lost.push(dependent);
    }
    return lost.slice(1).map((entry) => entry.step);
  }

  /** `entries` come the most urgent first. A lane grows fastest from its other end. */
  private makeReady(entries: Entry[]): Step[] {
    const steps = entries.map(({ step }) => step);
    for (const step of steps.toReversed()) this.add(step);
    return steps;
  }

  private positionOf({ index }: Step): number {
    return this.entries.get(index)?.position ?? -1;
  }

  private slotOf(lane: readonly Step[], step: Step): number {
    const position = this.positionOf(step);
    return firstIndex(lane, (other) => this.positionOf(other) <= position);
  }
}
