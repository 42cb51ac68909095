import { addTo, groupBy, unique } from '../base/lists.ts';
import { isSupport } from '../base/support.ts';
import type { Decision } from '../campaign/decide.ts';
import type { Decisions } from '../campaign/decisions.ts';
import type { Step } from '../placement/step.ts';
import type { Places } from './entries.ts';
import { placesIn, placesOf, shareIdsOf } from './forms.ts';

export interface SharedStep {
  id: string;
  step: Step;
  decision: Decision;
}

/** A step that comes after more is a gather, and the end of no single step is likely to free it. */
const FEW_NEEDS = 8;

/** The steps that a run may have in common with others. Services and setup steps are each job's own. */
export class SharedSteps {
  /** With those that are done. */
  readonly byId = new Map<string, SharedStep>();
  readonly byIndex: (SharedStep | undefined)[] = [];
  /** The most urgent first. */
  readonly toRun: SharedStep[];
  private byPlace?: Map<string, SharedStep[]>;
  /** For each step, the groups of steps that have it in their `after`. */
  private followers?: Map<number, [after: number[], SharedStep[]][]>;

  constructor(
    steps: readonly Step[],
    queue: readonly Step[],
    private readonly decisions: Decisions,
  ) {
    const ids = shareIdsOf(decisions);
    for (const step of steps) {
      const one = { step, id: ids[step.index] as string, decision: decisions.all[step.index] as Decision };
      if (isSupport(step) || !['run', 'done'].includes(one.decision.action)) continue;
      this.byId.set(one.id, one);
      this.byIndex[step.index] = one;
    }
    this.toRun = this.at(queue.map(({ index }) => index));
  }

  at(indexes: readonly number[]): SharedStep[] {
    return indexes.flatMap((index) => this.byIndex[index] ?? []);
  }

  /** Those that come after this one and few others, and that this job could run. */
  successorsOf(need: SharedStep): SharedStep[] {
    return this.followersOf(need)
      .flatMap(([after, group]) => (after.length <= FEW_NEEDS ? group : []))
      .filter(({ step }) => !step.tooLarge);
  }

  /** Those that come after any of these, however far. */
  descendantsOf(steps: readonly SharedStep[]): SharedStep[] {
    const [reached, groups] = [[...steps], new Set<SharedStep[]>()];
    for (const step of reached)
      for (const [, group] of this.followersOf(step)) {
        if (!groups.has(group)) for (const one of group) reached.push(one);
        groups.add(group);
      }
    return reached.slice(steps.length);
  }

  placesOf(steps: readonly SharedStep[]): Places {
    return Object.fromEntries(steps.map(({ id, decision }) => [id, placesOf(decision, this.decisions)]));
  }

  /** Those that have a name or a file in common with another run's step, unless that is one of them. */
  rivalsOf(id: string, places: string): SharedStep[] {
    if (this.byId.has(id)) return [];
    if (!this.byPlace) {
      this.byPlace = new Map();
      for (const one of this.byId.values())
        for (const place of placesIn(one.id, placesOf(one.decision, this.decisions)))
          addTo(this.byPlace, place, one);
    }
    return unique(placesIn(id, places).flatMap((place) => this.byPlace?.get(place) ?? []));
  }

  private followersOf({ step: { index } }: SharedStep) {
    if (!this.followers) {
      this.followers = new Map();
      for (const group of groupBy(this.toRun, ({ step }) => step.after))
        for (const need of group[0]) addTo(this.followers, need, group);
    }
    return this.followers.get(index) ?? [];
  }
}
