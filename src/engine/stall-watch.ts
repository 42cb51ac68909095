import { maxOf, minOf } from '../base/lists.ts';
import type { Attempt } from './attempt.ts';
import type { Stalled } from './events.ts';
import type { Inspection, StepProcess } from './ports.ts';
import type { RunState } from './run-state.ts';

const DEFAULT_SECONDS = 15 * 60;
const CHECKS_PER_PERIOD = 4;
/** Steps that began within this many seconds of each other began together. */
const TOGETHER_SECONDS = 5;
/** A process that polls a lock, or wakes for a timer, stays under this part of a core. */
const IDLE_SHARE = 0.01;
const CLOCK_NOISE_SECONDS = 0.035;
/** Of steps that stall at once, only so many are described, with their stacks. */
export const MOST_DESCRIBED = 5;

type Inspected = Extract<Inspection, { ok: true }>;

/** An attempt has one for `--stall`, and one for `--stall-output`. */
interface Watch {
  period: number;
  byOutput?: true;
  /** When the step last showed progress, and its processes as they stood then. */
  activeAt: number;
  before: Map<string, StepProcess>;
  /** Idle for this long, it is reported. It grows after each warning. */
  threshold: number;
}

/** Notices steps with no output, and unless that alone counts, no CPU progress. Steps that write output cost it nothing. */
export class StallWatch {
  private readonly watched = new Map<Attempt, Watch[]>();
  private next?: { at: number; cancel: () => void };
  private hasComplained = false;

  constructor(private readonly run: RunState) {}

  add(attempt: Attempt): void {
    const { stall, 'stall-output': stallOutput, 'launcher-arg': handedOn } = attempt.step.options;
    // Waiting is what a terminal session or a monitor is for.
    const mayWait = attempt.step.shape.hold === 'none' || handedOn?.includes('--pty');
    const watches: Watch[] = [];
    const watch = (period: number | undefined, byOutput?: true) => {
      if (!period) return;
      watches.push({
        period,
        byOutput,
        activeAt: this.run.clock.now(),
        before: new Map(),
        threshold: period,
      });
      this.checkIn(period / CHECKS_PER_PERIOD);
    };
    watch(stall ?? (mayWait || stallOutput ? 0 : DEFAULT_SECONDS));
    watch(stallOutput, true);
    if (watches.length > 0) this.watched.set(attempt, watches);
  }

  remove(attempt: Attempt): void {
    this.watched.delete(attempt);
    if (this.watched.size > 0) return;
    this.next?.cancel();
    this.next = undefined;
  }

  private checkIn(seconds: number): void {
    const at = this.run.clock.now() + seconds;
    if (this.next && this.next.at <= at) return;
    this.next?.cancel();
    const check = async () => {
      await this.check();
      if (this.next?.at === at) this.next = undefined;
      if (this.watched.size > 0)
        this.checkIn(minOf([...this.watched.values()].flat(), ({ period }) => period) / CHECKS_PER_PERIOD);
    };
    this.next = { at, cancel: this.run.clock.after(Math.max(0.1, seconds), () => void check()) };
  }

  private async check(): Promise<void> {
    const judged = await Promise.all(
      [...this.watched].map(([attempt, watches]) => this.judge(attempt, watches)),
    );
    const found = judged.flatMap((one) => one ?? []);
    for (const { report, inspection } of found.slice(0, MOST_DESCRIBED))
      report.processes = (await inspection.addStacks?.(report.processes)) ?? report.processes;
    const stalled = found.filter(({ attempt }) => attempt.state === 'running');
    if (stalled.length === 0) return;
    const began = ({ attempt }: { attempt: Attempt }) => attempt.begunAt ?? 0;
    const beganTogether =
      stalled.length > 1 && maxOf(stalled, began) - minOf(stalled, began) < TOGETHER_SECONDS;
    this.run.emit({ type: 'stalled', steps: stalled.map(({ report }) => report), beganTogether });
    for (const { attempt, report } of stalled)
      if (attempt.step.options['on-stall'] === 'kill')
        attempt.stop({ kind: 'stalled', idleSeconds: report.idleSeconds, byOutput: report.byOutput });
  }

  private async judge(attempt: Attempt, watches: Watch[]) {
    if (attempt.state !== 'running') return undefined;
    const silence = this.run.clock.now() - attempt.handle.lastOutputAt();
    const due = watches.filter(({ period }) => silence >= (0.9 * period) / CHECKS_PER_PERIOD);
    if (due.length === 0) return undefined;
    const inspection = await attempt.handle.inspect();
    if (!inspection.ok) {
      const isNews = !this.hasComplained && attempt.state === 'running';
      if (isNews) this.run.emit({ type: 'unwatched', reason: inspection.reason });
      this.hasComplained ||= isNews;
      return undefined;
    }
    for (const watch of due) {
      const idleSeconds = await this.stalledFor(watch, inspection, attempt.handle.lastOutputAt());
      if (idleSeconds === undefined) continue;
      const processes = inspection.processes.filter((one) => !one.isWrapper);
      const report: Stalled = { step: attempt.step, idleSeconds, byOutput: watch.byOutput, processes };
      return { attempt, inspection, report };
    }
    return undefined;
  }

  /** How long the step has been idle, if that is long enough to report. */
  private async stalledFor(watch: Watch, seen: Inspected, lastOutputAt: number): Promise<number | undefined> {
    const now = this.run.clock.now();
    const idleSince = Math.max(watch.activeAt, lastOutputAt);
    const isActive = hasProgressed(watch, seen, now);
    if (!isActive && now - idleSince < watch.threshold) return undefined;
    if (isActive || (await this.run.jobTime.suspendedSince(idleSince)) > 0) {
      const before = new Map(seen.processes.map((one) => [keyOf(one), one]));
      Object.assign(watch, { activeAt: this.run.clock.now(), before, threshold: watch.period });
      return undefined;
    }
    watch.threshold = (now - idleSince) * 4;
    return now - idleSince;
  }
}

function hasProgressed({ activeAt, before, byOutput }: Watch, seen: Inspected, now: number): boolean {
  const { processes, countsWrites, usesGpu } = seen;
  // With no process found there is no evidence, and no stall.
  const hasGrown = (count: 'written' | 'cpuSeconds', noise = 0) =>
    processes.length === 0 ||
    processes.some((one) => one[count] - (before.get(keyOf(one))?.[count] ?? 0) > noise);
  if (countsWrites && hasGrown('written')) return true;
  const noise = Math.max(CLOCK_NOISE_SECONDS, IDLE_SHARE * (now - activeAt));
  return !byOutput && (usesGpu || hasGrown('cpuSeconds', noise));
}

function keyOf({ host, pid, startTick }: StepProcess): string {
  return `${host} ${pid} ${startTick}`;
}
