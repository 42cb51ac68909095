import { maxOf, oncePerObject } from '../base/lists.ts';
import { inDependencyOrder } from '../request/dependencies.ts';
import type { StepRequest } from '../request/step-request.ts';

/** Which steps of a run can never be under way at once. */
export class StepOrder {
  /** By index: the length of the longest chain that leads to the step. */
  private depths?: Uint32Array;
  private readonly setOf = oncePerObject((after: number[]) => new Set(after));

  /** With `inTurn` the steps run one at a time, as they were written. */
  constructor(
    private readonly steps: readonly StepRequest[],
    readonly inTurn: boolean,
  ) {}

  areOrdered(a: StepRequest, b: StepRequest): boolean {
    return this.inTurn || this.leadsTo(a, b) || this.leadsTo(b, a);
  }

  /** Two of the steps that have no order between them, if there are any. */
  unorderedPair(steps: readonly StepRequest[]): [StepRequest, StepRequest] | undefined {
    const sorted = steps.toSorted((a, b) => this.depthOf(a) - this.depthOf(b));
    const at = sorted.findIndex((step, i) => i > 0 && !this.areOrdered(sorted[i - 1] as StepRequest, step));
    return at < 0 ? undefined : (sorted.slice(at - 1, at + 1) as [StepRequest, StepRequest]);
  }

  private leadsTo(first: StepRequest, later: StepRequest): boolean {
    if (later.after.length === 0) return false;
    const depth = this.depthOf(first);
    const reached = new Set([later]);
    const seen = new Set<number[]>();
    for (const step of reached) {
      if (this.depthOf(step) <= depth || seen.has(step.after)) continue;
      if (this.setOf(step.after).has(first.index)) return true;
      seen.add(step.after);
      if (this.depthOf(step) > depth + 1)
        for (const index of step.after) reached.add(this.steps[index] as StepRequest);
    }
    return false;
  }

  private depthOf({ index }: StepRequest): number {
    if (!this.depths) {
      const depths = new Uint32Array(this.steps.length);
      const depthAfter = oncePerObject((after: number[]) => maxOf(after, (need) => depths[need] ?? 0) + 1);
      for (const step of inDependencyOrder(this.steps))
        if (step.after.length > 0) depths[step.index] = depthAfter(step.after);
      this.depths = depths;
    }
    return this.depths[index] ?? 0;
  }
}
