import { batched } from '../base/batch.ts';
import { unique } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import type { GpuProbes } from './probes.ts';
import type { GpuTally } from './tally.ts';
import { sampleGpus } from './use.ts';

/** A shorter step is not worth a look. */
const FIRST_SECONDS = 1.5;
const LEAST_PAUSE_SECONDS = 2;
/** The pause between two samples is long enough to keep their cost under this part of a core. Carrying them costs about half as much again. */
const MOST_COST = 0.005;

/** Samples the GPUs while steps that use them run, and tells each step's tally what was seen. */
export class GpuWatch {
  /** In the order in which they began. */
  readonly running = new Set<GpuTally>();
  private notBefore = 0;
  private timer?: NodeJS.Timeout;
  private isClosed = false;

  /** Without `canSample` it only knows which steps share a GPU. */
  constructor(
    private readonly probes: GpuProbes,
    private readonly canSample: boolean,
  ) {}

  add(tally: GpuTally): void {
    for (const other of this.running) tally.meet(other);
    this.running.add(tally);
    if (!this.timer && this.canSample) this.sampleLater();
  }

  remove(tally: GpuTally): void {
    this.running.delete(tally);
  }

  /** Takes a sample now, of the nodes of these steps. */
  readonly sample = batched(async (wanted: GpuTally[]): Promise<void> => {
    if (!this.canSample) return;
    const tallies = [...this.running];
    const { uses, cpuSeconds } = await sampleGpus(this.probes, unique(wanted.flatMap(({ hosts }) => hosts)));
    // Where no tool answers, there is little hope that the next will.
    const pause = uses.size > 0 ? Math.max(LEAST_PAUSE_SECONDS, cpuSeconds / MOST_COST) : 600;
    this.notBefore = now() + pause;
    for (const tally of tallies) if (this.running.has(tally)) tally.add(uses);
  });

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    await this.probes.close();
  }

  private get secondsToWait(): number {
    const [oldest] = this.running;
    return Math.max(this.notBefore, (oldest?.since ?? Infinity) + FIRST_SECONDS) - now();
  }

  private sampleLater(): void {
    this.timer = undefined;
    if (this.running.size === 0 || this.isClosed) return;
    const sampleIfDue = async () => {
      if (this.secondsToWait <= 0) await Promise.all([...this.running].map(this.sample));
      this.sampleLater();
    };
    this.timer = setTimeout(() => void sampleIfDue(), Math.max(0, this.secondsToWait) * 1000);
  }
}
