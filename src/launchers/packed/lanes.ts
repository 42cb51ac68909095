import type { Send, Verb } from './protocol.ts';

/** The unit of the times in /proc, on every machine that Slurm runs on. */
const TICKS_A_SECOND = 100;

/** A shell in the worker that runs one task at a time. It keeps its CPUs from task to task. */
export class Lane {
  private pinnedTo: string;
  private cpuTicks = 0;

  /** `cpus` are those that it may run on, as the kernel lists them. */
  constructor(
    readonly number: number,
    public cpus: string,
    private readonly write: Send,
  ) {
    this.pinnedTo = cpus;
    this.send('open');
  }

  pin(cpus: string): void {
    if (cpus !== this.pinnedTo) this.send('pin', cpus);
    this.pinnedTo = cpus;
  }

  /** The CPU time of the task that has just ended, from that of all the lane's tasks so far. */
  takeCpuSeconds(allTicks: number): number {
    const ticks = allTicks - this.cpuTicks;
    this.cpuTicks = allTicks;
    return ticks / TICKS_A_SECOND;
  }

  send(verb: Verb, text?: string): void {
    this.write(verb, text, this.number);
  }
}

/** A worker's lanes. There are only as many as it has had tasks at once. */
export class Lanes {
  private opened = 0;
  /** Each by the first core of its last task. */
  private readonly idle = new Map<number, Lane[]>();

  constructor(
    private readonly cpus: string,
    private readonly write: Send,
  ) {}

  /** Pinning costs a process, so the lane that last had this core is preferred. */
  take(core: number): Lane {
    const [key = core] = this.idle.has(core) ? [core] : this.idle.keys();
    const lanes = this.idle.get(key) ?? [];
    if (lanes.length === 1) this.idle.delete(key);
    return lanes.pop() ?? new Lane(this.opened++, this.cpus, this.write);
  }

  give(lane: Lane, core: number): void {
    this.idle.set(core, [...(this.idle.get(core) ?? []), lane]);
  }
}
