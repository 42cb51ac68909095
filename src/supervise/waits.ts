import { minOf } from '../base/lists.ts';
import { now } from '../base/timers.ts';
import type { Backlog } from '../placement/backlog.ts';
import { keyOf } from '../placement/shape.ts';
import type { Step } from '../placement/step.ts';
import type { Admission } from './admission.ts';
import type { RunEvent, Wait } from './events.ts';

const OUTSIDE_WAIT_SECONDS = 600;
/** In a busy run most waits are over at once. Those that cost nothing are not worth a line. */
const NOTICEABLE_SECONDS = 1;

interface Clock {
  /** When it became ready to start. */
  readyAt: number;
  /** When costep first had room for it. */
  due?: number;
  /** Slurm turned it away. */
  refusal?: { reason: string; since: number; count: number };
  notBefore?: number;
  told?: Wait;
}

/** Keeps each waiting step's clock, says why it waits, and knows when it has waited too long. */
export class Waits {
  private readonly clocks = new Map<Step, Clock>();
  private readonly outsideSince = new Map<string, number>();
  private readonly startedAt = now();
  private first?: { step: Step; since: number };
  private hasTold = false;
  private holds: number[] = [];

  constructor(
    private readonly backlog: Backlog,
    private readonly admission: Admission,
    private readonly maxWait: number | undefined,
    private readonly emit: (event: RunEvent) => void,
  ) {}

  clockOf(step: Step): Clock {
    const clock = this.clocks.get(step) ?? { readyAt: this.startedAt };
    this.clocks.set(step, clock);
    return clock;
  }

  /** The step is ready, or ready again, from now or from `notBefore`. */
  reset(step: Step, notBefore = now()): void {
    this.clocks.set(step, { readyAt: notBefore, notBefore });
    this.holds.push(notBefore);
  }

  readonly isHeldBack = (step: Step): boolean => (this.clocks.get(step)?.notBefore ?? 0) > now();

  /** Seconds until a step that is held back may start. */
  nextChangeIn(): number {
    this.holds = this.holds.filter((until) => until > now());
    return minOf(this.holds, (until) => until) - now();
  }

  /** Notes that Slurm turned the step away. Returns what it waited for, if it should now be given up. */
  refused(step: Step, reason: string, wasTrial: boolean): Wait | undefined {
    if (wasTrial) return undefined;
    const clock = this.clockOf(step);
    const { since = now(), count = 0 } = clock.refusal ?? {};
    clock.refusal = { reason, since, count: count + 1 };
    clock.notBefore = now() + Math.min(30, 0.1 * 2 ** count - 0.1);
    this.holds.push(clock.notBefore);
    const wait = { kind: 'refused', reason } as const;
    // The first refusal usually has a foreign step behind it, which the next look will name.
    if (count > 0) this.tell(step, wait, 0, true);
    return now() - (this.maxWait === undefined ? since : clock.readyAt) >=
      (this.maxWait ?? OUTSIDE_WAIT_SECONDS)
      ? wait
      : undefined;
  }

  /** After a look at the pool: tells of new waits, and returns the steps to give up. */
  review(): { step: Step; wait: Wait; seconds: number }[] {
    const { blocked } = this.admission;
    if (this.first?.step !== blocked[0]) this.first = blocked[0] && { step: blocked[0], since: now() };
    const lanes = new Map(this.backlog.ready.map((lane) => [lane[0] && keyOf(lane[0].shape), lane]));
    const waiting = this.backlog.ready.reduce((n, lane) => n + lane.length, 0);
    return blocked.flatMap((step, position) => {
      const key = keyOf(step.shape);
      const lane = lanes.get(key) ?? [];
      const isOutside = this.admission.isBlockedFromOutside(step);
      if (!isOutside) this.outsideSince.delete(key);
      else if (!this.outsideSince.has(key)) this.outsideSince.set(key, now());
      const clock = this.clockOf(step);
      const isNoticed =
        position === 0 && (!this.hasTold || now() - (this.first?.since ?? 0) >= NOTICEABLE_SECONDS);
      if (
        (isNoticed || (isOutside && position < 5)) &&
        (!clock.told || isOutside || clock.told.kind !== 'room')
      ) {
        const wait = this.admission.explain(step);
        if (wait.kind === 'foreign') clock.due ??= now();
        this.tell(step, wait, waiting - 1, isOutside);
      }
      const waited = (one: Step) =>
        now() -
        (this.maxWait === undefined ? (this.outsideSince.get(key) ?? now()) : this.clockOf(one).readyAt);
      const late =
        this.maxWait === undefined && !isOutside
          ? []
          : lane.filter((one) => waited(one) >= (this.maxWait ?? OUTSIDE_WAIT_SECONDS));
      const wait = late.length > 0 && this.admission.explain(step);
      return wait ? late.toReversed().map((one) => ({ step: one, wait, seconds: waited(one) })) : [];
    });
  }

  private tell(step: Step, wait: Wait, others: number, isOutside: boolean): void {
    const clock = this.clockOf(step);
    if (clock.told && !differs(clock.told, wait, step)) return;
    [clock.told, this.hasTold] = [wait, true];
    this.emit({
      type: 'waiting',
      step,
      wait,
      others,
      limitSeconds: this.maxWait ?? (isOutside ? OUTSIDE_WAIT_SECONDS : undefined),
    });
  }
}

/** Whether the user would care about the change. For GPU memory that is a fifth of what the step needs. */
function differs(before: Wait, wait: Wait, { shape }: Step): boolean {
  if (before.kind === 'gpu-memory' && wait.kind === 'gpu-memory') {
    return (
      before.fault !== wait.fault ||
      Math.abs((before.best?.roomMiB ?? 0) - (wait.best?.roomMiB ?? 0)) >= shape.gpuMiB / 5
    );
  }
  if (before.kind === 'foreign' && wait.kind === 'foreign')
    return !wait.steps.some(({ id }) => before.steps.some((one) => one.id === id));
  const isQueue = ({ kind }: Wait) => kind === 'room' || kind === 'turn';
  return before.kind !== wait.kind && !(isQueue(before) && isQueue(wait));
}
