import { addTo, sum } from '../base/lists.ts';
import type { SharedStep, StepQueue } from './shared-run.ts';

/** A run that is about to take steps. */
export interface Taking<Step> {
  /** Those that it has room for now, and does not hold. */
  wanted: readonly Step[];
  isFree(step: Step): boolean;
  /** How many it holds and has not started. */
  unstarted: number;
  members: number;
  now: number;
}

/** How many seconds ahead a run takes short steps. The more runs add to the log, the less often each should. */
export function horizonOf(members: number): number {
  return 2 + members * 0.05;
}

/** Chooses what a run takes. Besides what it has room for, that is as many steps of each kind as have just ended quickly. */
export class StepChooser<Step extends SharedStep> {
  /** When each short step ended, by kind. */
  private readonly ends = new Map<string, number[]>();

  constructor(private readonly queue: StepQueue<Step>) {}

  endedQuickly({ kind }: Step, at: number): void {
    addTo(this.ends, kind, at);
  }

  choose({ wanted, isFree, unstarted, members, now }: Taking<Step>): Step[] {
    const chosen = new Set(wanted.filter(isFree));
    const quotas = this.endedSince(now - horizonOf(members));
    // Towards the end, all the runs should finish together.
    const fairPart = members > 1 ? Math.floor(this.queue.readyCount / (2 * members)) : Infinity;
    const ahead = Math.max(0, Math.min(sum(quotas.values(), (quota) => quota) - unstarted, fairPart));
    // Another run was faster, so the next in line will be wanted in their place.
    for (const { kind } of wanted.filter((step) => !chosen.has(step)))
      quotas.set(kind, (quotas.get(kind) ?? 0) + 1);
    const most = wanted.length + ahead;
    const add = (step: Step) => {
      const quota = quotas.get(step.kind) ?? 0;
      if (quota <= 0 || !isFree(step) || chosen.has(step)) return;
      quotas.set(step.kind, quota - 1);
      chosen.add(step);
    };
    for (const step of this.queue.upcoming(most - chosen.size + unstarted)) if (chosen.size < most) add(step);
    if (members > 1) for (const step of chosen) this.queue.successorsOf(step).forEach(add);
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
