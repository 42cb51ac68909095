import type { Signal } from '../../engine/ports.ts';
import { type Heartbeat, SETTLE_MS } from './heartbeat.ts';

export interface SignalledTask {
  noteOutsideSignal(signal: Signal): void;
  forwardOutsideSignal(signal: Signal): void;
}

/**
 * Handles the signals that Slurm sends a worker's step, as for `#SBATCH --signal` with no `B:`. Under proctrack/cgroup
 * only the worker's first process gets them, so they are forwarded. Elsewhere the tasks have had them already.
 */
export class StepSignals {
  /** How often each has reached the worker's other processes, less the times that this was taken into account. */
  private readonly toAll = new Map<Signal, number>();

  constructor(private readonly heartbeat: Pick<Heartbeat, 'sync'>) {}

  hear(signal: Signal, reach: 'first' | 'all', tasks: readonly SignalledTask[]): void {
    for (const task of tasks) task.noteOutsideSignal(signal);
    if (reach === 'all') this.toAll.set(signal, (this.toAll.get(signal) ?? 0) + 1);
    else setTimeout(() => this.heartbeat.sync(() => this.forward(signal, tasks)), SETTLE_MS);
  }

  private forward(signal: Signal, tasks: readonly SignalledTask[]): void {
    const times = this.toAll.get(signal) ?? 0;
    if (times > 0) this.toAll.set(signal, times - 1);
    else for (const task of tasks) task.forwardOutsideSignal(signal);
  }
}
