import type { TaskScript } from './task-script.ts';

/** A shell in the worker that runs one task at a time. It keeps its CPUs and its setup from task to task. */
export class Lane {
  private pinnedTo: string;
  private setup = '';

  /** `cpus` are those that it may run on, as the kernel lists them. */
  constructor(
    readonly number: number,
    public cpus: string,
    private readonly write: (line: string) => void,
  ) {
    this.pinnedTo = cpus;
    write(`open ${number}`);
  }

  pin(cpus: string): void {
    if (cpus !== this.pinnedTo) this.send('pin', cpus);
    this.pinnedTo = cpus;
  }

  run({ setup, run }: TaskScript): void {
    if (setup !== this.setup) this.send('setup', setup);
    this.setup = setup;
    this.send('run', run);
  }

  send(verb: string, rest: string): void {
    this.write(`${verb} ${this.number} ${rest}`);
  }
}

/** A worker's lanes. There are only as many as it has had tasks at once. */
export class Lanes {
  private opened = 0;
  /** Each by the first core of its last task. */
  private readonly idle = new Map<number, Lane[]>();

  constructor(
    private readonly cpus: string,
    private readonly write: (line: string) => void,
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
