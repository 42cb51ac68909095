import type { ScarceResource } from './causes.ts';
import type { Emit } from './events.ts';
import type { Clock } from './ports.ts';

/** Later steps may need less, so the limit is tried again after this long. */
const THROTTLE_SECONDS = 30;

/** Runs fewer steps at once after costep has met one of its ulimits, or srun has run out of ports. */
export class Throttle {
  private limit = Infinity;
  private until = -Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly emit: Emit,
  ) {}

  get maxRunning(): number {
    return this.clock.now() < this.until ? this.limit : Infinity;
  }

  keepTo(running: number, resource: ScarceResource): void {
    if (this.limit === Infinity) this.emit({ type: 'throttled', resource, running });
    [this.limit, this.until] = [running, this.clock.now() + THROTTLE_SECONDS];
  }
}
