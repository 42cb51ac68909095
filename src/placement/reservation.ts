import type { Occupancy } from './occupancy.ts';
import { place } from './place.ts';
import type { Holder, Placement, Shape } from './shape.ts';

/** A step that has no room, or under `--together` several, and since when it has been first in line. */
export interface Waiter {
  shapes: Shape[];
  since: number;
}

/** Given where a later step would go, says where it may backfill without starving the waiter, if anywhere. */
export type Reservation = (shape: Shape, placement: Placement, endsAt?: number) => Placement | undefined;

/** Estimates are rough: an end that is this much later still counts as on time. */
const SLACK_SECONDS = 0.5;

export function reserve(waiter: Waiter, occupancy: Occupancy, now: number): Reservation {
  return occupancy.isTimed ? reserveTime(waiter, occupancy, now) : reserveNodes(waiter, occupancy);
}

/**
 * With no estimates, backfill is free while a step that was there before the waiter still blocks it. Once only
 * backfilled steps do, its nodes are reserved. Say a 12-rank step waits behind a 5-rank one: small steps
 * use the other 7 CPUs until the 5-rank step ends, and after that none starts.
 */
function reserveNodes(waiter: Waiter, occupancy: Occupancy): Reservation {
  const reserved = occupancy.hostsBesideOlder(waiter.shapes, waiter.since);
  return (shape, placement) =>
    placement.shares.some(({ host }) => reserved?.has(host))
      ? place(occupancy.pool, shape, reserved)
      : placement;
}

/**
 * With estimates, the time at which the waiter will fit is known, and nothing may start that would delay it.
 * The slack lasts only while an older step blocks it, or each backfilled step would push that time a little further.
 */
function reserveTime(waiter: Waiter, occupancy: Occupancy, now: number): Reservation {
  const slack = occupancy.hostsBesideOlder(waiter.shapes, waiter.since) ? 0 : SLACK_SECONDS;
  const deadline = Math.max(now, occupancy.earliestFit(waiter.shapes)) + slack;
  return (_shape, placement, endsAt) => {
    if ((endsAt ?? Infinity) <= deadline) return placement;
    const candidate: Holder = { hold: placement.hold, shares: placement.shares, since: now, endsAt };
    occupancy.add(candidate);
    const delayedTo = occupancy.earliestFit(waiter.shapes);
    occupancy.remove(candidate);
    return delayedTo <= deadline ? placement : undefined;
  };
}
