import { maxOf, minOf } from '../base/lists.ts';
import type { Attempt } from './attempt.ts';
import type { Emit, Stalled } from './events.ts';
import { type Baseline, baselineAt, hasProgressed } from './idleness.ts';
import type { JobTime } from './job-time.ts';
import type { Clock } from './ports.ts';

const DEFAULT_SECONDS = 15 * 60;
const CHECKS_PER_PERIOD = 4;
/** Steps that began within this many seconds of each other began together. */
const TOGETHER_SECONDS = 5;

interface Watched {
  period: number;
  baseline: Baseline;
  /** Idle for this long, it is reported. It grows after each warning. */
  threshold: number;
}

/** Notices steps with no output and no CPU progress. Steps that write output cost it nothing. */
export class StallWatch {
  private readonly watched = new Map<Attempt, Watched>();
  private next?: { at: number; cancel: () => void };
  private hasComplained = false;

  constructor(
    private readonly clock: Clock,
    private readonly jobTime: JobTime,
    private readonly emit: Emit,
  ) {}

  add(attempt: Attempt): void {
    const { stall, 'launcher-arg': handedOn } = attempt.step.options;
    // Waiting is what a terminal session or a monitor is for.
    const period =
      stall ?? (attempt.step.shape.hold === 'none' || handedOn?.includes('--pty') ? 0 : DEFAULT_SECONDS);
    if (period === 0) return;
    this.watched.set(attempt, { period, baseline: baselineAt(this.clock.now(), []), threshold: period });
    this.checkIn(period / CHECKS_PER_PERIOD);
  }

  remove(attempt: Attempt): void {
    this.watched.delete(attempt);
    if (this.watched.size > 0) return;
    this.next?.cancel();
    this.next = undefined;
  }

  private checkIn(seconds: number): void {
    const at = this.clock.now() + seconds;
    if (this.next && this.next.at <= at) return;
    this.next?.cancel();
    const check = async () => {
      await this.check();
      if (this.next?.at === at) this.next = undefined;
      if (this.watched.size > 0)
        this.checkIn(minOf(this.watched.values(), ({ period }) => period) / CHECKS_PER_PERIOD);
    };
    this.next = { at, cancel: this.clock.after(Math.max(0.1, seconds), () => void check()) };
  }

  private async check(): Promise<void> {
    const isSilent = ([attempt, { period }]: [Attempt, Watched]) =>
      attempt.state === 'running' &&
      this.clock.now() - attempt.handle.lastOutputAt() >= (0.9 * period) / CHECKS_PER_PERIOD;
    const judged = await Promise.all(
      [...this.watched].filter(isSilent).map(async ([attempt, watched]) => {
        const found = await this.judge(attempt, watched);
        return found ? [{ attempt, found }] : [];
      }),
    );
    const stalled = judged.flat().filter(({ attempt }) => attempt.state === 'running');
    if (stalled.length === 0) return;
    const began = ({ attempt }: { attempt: Attempt }) => attempt.begunAt ?? 0;
    const beganTogether =
      stalled.length > 1 && maxOf(stalled, began) - minOf(stalled, began) < TOGETHER_SECONDS;
    this.emit({ type: 'stalled', steps: stalled.map(({ found }) => found), beganTogether });
    for (const { attempt, found } of stalled)
      if (attempt.step.options['on-stall'] === 'kill')
        attempt.stop({ kind: 'stalled', idleSeconds: found.idleSeconds });
  }

  private async judge(attempt: Attempt, watched: Watched): Promise<Stalled | undefined> {
    const inspection = await attempt.handle.inspect();
    if (!inspection.ok) {
      const isNews = !this.hasComplained && attempt.state === 'running';
      if (isNews) this.emit({ type: 'unwatched', reason: inspection.reason });
      this.hasComplained ||= isNews;
      return undefined;
    }
    const { processes, countsWrites } = inspection;
    const now = this.clock.now();
    const idleSince = Math.max(watched.baseline.at, attempt.handle.lastOutputAt());
    // With no process found there is no evidence, and no stall.
    const isActive = processes.length === 0 || hasProgressed(watched.baseline, processes, now, countsWrites);
    if (!isActive && now - idleSince < watched.threshold) return undefined;
    if (isActive || (await this.jobTime.suspendedSince(idleSince)) > 0) {
      Object.assign(watched, {
        baseline: baselineAt(this.clock.now(), processes),
        threshold: watched.period,
      });
      return undefined;
    }
    watched.threshold = (now - idleSince) * 4;
    return {
      step: attempt.step,
      idleSeconds: now - idleSince,
      processes: processes.filter((one) => !one.isWrapper),
    };
  }
}
