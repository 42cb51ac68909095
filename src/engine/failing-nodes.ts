import { sum } from '../base/lists.ts';
import type { Step } from '../placement/step.ts';
import type { Attempt } from './attempt.ts';
import { SET_ASIDE_SECONDS } from './nodes.ts';
import type { RunState } from './run-state.ts';

/** So many steps that failed on a node and then succeeded elsewhere show that the node is at fault. */
const STEPS_FOR_PROOF = 2;
/** So many quick failures in a row make a node suspect, before any of those steps has run elsewhere. */
const FAILURES_FOR_SUSPICION = 3;
const QUICK_SECONDS = 30;
/** A suspect node gets no steps for this long, which shows whether the other nodes fail too. */
const PAUSE_SECONDS = 3;
const FIRST_SET_ASIDE_SECONDS = 60;
/** After a sign that steps fail by their own fault, no node is suspected for this long. */
const TRUST_SECONDS = 60;

/** The failures on one node since its last success. */
interface Streak {
  since: number;
  steps: Set<Step>;
  quickFailures: number;
  succeededElsewhere: number;
  /** One of the steps had no retry left. */
  hasFinalFailure: boolean;
  timesSetAside: number;
  /** Present while the node gets no steps. */
  rest?: { isPause: boolean; cancel: () => void };
}

/** Finds a node on which programs fail, as for a missing mount. Such a node is always free, and would take the whole queue. */
export class FailingNodes {
  private readonly streaks = new Map<string, Streak>();
  private hasSuccess = false;
  private ownFailureAt = -Infinity;

  constructor(private readonly run: RunState) {}

  /** The node has been set aside, and no step has succeeded there since. */
  isAtFault(host: string): boolean {
    return (this.streaks.get(host)?.timesSetAside ?? 0) > 0;
  }

  hasFailedRepeatedly(host: string): boolean {
    const streak = this.streaks.get(host);
    return streak !== undefined && Math.max(streak.steps.size, streak.quickFailures) > 1;
  }

  /** `failedOn` has the nodes of all the step's failures, this one last. */
  failed(step: Step, failedOn: readonly string[], seconds: number, isFinal: boolean): void {
    const host = failedOn.at(-1) as string;
    const streak = this.streakOn(host);
    streak.steps.add(step);
    streak.quickFailures += Number(seconds < QUICK_SECONDS);
    streak.hasFinalFailure ||= isFinal;
    if (failedOn.some((other) => other !== host) || this.mostNodesFail) this.blameSteps();
    if (isProven(streak)) this.setAsideIfIdle(host, streak);
    else if (this.isSuspect(streak)) this.rest(host, streak, PAUSE_SECONDS, true);
  }

  succeeded(step: Step, hosts: readonly string[], failedOn: readonly string[]): void {
    this.hasSuccess = true;
    if (this.streaks.size === 0) return;
    for (const host of hosts) {
      const streak = this.streaks.get(host);
      if (!streak) continue;
      this.streaks.delete(host);
      this.ownFailureAt = this.run.clock.now();
      this.bringBack(host, streak);
    }
    for (const host of new Set(failedOn)) {
      const streak = this.streaks.get(host);
      if (!streak?.steps.has(step)) continue;
      streak.succeededElsewhere++;
      if (isProven(streak)) this.setAsideIfIdle(host, streak);
    }
  }

  private streakOn(host: string): Streak {
    const streak = this.streaks.get(host) ?? {
      since: this.run.clock.now(),
      steps: new Set(),
      quickFailures: 0,
      succeededElsewhere: 0,
      hasFinalFailure: false,
      timesSetAside: 0,
    };
    this.streaks.set(host, streak);
    return streak;
  }

  private get mostNodesFail(): boolean {
    const failing = sum(this.streaks.values(), (streak) => Number(isLong(streak)));
    return failing > this.run.nodes.count / 2;
  }

  private isSuspect(streak: Streak): boolean {
    return !streak.rest && isLong(streak) && this.run.clock.now() - this.ownFailureAt >= TRUST_SECONDS;
  }

  /** Steps fail on several nodes, so a mere suspicion no longer holds. */
  private blameSteps(): void {
    this.ownFailureAt = this.run.clock.now();
    for (const [host, streak] of this.streaks) {
      if (isProven(streak)) continue;
      streak.timesSetAside = 0;
      this.bringBack(host, streak);
    }
  }

  /** A step that started there after the first failure, and still runs, may yet clear the node. */
  private setAsideIfIdle(host: string, streak: Streak): void {
    const mayClear = this.runningOn(host).some(({ launchedAt }) => launchedAt >= streak.since);
    if (!mayClear && streak.rest?.isPause !== false) this.setAside(host, streak, SET_ASIDE_SECONDS);
  }

  private endPause(host: string, streak: Streak): void {
    const worksThere = this.runningOn(host).length > 0;
    const worksElsewhere = this.hasSuccess || this.run.running.length > 0;
    // Where only its own failures wait, their retries will tell.
    const isUrgent = streak.hasFinalFailure || this.run.backlog.readyCount > streak.steps.size;
    const seconds = Math.min(SET_ASIDE_SECONDS, FIRST_SET_ASIDE_SECONDS * 2 ** streak.timesSetAside);
    if (worksThere) this.ownFailureAt = this.run.clock.now();
    if (worksThere || !worksElsewhere || !isUrgent || !this.setAside(host, streak, seconds))
      this.bringBack(host, streak);
  }

  private runningOn(host: string): Attempt[] {
    return this.run.running.filter(({ hosts }) => hosts.includes(host));
  }

  private setAside(host: string, streak: Streak, seconds: number): boolean {
    if (!this.rest(host, streak, seconds, false)) return false;
    const { succeededElsewhere, hasFinalFailure } = streak;
    const failed = streak.steps.size;
    streak.timesSetAside++;
    this.run.emit({ type: 'host-failing', host, failed, succeededElsewhere, seconds, hasFinalFailure });
    return true;
  }

  /** Returns false where a queued step cannot do without the node. */
  private rest(host: string, streak: Streak, seconds: number, isPause: boolean): boolean {
    if (!this.run.nodes.avoid(host, this.run.backlog.readyByShape)) return false;
    streak.rest?.cancel();
    const end = () => (isPause ? this.endPause(host, streak) : this.bringBack(host, streak));
    streak.rest = { isPause, cancel: this.run.alarm.after(seconds, end) };
    return true;
  }

  private bringBack(host: string, streak: Streak): void {
    streak.rest?.cancel();
    streak.rest = undefined;
    this.run.nodes.stopAvoiding(host);
  }
}

function isProven({ succeededElsewhere }: Streak): boolean {
  return succeededElsewhere >= STEPS_FOR_PROOF;
}

function isLong({ steps, quickFailures }: Streak): boolean {
  return Math.min(steps.size, quickFailures) >= FAILURES_FOR_SUSPICION;
}
