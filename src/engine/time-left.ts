import type { Step } from '../placement/step.ts';
import type { Emit } from './events.ts';
import type { Clock } from './ports.ts';

const MAX_WARNINGS = 5;

/** Measures steps' `--needs-time` and `--estimate` against the job's time limit. */
export class TimeLeft {
  /** The values of `--needs-time` for which the job had time when it was last asked. */
  private readonly needs = new Set<number>();
  /** By the name of the written step. */
  private readonly warned = new Set<string>();

  constructor(
    private readonly clock: Clock,
    private readonly emit: Emit,
    private readonly jobEndsAt = Infinity,
  ) {}

  get seconds(): number {
    return this.jobEndsAt - this.clock.now();
  }

  isEnoughFor({ options: { 'needs-time': need } }: Step): boolean {
    if (!need) return true;
    if (need > this.seconds) return false;
    this.needs.add(need);
    return true;
  }

  /** Whether time has run out, since the last call, for some step that had enough. */
  hasPassedANeed(): boolean {
    const passed = [...this.needs].filter((need) => need > this.seconds);
    for (const need of passed) this.needs.delete(need);
    return passed.length > 0;
  }

  warnIfShort(step: Step): void {
    const { estimate = 0, 'needs-time': need } = step.options;
    const written = step.written ?? step.name;
    const secondsLeft = Math.max(0, this.seconds);
    if (need || estimate <= secondsLeft || this.warned.has(written) || this.warned.size >= MAX_WARNINGS)
      return;
    this.warned.add(written);
    this.emit({ type: 'short-of-time', step, secondsLeft });
  }
}
