import type { Clock } from './ports.ts';

/** Lets the engine's loop sleep until something happens. A wake that comes first is not lost. */
export class Alarm {
  private isRinging = false;
  private wakeSleeper?: () => void;
  private isWakeDelayed = false;
  private readonly timers = new Set<() => void>();

  constructor(private readonly clock: Clock) {}

  wake(): void {
    this.isRinging = true;
    this.wakeSleeper?.();
  }

  /** Further calls before then change nothing. */
  wakeIn(seconds: number): void {
    if (this.isWakeDelayed) return;
    this.isWakeDelayed = true;
    this.after(seconds, () => {
      this.isWakeDelayed = false;
      this.wake();
    });
  }

  /** As `Clock.after`, for a timer that may outlive the attempts. `close` cancels it. */
  after(seconds: number, action: () => void): () => void {
    const cancel = this.clock.after(seconds, () => {
      this.timers.delete(cancel);
      action();
    });
    this.timers.add(cancel);
    return () => this.timers.delete(cancel) && cancel();
  }

  async sleep(maxSeconds: number): Promise<void> {
    if (!this.isRinging) {
      const cancel = maxSeconds < Infinity ? this.clock.after(maxSeconds, () => this.wake()) : undefined;
      await new Promise<void>((done) => {
        this.wakeSleeper = done;
      });
      cancel?.();
    }
    // Steps that end together are dealt with together.
    await this.clock.settle();
    [this.isRinging, this.wakeSleeper] = [false, undefined];
  }

  close(): void {
    for (const cancel of this.timers) cancel();
  }
}
