import { now } from '../base/timers.ts';
import type { EngineEvent } from '../engine/events.ts';
import { keyOf } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import type { Level } from './events.ts';

/** A log has a line for each start and end of so many steps, unless they are of a sweep larger than `SMALL_SWEEP`. */
const MOST_LOGGED = 12;
const SMALL_SWEEP = 3;
/** Steps of one shape queue behind another process's all through a sweep. */
const QUEUE_REPEAT_SECONDS = 600;

interface Audience {
  lone: boolean;
  quiet?: boolean;
  verbose?: boolean;
  /** A terminal shows the run's progress as it goes. */
  isLive: boolean;
}

/** Chooses which of a run's events get a line. Failures and warnings always do, and a sweep's routine never. */
export class WorthSaying {
  /** By written step, how many steps it has made. */
  private readonly sizes = new Map<string | undefined, number>();
  private submitted = 0;
  private readonly logged = new Set<Step>();
  private readonly toldNeeds = new Set<number>();
  private readonly queueToldAt = new Map<string, number>();
  /** The lone step has been said to wait. */
  private hasWaited = false;

  constructor(private readonly audience: Audience) {}

  /** Some steps start and end with no line of their own. */
  get isSummarizing(): boolean {
    return this.submitted > this.logged.size;
  }

  noteSubmitted(steps: readonly Step[]): void {
    this.submitted += steps.length;
    for (const { written } of steps) this.sizes.set(written, (this.sizes.get(written) ?? 0) + 1);
    for (const step of steps)
      if (this.logged.size < MOST_LOGGED && (this.sizes.get(step.written) ?? 0) <= SMALL_SWEEP)
        this.logged.add(step);
  }

  isWorthALine(event: EngineEvent, level: Level): boolean {
    const { lone, quiet, verbose, isLive } = this.audience;
    this.hasWaited ||= lone && event.type === 'waiting';
    if (verbose) return true;
    switch (level) {
      case 'detail':
        return false;
      case 'routine':
        // Whoever was told of a wait is told of its end.
        return lone ? this.endsWait(event) : !isLive && !quiet && this.isLogged(event);
      case 'notice':
        return this.isNews(event);
      case 'failure':
        return !lone || !speaksForItself(event);
    }
  }

  private endsWait({ type }: EngineEvent): boolean {
    const endsWait = type === 'begun' && this.hasWaited;
    if (endsWait) this.hasWaited = false;
    return endsWait;
  }

  private isLogged(event: EngineEvent): boolean {
    if (event.type === 'begun' && event.assignment.attempt > 1) return true;
    const step = 'assignment' in event ? event.assignment.step : 'step' in event && event.step;
    return !step || this.logged.has(step);
  }

  private isNews(event: EngineEvent): boolean {
    if (event.type === 'waiting') return this.isNewWait(event);
    if (event.type !== 'ended' || event.outcome.cause.kind !== 'needs-time') return true;
    const { size } = this.toldNeeds;
    return this.toldNeeds.add(event.outcome.cause.seconds).size > size;
  }

  /** The steps of a sweep are meant to take turns. Steps that were written one by one are meant to run at once. */
  private isNewWait({ step, wait, isBehindOwn }: Extract<EngineEvent, { type: 'waiting' }>): boolean {
    if (this.sizes.size === this.submitted && !this.isSummarizing) return true;
    if (isBehindOwn) return false;
    if (wait.kind !== 'room' && wait.kind !== 'turn') return true;
    const key = keyOf(step.shape);
    if (now() - (this.queueToldAt.get(key) ?? -Infinity) < QUEUE_REPEAT_SECONDS) return false;
    this.queueToldAt.set(key, now());
    return true;
  }
}

/** A lone program's own failure needs no line, since its exit code tells of it. */
function speaksForItself(event: EngineEvent): boolean {
  if (event.type !== 'ended' || event.retry) return false;
  const { cause } = event.outcome;
  return cause.kind === 'exited' && cause.rank === undefined;
}
