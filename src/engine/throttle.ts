import type { Emit } from './events.ts';
import type { Clock } from './ports.ts';

/** Later steps may need less, so the limit is tried again after this long. */
const THROTTLE_SECONDS = 30;

/** Runs fewer steps at once after costep has met one of its ulimits. */
export class Throttle {
  private most = Infinity;
  private until = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly emit: Emit,
  ) {}

  get mostRunning(): number {
    return this.clock.now() < this.until ? this.most : Infinity;
  }

  /** Returns whether waiting can help, which it cannot when nothing runs. */
  reached(resource: 'files' | 'processes', running: number): boolean {
    if (running === 0) return false;
    if (this.most === Infinity) this.emit({ type: 'throttled', resource, running });
    [this.most, this.until] = [running, this.clock.now() + THROTTLE_SECONDS];
    return true;
  }
}
