import type { Backlog } from './backlog.ts';
import { place } from './place.ts';
import { Pool } from './pool.ts';
import type { Held, Placement, Shape } from './shape.ts';
import type { Step } from './step.ts';

/** Something that holds resources now. */
export interface Holder extends Held {
  since: number;
  /** From its estimate. */
  endsAt?: number;
}

/** A step that found no room, and since when it has been first in line. */
export interface Waiter {
  shape: Shape;
  since: number;
}

export interface Start {
  step: Step;
  placement: Placement;
}

export interface Situation {
  /** Starts are added to it. */
  pool: Pool;
  holders: Iterable<Holder>;
  now: number;
  /** Most steps to start. */
  slots: number;
  /** The step of this run that was first in line at the last look. */
  head?: { step: Step; since: number };
  /** Another process's step that has waited longer. */
  elder?: Waiter;
  /** Steps that may not start just now, for reasons other than room. */
  isHeldBack?: (step: Step) => boolean;
}

export interface Decision {
  starts: Start[];
  /** For each shape that found no room, its most urgent step. The first of them is first in line. */
  blocked: Step[];
  head?: { step: Step; since: number };
}

/** Guards a waiting step: given where another step would go, it says where that one may go, if anywhere. */
type Reservation = (shape: Shape, placement: Placement, endsAt?: number) => Placement | undefined;

/** Estimates are rough: an end that is this much later still counts as on time. */
const SLACK_SECONDS = 0.5;

/**
 * Chooses what to start now. Steps go in the backlog's order, and smaller ones fill in behind one that
 * has no room, for as long as that cannot starve it. The backlog is not changed.
 */
export function decide(backlog: Backlog, situation: Situation): Decision {
  const { pool, now, slots, elder, isHeldBack } = situation;
  const decision: Decision = { starts: [], blocked: [] };
  const started: Holder[] = [];
  const lanes = backlog.ready.map((steps) => ({ steps, next: steps.length - 1 }));
  const upNext = (lane: (typeof lanes)[number]) => lane.steps[lane.next] as Step;
  lanes.sort((a, b) => backlog.compare(upNext(b), upNext(a)));
  let waiter = elder;
  let reservation: Reservation | undefined;

  for (let lane = lanes.pop(); lane && decision.starts.length < slots; lane = lanes.pop()) {
    const step = upNext(lane);
    if (!isHeldBack?.(step)) {
      const claimsNothing = step.shape.hold === 'none';
      let placement = place(claimsNothing ? new Pool(pool.nodeSet) : pool, step.shape);
      const endsAt = step.options.estimate === undefined ? undefined : now + step.options.estimate;
      if (placement && waiter && !claimsNothing) {
        reservation ??= reserve(waiter, [...situation.holders, ...started], pool, now);
        placement = reservation(step.shape, placement, endsAt);
      }
      if (!placement) {
        decision.blocked.push(step);
        decision.head ??= situation.head?.step === step ? situation.head : { step, since: now };
        waiter ??= { shape: step.shape, since: decision.head.since };
        continue;
      }
      pool.add(placement);
      started.push({ hold: placement.hold, shares: placement.shares, since: now, endsAt });
      decision.starts.push({ step, placement });
    }
    if (--lane.next >= 0) {
      const following = upNext(lane);
      lanes.splice(
        lanes.findLastIndex((other) => backlog.compare(upNext(other), following) > 0) + 1,
        0,
        lane,
      );
    }
  }
  return decision;
}

/** Places all the steps or none, in their own order or else widest first. Starts are added to the pool. */
export function placeTogether(steps: readonly Step[], pool: Pool): Start[] | undefined {
  const width = ({ shape }: Step) =>
    shape.ranks * (shape.cpusPerRank + shape.gpusPerRank) + (shape.only ? 2 ** 40 : 0);
  for (const order of [steps, steps.toSorted((a, b) => width(b) - width(a))]) {
    const starts: Start[] = [];
    for (const step of order) {
      const placement = place(step.shape.hold === 'none' ? new Pool(pool.nodeSet) : pool, step.shape);
      if (!placement) break;
      pool.add(placement);
      starts.push({ step, placement });
    }
    if (starts.length === steps.length) return starts;
    for (const { placement } of starts) pool.remove(placement);
  }
  return undefined;
}

function reserve(waiter: Waiter, holders: Holder[], pool: Pool, now: number): Reservation {
  const isTimed = holders.length > 0 && holders.every(({ endsAt }) => endsAt !== undefined);
  return isTimed ? reserveTime(waiter, holders, pool, now) : reserveNodes(waiter, holders, pool);
}

/**
 * While steps older than its wait are in its way, the waiter loses little by being passed. Once only
 * the steps that passed it are, its nodes are kept for it.
 */
function reserveNodes(waiter: Waiter, holders: Holder[], pool: Pool): Reservation {
  const seniors = holders.filter(({ since }) => since <= waiter.since);
  const kept = new Set(place(new Pool(pool.nodeSet, seniors, pool.budget), waiter.shape)?.hosts);
  return (shape, placement) =>
    placement.shares.some(({ host }) => kept.has(host)) ? place(pool, shape, kept) : placement;
}

/** With estimates, the time at which the waiter will fit is known, and nothing may start that would delay it. */
function reserveTime(waiter: Waiter, holders: Holder[], pool: Pool, now: number): Reservation {
  const then = new Pool(pool.nodeSet, holders, pool.budget);
  let until = now;
  for (const holder of holders.sort((a, b) => (a.endsAt ?? 0) - (b.endsAt ?? 0))) {
    if ((holder.endsAt ?? 0) > until + SLACK_SECONDS && place(then, waiter.shape)) break;
    then.remove(holder);
    until = Math.max(until, holder.endsAt ?? 0);
  }
  const isHopeless = !place(then, waiter.shape);
  return (_shape, placement, endsAt = Infinity) => {
    if (isHopeless || endsAt <= until + SLACK_SECONDS) return placement;
    then.add(placement);
    if (place(then, waiter.shape)) return placement;
    then.remove(placement);
    return undefined;
  };
}
