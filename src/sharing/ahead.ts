import { addTo, sum } from '../base/lists.ts';
import type { Holds } from './holds.ts';
import type { MemberParts } from './parts.ts';
import type { SharedStep } from './steps.ts';

/** Chooses what a run takes. Besides what it has room for, that is as many steps of each kind as have just ended quickly. */
export class StepChooser {
  /** When each short step ended, by kind. */
  private readonly ends = new Map<string, number[]>();

  constructor(
    private readonly holds: Holds,
    private readonly parts: MemberParts,
  ) {}

  /** How many seconds ahead a run takes short steps. The more runs add to the log, the less often each should. */
  get horizon(): number {
    return 2 + this.parts.log.holdings.members.size * 0.05;
  }

  ended(one: SharedStep, seconds: number): void {
    if (seconds < this.horizon) addTo(this.ends, kindOf(one), this.parts.home.now());
  }

  /** `wanted` are those that it has room for now, and does not hold. */
  choose(wanted: readonly SharedStep[]): SharedStep[] {
    const { holds } = this;
    const { engine, log, home } = this.parts;
    const [members, unstarted] = [log.holdings.members.size, holds.unstarted.size];
    const chosen = new Set(wanted.filter((one) => holds.isFree(one)));
    const quotas = this.endedSince(home.now() - this.horizon);
    // Towards the end, all the runs should finish together.
    const fairPart = members > 1 ? Math.floor(engine.queued / (2 * members)) : Infinity;
    const ahead = Math.max(0, Math.min(sum(quotas.values(), (quota) => quota) - unstarted, fairPart));
    // Another run was faster, so the next in line will be wanted in their place.
    for (const kind of wanted.filter((one) => !chosen.has(one)).map(kindOf))
      quotas.set(kind, (quotas.get(kind) ?? 0) + 1);
    const most = wanted.length + ahead;
    const add = (one: SharedStep) => {
      const quota = quotas.get(kindOf(one)) ?? 0;
      if (quota <= 0 || !holds.isFree(one) || chosen.has(one)) return;
      quotas.set(kindOf(one), quota - 1);
      chosen.add(one);
    };
    const upcoming = engine.upcoming(most - chosen.size + unstarted).map(({ index }) => index);
    for (const one of holds.steps.at(upcoming)) if (chosen.size < most) add(one);
    if (members > 1) for (const one of chosen) holds.steps.successorsOf(one).forEach(add);
    return [...chosen];
  }

  private endedSince(time: number): Map<string, number> {
    for (const [kind, times] of this.ends) {
      const recent = times.filter((at) => at >= time);
      if (recent.length > 0) this.ends.set(kind, recent);
      else this.ends.delete(kind);
    }
    return new Map([...this.ends].map(([kind, times]) => [kind, times.length]));
  }
}

/** Steps of one kind take about as long. */
function kindOf({ step }: SharedStep): string {
  return step.written ?? step.name;
}
