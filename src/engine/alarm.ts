import type { Clock } from './ports.ts';

/** Lets the engine's loop sleep until something happens. A wake that comes first is not lost. */
export class Alarm {
  private isRinging = false;
  private wakeSleeper?: () => void;
  private cancelDelayed?: () => void;

  constructor(private readonly clock: Clock) {}

  wake(): void {
    this.isRinging = true;
    this.wakeSleeper?.();
  }

  /** Further calls before then change nothing. */
  wakeIn(seconds: number): void {
    this.cancelDelayed ??= this.clock.after(seconds, () => {
      this.cancelDelayed = undefined;
      this.wake();
    });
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
    this.cancelDelayed?.();
  }
}
