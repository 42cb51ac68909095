import type { EngineEvent } from '../engine/events.ts';
import { keyOf } from '../placement/shape.ts';

/** Past this many steps, a line for each start and end would bury the failures. */
export const LONG_RUN_STEPS = 300;

const FIRST_PROGRESS_SECONDS = 10;
const LONGEST_PROGRESS_SECONDS = 300;
/** Steps of one shape queue behind each other all through a long run. */
const QUEUE_REPEAT_SECONDS = 600;

/** Chooses what the log of a long run says, beside failures and warnings. */
export class LongRunLog {
  private readonly queueToldAt = new Map<string, number>();
  private pause = FIRST_PROGRESS_SECONDS / 2;

  /** The time until the next line of progress, which grows. */
  nextPause(): number {
    this.pause = Math.min(LONGEST_PROGRESS_SECONDS, this.pause * 2);
    return this.pause;
  }

  /** A wait in the queue, where a step of the same shape was said to wait a short time ago. */
  isRepeatedWait(event: EngineEvent, now: number): boolean {
    if (event.type !== 'waiting' || (event.wait.kind !== 'room' && event.wait.kind !== 'turn')) return false;
    const key = keyOf(event.step.shape);
    if (now - (this.queueToldAt.get(key) ?? -Infinity) < QUEUE_REPEAT_SECONDS) return true;
    this.queueToldAt.set(key, now);
    return false;
  }
}
