import { Refusal } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { count, number } from '../base/words.ts';

const MOST_SHOWN = 50;

export function tooManySteps(place: string): Refusal {
  return new Refusal(
    `${place}: this makes more than the limit of ${number(LIMITS.steps)} steps. Split the run.`,
  );
}

/** Gathers what is wrong with a request, so that it can all be said at once. */
export class Problems {
  /** A sweep repeats its written step's faults, which are worth one line each. */
  private readonly found = new Set<string>();

  add(place: string, message: string): void {
    this.found.add(`${place}: ${message}`);
  }

  /** The result of `read`, or nothing when it refuses. */
  collect<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.found.add(error.message);
      return undefined;
    }
  }

  get hasAny(): boolean {
    return this.found.size > 0;
  }

  /** Enough is known to be wrong that costly hints for more would not be shown. */
  get plenty(): boolean {
    return this.found.size >= MOST_SHOWN;
  }

  refuseIfAny(): void {
    const lineOf = (message: string) => Number(/:(\d+):\d+: /.exec(message)?.[1] ?? 0);
    const all = [...this.found].sort((a, b) => lineOf(a) - lineOf(b));
    if (all.length > 1) all.unshift(`${count(all.length, 'problem')}; nothing was started.`);
    if (all.length > MOST_SHOWN + 1) all.splice(MOST_SHOWN + 1, Infinity, '...');
    if (all.length > 0) throw new Refusal(all.join('\n'));
  }
}
