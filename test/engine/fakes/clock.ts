import { setImmediate as drainPromises } from 'node:timers/promises';
import type { Clock } from '../../../src/engine/ports.ts';

interface Timer {
  at: number;
  action: () => void;
  /** It goes after all other timers of its moment. */
  isLast?: boolean;
}

const MOST_TIMERS_A_MOMENT = 20_000;

/** Time that moves only when a test moves it. */
export class FakeClock implements Clock {
  /** Called whenever all that is due at a moment has happened. */
  onRest = () => {};
  private time = 0;
  private readonly timers = new Set<Timer>();

  get pendingTimers(): number {
    return this.timers.size;
  }

  now(): number {
    return this.time;
  }

  after(seconds: number, action: () => void): () => void {
    const timer = { at: this.time + Math.max(0, seconds), action };
    this.timers.add(timer);
    return () => this.timers.delete(timer);
  }

  settle(): Promise<void> {
    return new Promise((action) => this.timers.add({ at: this.time, action, isLast: true }));
  }

  /** Runs the timers of the next `seconds` in order, or only until `isDone`. */
  async advance(seconds: number, isDone = () => false): Promise<void> {
    const end = this.time + seconds;
    for (let fired = 0; fired < MOST_TIMERS_A_MOMENT; fired++) {
      await drainPromises();
      const next = this.earliest();
      if (!next || next.at > this.time) {
        this.onRest();
        if (isDone()) return;
        fired = 0;
      }
      this.time = Math.min(end, next?.at ?? end);
      if (!next || next.at > end) return;
      this.timers.delete(next);
      next.action();
    }
    throw new Error(`time stands still at ${this.time} s`);
  }

  private earliest(): Timer | undefined {
    let first: Timer | undefined;
    for (const timer of this.timers)
      if (!first || timer.at < first.at || (timer.at === first.at && first.isLast)) first = timer;
    return first;
  }
}
