import { addTo } from '../../base/lists.ts';
import { listed, printable } from '../../base/words.ts';
import type { Signal } from '../../engine/ports.ts';
import type { Send } from './protocol.ts';

/** Signals and kills the processes of one worker's tasks, and says which steps had left some running. */
export class TaskProcesses {
  private readonly targets = new Map<Signal, string[]>();
  private readonly toSweep: string[] = [];
  private readonly swept = new Set<string>();
  private sayTimer?: NodeJS.Timeout;

  constructor(
    private readonly send: Send,
    private readonly say: (text: string) => void,
  ) {}

  /** `target` is as the worker's `signal` takes it. Each costs a look at every process, so those of one moment go together. */
  signal(signal: Signal, target: string): void {
    if (this.targets.size === 0) queueMicrotask(() => this.sendSignals());
    addTo(this.targets, signal, target);
  }

  /** What the task with this claim left running is killed by the next `sweep`. */
  markForSweep(claim: string): void {
    this.toSweep.push(claim);
  }

  sweep(): void {
    if (this.toSweep.length > 0) this.send('sweep', this.toSweep.splice(0).join(' '));
  }

  /** The worker found a process of this step, outside its process group, after its end. */
  noteSwept(step: string): void {
    this.swept.add(printable(step));
    this.sayTimer ??= setTimeout(() => this.saySwept(), 100);
  }

  saySwept(): void {
    clearTimeout(this.sayTimer);
    this.sayTimer = undefined;
    if (this.swept.size > 0)
      this.say(
        `${listed([...this.swept])} left processes running, which were killed. If those had work to do, make the command wait for them.`,
      );
    this.swept.clear();
  }

  private sendSignals(): void {
    for (const [signal, targets] of this.targets)
      this.send('signal', `${signal.slice('SIG'.length)} ${targets.join(' ')}`);
    this.targets.clear();
  }
}
