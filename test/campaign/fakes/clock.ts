import { setImmediate as drainPromises } from 'node:timers/promises';

/** Time in whole milliseconds that jumps to the next timer, for thousands of timers at once. */
export class JumpingClock {
  private ms = 0;
  private readonly due = new Map<number, Set<() => void>>();

  now = () => this.ms / 1000;

  after = (seconds: number, action: () => void) => {
    const at = this.ms + Math.max(1, Math.round(seconds * 1000));
    const actions = this.due.get(at) ?? new Set();
    this.due.set(at, actions.add(action));
    return () => void actions.delete(action);
  };

  sleep = (seconds: number) => new Promise<void>((wake) => this.after(seconds, wake));

  async runUntil(isDone: () => boolean, mostSeconds: number) {
    while (!isDone() && this.now() < mostSeconds && this.due.size > 0) {
      do this.ms++;
      while (!this.due.has(this.ms));
      const actions = this.due.get(this.ms) ?? [];
      this.due.delete(this.ms);
      for (const action of actions) action();
      await drainPromises();
    }
  }
}
