import { oncePerObject } from '../base/lists.ts';
import { isSupport } from '../base/support.ts';
import type { Waiters } from '../placement/backlog.ts';
import type { Step } from '../placement/step.ts';
import type { Outcome } from './causes.ts';
import type { RunState } from './run-state.ts';

/**
 * How a step ended without success. After one that `failed`, an `after` step is skipped and an `after-any` step runs.
 * One that was `given-up` before it ran also skips the first, but leaves the second for `--resume`. One that is
 * `unfinished` leaves both.
 */
type NoSuccess = 'failed' | 'given-up' | 'unfinished';

interface Unsuccessful {
  step: Pick<Step, 'index' | 'name'>;
  how: NoSuccess;
}

/** Works out what a step's end means for the steps that come after it. Each method returns those that became ready. */
export class Dependents {
  hasSkipped = false;
  /** For dependents that are submitted later. */
  private readonly unsuccessful = new Map<number, Unsuccessful>();
  private readonly afterAny = oncePerObject((indexes: readonly number[]) => new Set(indexes));

  constructor(private readonly run: RunState) {}

  submitted(steps: readonly Step[]): Step[] {
    const ready = this.run.backlog.submit(steps);
    if (this.unsuccessful.size === 0) return ready;
    const freed = steps.flatMap((step) => {
      const blocker = step.after
        .flatMap((index) => this.unsuccessful.get(index) ?? [])
        .find((earlier) => this.effectOn(step, earlier));
      const how = blocker && this.effectOn(step, blocker);
      return how && this.run.backlog.find(step.index) ? this.spread(step, how, blocker.step, [step]) : [];
    });
    return [...ready, ...freed].filter(({ index }) => this.run.backlog.find(index));
  }

  ended(step: Step, outcome: Outcome): Step[] {
    if (outcome.state !== 'succeeded') return this.spread(step, noSuccessOf(outcome), step, []);
    this.run.support.ended(step);
    return this.run.backlog.succeeded(step);
  }

  /** Ends `first` and all that now cannot run. `because` is the step to name for those that are skipped. */
  private spread(first: Step, how: NoSuccess, because: Pick<Step, 'name'>, skipped: Step[]): Step[] {
    const ending = new Map<Step, NoSuccess>([[first, how]]);
    const freed: Step[] = [];
    for (const [step, how] of ending) {
      const ended = { step: { index: step.index, name: step.name }, how };
      this.unsuccessful.set(step.index, ended);
      this.run.support.ended(step);
      for (const client of this.run.support.clientsOf(step))
        if (!ending.has(client)) ending.set(client, how === 'unfinished' ? how : 'failed');
      const released = this.run.backlog.end(step).filter((wait) => !this.endsWith(wait, ended, ending));
      for (const ready of this.run.backlog.release(released)) freed.push(ready);
    }
    const steps = [...skipped, ...[...ending.keys()].slice(1)].filter(
      (step) => ending.get(step) === 'failed' && !isSupport(step),
    );
    this.hasSkipped ||= steps.length > 0;
    if (steps.length > 0) this.run.emit({ type: 'skipped', steps, because: { name: because.name } });
    return freed;
  }

  /** Returns whether the steps of `wait` cannot run after `ended`, and if so adds them to `ending`. */
  private endsWith({ steps }: Waiters, ended: Unsuccessful, ending: Map<Step, NoSuccess>): boolean {
    const effect = steps[0] && this.effectOn(steps[0], ended);
    if (!effect) return false;
    for (const dependent of steps.splice(0))
      if (!ending.has(dependent) && this.run.backlog.find(dependent.index)) ending.set(dependent, effect);
    return true;
  }

  /** How the dependent ends, unless it may still run. A step that is skipped counts as failed for those after it. */
  private effectOn(dependent: Step, { step, how }: Unsuccessful): NoSuccess | undefined {
    if (how === 'unfinished') return how;
    if (!dependent.afterAny || !this.afterAny(dependent.afterAny).has(step.index)) return 'failed';
    return how === 'failed' ? undefined : 'unfinished';
  }
}

function noSuccessOf({ state, cause }: Outcome): NoSuccess {
  if (state === 'stopped') return cause.kind === 'cancelled' ? 'failed' : 'unfinished';
  if (state === 'not-started') return cause.kind === 'needs-time' ? 'unfinished' : 'given-up';
  return 'failed';
}
