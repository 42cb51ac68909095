import { maxOf, minOf } from '../base/lists.ts';
import { after, now } from '../base/timers.ts';
import type { Probe } from '../probe/probe.ts';
import {
  type Anchor,
  anchorAt,
  hasProgressed,
  LIST_PROCESSES,
  parseProcesses,
  processesOf,
  type Seen,
} from '../probe/processes.ts';
import type { Attempt } from './attempt.ts';
import type { RunEvent, Stalled } from './events.ts';

const DEFAULT_SECONDS = 15 * 60;
const LOOKS_PER_PERIOD = 4;
/** Steps that began within this many seconds of each other began together. */
const TOGETHER_SECONDS = 5;

interface Watched {
  period: number;
  anchor: Anchor;
  /** Idle for this long, it is reported. It grows after each warning. */
  threshold: number;
}

/** Notices steps with no output and no CPU progress. Steps that write output cost it nothing. */
export class StallWatch {
  private readonly watched = new Map<Attempt, Watched>();
  private next?: { at: number; cancel: () => void };
  private hasComplained = false;

  constructor(
    private readonly probe: Probe,
    private readonly emit: (event: RunEvent) => void,
    private readonly kill: (attempt: Attempt, idleSeconds: number) => void,
  ) {}

  add(attempt: Attempt): void {
    const { stall, 'launcher-arg': handedOn } = attempt.step.options;
    // Waiting is what a terminal session or a monitor is for.
    const period =
      stall ?? (attempt.step.shape.hold === 'none' || handedOn?.includes('--pty') ? 0 : DEFAULT_SECONDS);
    if (period === 0) return;
    this.watched.set(attempt, { period, anchor: anchorAt(now(), []), threshold: period });
    this.lookIn(period / LOOKS_PER_PERIOD);
  }

  remove(attempt: Attempt): void {
    this.watched.delete(attempt);
    if (this.watched.size > 0) return;
    this.next?.cancel();
    this.next = undefined;
  }

  private lookIn(seconds: number): void {
    if (this.next && this.next.at <= now() + seconds) return;
    this.next?.cancel();
    const look = async () => {
      await this.look();
      this.next = undefined;
      if (this.watched.size > 0)
        this.lookIn(minOf(this.watched.values(), ({ period }) => period) / LOOKS_PER_PERIOD);
    };
    this.next = { at: now() + seconds, cancel: after(Math.max(0.1, seconds), () => void look()) };
  }

  private async look(): Promise<void> {
    const isSilent = ([{ output }, { period }]: [Attempt, Watched]) =>
      now() - output.lastActive >= (0.9 * period) / LOOKS_PER_PERIOD;
    const silent = [...this.watched].filter(isSilent);
    if (silent.length === 0) return;
    const replies = await this.probe.ask(
      silent.flatMap(([{ order }]) => order.placement.shares.map(({ host }) => host)),
      LIST_PROCESSES,
    );
    const stillSilent = silent.filter(([attempt]) => this.watched.has(attempt));
    if (!replies.ok) {
      if (!this.hasComplained && stillSilent.length > 0)
        this.emit({ type: 'unwatched', reason: replies.reason });
      this.hasComplained = true;
      return;
    }
    const byHost = new Map([...replies.lines].map(([host, lines]) => [host, parseProcesses(host, lines)]));
    const stalled = stillSilent.flatMap(([attempt, watched]) => {
      const found = this.judge(attempt, watched, byHost);
      return found ? [{ attempt, found }] : [];
    });
    if (stalled.length === 0) return;
    const began = ({ attempt }: { attempt: Attempt }) => attempt.begunAt ?? 0;
    const beganTogether =
      stalled.length > 1 && maxOf(stalled, began) - minOf(stalled, began) < TOGETHER_SECONDS;
    this.emit({ type: 'stalled', steps: stalled.map(({ found }) => found), beganTogether });
    for (const { attempt, found } of stalled) {
      if (attempt.step.options['on-stall'] !== 'kill') continue;
      this.remove(attempt);
      this.kill(attempt, found.idleSeconds);
    }
  }

  private judge(attempt: Attempt, watched: Watched, byHost: Map<string, Seen[]>): Stalled | undefined {
    const { order, witnesses, launch, claim, step } = attempt;
    const processes = order.placement.shares.flatMap(({ host }) => {
      const pids = witnesses.filter(({ rank }) => order.placement.hosts[rank] === host).map(({ pid }) => pid);
      return processesOf(byHost.get(host) ?? [], claim, pids);
    });
    const { output, error } = step.options;
    const seesOutput =
      order.watched?.piped &&
      (!(output ?? error) ||
        (launch.witnessed && !launch.outputs.out?.perRank && !launch.outputs.err?.perRank));
    // With no process found there is no evidence, and no stall.
    if (processes.length === 0 || hasProgressed(watched.anchor, processes, now(), !seesOutput)) {
      Object.assign(watched, { anchor: anchorAt(now(), processes), threshold: watched.period });
      return undefined;
    }
    const idleSeconds = now() - Math.max(watched.anchor.at, attempt.output.lastActive);
    if (idleSeconds < watched.threshold) return undefined;
    watched.threshold = idleSeconds * 4;
    const parents = new Set(processes.map(({ host, parent }) => `${host} ${parent}`));
    const isWrapper = ({ host, pid }: Seen) =>
      step.launcher !== 'srun' && parents.has(`${host} ${pid}`) && witnesses.some((rank) => rank.pid === pid);
    return { step, idleSeconds, processes: processes.filter((seen) => !isWrapper(seen)) };
  }
}
