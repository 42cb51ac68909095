import { batched } from '../base/batch.ts';
import { unique } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import type { AttemptEvent, AttemptHandle, Ending } from '../engine/ports.ts';
import type { RunSpec, Starter } from '../launchers/launcher.ts';
import { usesGpus } from '../placement/shape.ts';
import { forwardTo } from './handles.ts';
import { gpuShortageOf, ranOutOfGpuMemory } from './out-of-memory.ts';
import type { GpuProbes } from './probes.ts';
import { GpuTally } from './tally.ts';
import { sampleGpus } from './use.ts';

/** A shorter step is not worth a look. */
const FIRST_SECONDS = 1.5;
const LEAST_PAUSE_SECONDS = 2;
/** The pause between two samples is long enough to keep their cost under this part of a core. Carrying them costs about half as much again. */
const MOST_COST = 0.005;

/** Samples the GPUs while steps that use them run, and tells each step's tally what was seen. */
export class GpuWatch {
  /** In the order in which they began. */
  private readonly running = new Set<GpuTally>();
  private notBefore = 0;
  private timer?: NodeJS.Timeout;
  private isClosed = false;
  private hasMissedMps = false;

  /** Without `canSample` it only knows which steps share a GPU. */
  constructor(
    private readonly probes: GpuProbes,
    private readonly canSample: boolean,
    private readonly say: (text: string) => void,
  ) {}

  /** Starts an attempt whose end then tells what it used of its GPUs, and what it lacked. */
  measured(start: Starter['start'], spec: RunSpec, emit: (event: AttemptEvent) => void): AttemptHandle {
    if (!usesGpus(spec.step.shape) && !(this.canSample && keepsGpus(spec))) return start(spec, emit);
    const tally = new GpuTally(spec);
    const end = (ending: Ending) => emit({ ...ending, ...this.remove(tally, ending), type: 'ended' });
    const explainAndEnd = async (ending: Ending) => {
      await this.sample(tally);
      const cause = { ...ending.cause, gpuShortage: gpuShortageOf(tally, ending) };
      end({ ...ending, cause });
    };
    const handle = start(spec, (event) => {
      if (event.type === 'begun') this.add(tally);
      if ('ranks' in event && event.ranks) tally.witness(event.ranks);
      if (event.type !== 'ended') emit(event);
      else if (ranOutOfGpuMemory(spec, event)) void explainAndEnd(event);
      else end(event);
    });
    const inspect = async () => {
      const [inspection] = await Promise.all([handle.inspect(), this.sample(tally)]);
      const usesGpu = tally.wasBusy;
      tally.wasBusy = false;
      return inspection.ok ? { ...inspection, usesGpu } : inspection;
    };
    return forwardTo(() => handle, { inspect });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    await this.probes.close();
  }

  private add(tally: GpuTally): void {
    for (const other of this.running) tally.meet(other);
    this.running.add(tally);
    if (!this.timer && this.canSample) this.sampleLater();
  }

  /** Returns what the samples add to its ending. */
  private remove(tally: GpuTally, ending: Ending): Partial<Ending> | undefined {
    const { spec, usage } = tally;
    this.running.delete(tally);
    for (const other of tally.neighbours) other.neighbours.delete(tally);
    if (spec.watched.mps && tally.wasWithoutMps && !this.hasMissedMps) {
      this.hasMissedMps = true;
      this.say(
        `${spec.step.name} did not reach its MPS daemon, and ran without. A container needs ${spec.watched.mps.pipe} bound into it.`,
      );
    }
    return usage && { usage: { ...ending.usage, ...usage }, ranks: tally.correctedRanks() };
  }

  /** Takes a sample now, of the nodes of these steps. */
  private readonly sample = batched(async (wanted: GpuTally[]): Promise<void> => {
    if (!this.canSample) return;
    const tallies = [...this.running];
    const { uses, cpuSeconds } = await sampleGpus(this.probes, unique(wanted.flatMap(({ hosts }) => hosts)));
    // Where no tool answers, there is little hope that the next will.
    const pause = uses.size > 0 ? Math.max(LEAST_PAUSE_SECONDS, cpuSeconds / MOST_COST) : 600;
    this.notBefore = now() + pause;
    for (const tally of tallies) if (this.running.has(tally)) tally.add(uses);
  });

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

/** On a workstation, and beside other steps under `--overlap`, a step may keep GPUs that it never asked for. */
function keepsGpus({ step: { shape, defaulted }, allocation }: RunSpec): boolean {
  const seesAll =
    allocation.kind === 'local' || (shape.hold === 'none' && allocation.nodes.some(({ gpus }) => gpus[0]));
  return defaulted.gpus && seesAll;
}
