import type { Backlog } from './backlog.ts';
import type { Occupancy } from './occupancy.ts';
import { place, placeAll } from './place.ts';
import type { Pool } from './pool.ts';
import { type Reservation, reserve, type Waiter } from './reservation.ts';
import { type Holder, type Placement, SERVICE_SINCE } from './shape.ts';
import type { Step } from './step.ts';

export interface Start {
  step: Step;
  placement: Placement;
}

/** A start whose room has been taken out of the occupancy. */
export type HeldStart = Start & { holder: Holder };

/** The step of this run that is first in line, and since when. */
export interface Head {
  step: Step;
  since: number;
}

export interface Situation {
  /** Each start's `holder` is added to it. */
  occupancy: Occupancy;
  now: number;
  /** Most steps to start. */
  slots: number;
  /** As of the last pass. */
  head?: Head;
  /** Another process's step that has waited longer. */
  oldestWaiter?: Waiter;
  /** Steps that may not start just now, for reasons other than room. */
  isHeldBack?: (step: Step) => boolean;
}

export interface Schedule {
  starts: HeldStart[];
  /** For each shape that found no room, its most urgent step. The first of them is first in line. */
  blocked: Step[];
  head?: Head;
}

/**
 * Chooses what to start now. Steps go in the backlog's order, and smaller ones backfill behind one that
 * has no room, for as long as that cannot starve it. The backlog is not changed.
 */
export function chooseStarts(backlog: Backlog, situation: Situation): Schedule {
  const { occupancy, now, slots, isHeldBack } = situation;
  const schedule: Schedule = { starts: [], blocked: [] };
  let waiter = situation.oldestWaiter;
  let reservation: Reservation | undefined;
  const placeBehindWaiter = (step: Step) => {
    const placement = place(occupancy.pool, step.shape);
    if (!placement || !waiter || placement.hold === 'none') return placement;
    reservation ??= reserve(waiter, occupancy, now);
    return reservation(step.shape, placement, endOf(step, now));
  };

  backlog.walk((step) => {
    if (schedule.starts.length >= slots) return 'stop';
    if (isHeldBack?.(step)) return 'next';
    const placement = placeBehindWaiter(step);
    if (placement) {
      schedule.starts.push(hold({ step, placement }, situation));
      return 'next';
    }
    schedule.blocked.push(step);
    schedule.head ??= situation.head?.step === step ? situation.head : { step, since: now };
    waiter ??= { shapes: [step.shape], since: schedule.head.since };
    return 'skip-shape';
  });
  return schedule;
}

/** Starts all of `steps` or none. */
export function chooseTogether(steps: Step[], situation: Situation): Schedule {
  const { occupancy, now, oldestWaiter } = situation;
  const [step] = steps;
  const starts = placeTogether(steps, occupancy.pool);
  const reservation = starts && oldestWaiter && reserve(oldestWaiter, occupancy, now);
  const jumpsQueue = ({ step, placement }: Start) =>
    reservation &&
    placement.hold !== 'none' &&
    reservation(step.shape, placement, endOf(step, now)) !== placement;
  if (step && (!starts || starts.some(jumpsQueue)))
    return { starts: [], blocked: [step], head: situation.head ?? { step, since: now } };
  return { starts: (starts ?? []).map((start) => hold(start, situation)), blocked: [] };
}

/** Where the steps would go if they all started now. */
export function placeTogether(steps: readonly Step[], pool: Pool): Start[] | undefined {
  const shapes = steps.map(({ shape }) => shape);
  return placeAll(pool, shapes)?.map((placement, index) => ({ step: steps[index] as Step, placement }));
}

function hold({ step, placement }: Start, { occupancy, now }: Situation): HeldStart {
  const since = step.options.service ? SERVICE_SINCE : now;
  const holder = { hold: placement.hold, shares: placement.shares, since, endsAt: endOf(step, now) };
  occupancy.add(holder);
  return { step, placement, holder };
}

function endOf({ options: { estimate, service } }: Step, now: number): number | undefined {
  return estimate === undefined || service ? undefined : now + estimate;
}
