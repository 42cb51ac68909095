import { dependentsOf } from '../request/dependencies.ts';
import { keyOf } from './shape.ts';
import type { Step } from './step.ts';

/** The steps that have yet to start, and which of them are ready. */
export class Backlog {
  /** Ready steps by shape, the most urgent last. When one finds no room, none of its shape will. */
  private readonly lanes = new Map<string, Step[]>();
  private readonly unmet: number[];
  private readonly dependents: number[][];
  private readonly dropped = new Set<number>();

  /** `position` gives each step's place in the queue, by index. The steps in `done` need not run. */
  constructor(
    private readonly steps: readonly Step[],
    readonly position: readonly number[],
    done: ReadonlySet<number> = new Set(),
  ) {
    this.dependents = dependentsOf(steps);
    this.unmet = steps.map(({ after }) => after.filter((need) => !done.has(need)).length);
    const ready = steps.filter(({ index }) => this.unmet[index] === 0 && !done.has(index));
    for (const step of ready.sort((a, b) => this.compare(b, a))) this.add(step);
  }

  get hasReady(): boolean {
    return this.lanes.size > 0;
  }

  /** For each shape its ready steps, the most urgent last. */
  get ready(): (readonly Step[])[] {
    return [...this.lanes.values()];
  }

  compare(a: Step, b: Step): number {
    return (this.position[a.index] ?? 0) - (this.position[b.index] ?? 0);
  }

  /** Makes a step ready, or ready again. */
  add(step: Step): void {
    const lane = this.lanes.get(keyOf(step.shape)) ?? [];
    this.lanes.set(keyOf(step.shape), lane);
    lane.splice(this.slotOf(lane, step), 0, step);
  }

  take(step: Step): void {
    const lane = this.lanes.get(keyOf(step.shape)) ?? [];
    const slot = this.slotOf(lane, step);
    if (lane[slot] === step) lane.splice(slot, 1);
    if (lane.length === 0) this.lanes.delete(keyOf(step.shape));
  }

  /** Returns the steps that became ready. */
  succeeded(step: Step): Step[] {
    const freed = this.dependentSteps(step).filter(({ index }) => {
      this.unmet[index] = (this.unmet[index] ?? 0) - 1;
      return this.unmet[index] === 0;
    });
    for (const dependent of freed.sort((a, b) => this.compare(b, a))) this.add(dependent);
    return freed;
  }

  /** Returns the steps that now can never start. */
  failed(step: Step): Step[] {
    const lost = [step];
    for (const cause of lost) {
      for (const dependent of this.dependentSteps(cause)) {
        if (!this.dropped.has(dependent.index)) lost.push(dependent);
        this.dropped.add(dependent.index);
      }
    }
    return lost.slice(1);
  }

  private dependentSteps({ index }: Step): Step[] {
    return (this.dependents[index] ?? []).flatMap((dependent) => this.steps[dependent] ?? []);
  }

  private slotOf(lane: readonly Step[], step: Step): number {
    let [low, high] = [0, lane.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.compare(lane[middle] as Step, step) > 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
