import type { Send, Verb } from './protocol.ts';

/** The unit of the times in /proc, on every machine that Slurm runs on. */
const TICKS_A_SECOND = 100;

/** A shell in the worker that runs one task at a time. It keeps its CPUs and its setup from task to task. */
export class Lane {
  pinnedTo: string;
  private setup = '';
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

  /** srun cuts its input into pieces of 1 KiB, and before 24.11 the second comes 40 ms late. A PATH alone may be longer. */
  run(setup: string, text: string): void {
    if (setup !== this.setup) this.send('setup', setup);
    this.setup = setup;
    this.send('run', text);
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
