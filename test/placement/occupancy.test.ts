import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Occupancy } from '../../src/placement/occupancy.ts';
import { place } from '../../src/placement/place.ts';
import { Pool } from '../../src/placement/pool.ts';
import { nodeSetOf, shapeOf } from '../engine/fakes/steps.ts';

const NODES = nodeSetOf(3, 4);
const turn = fc.record({
  ranks: fc.integer({ min: 1, max: 3 }),
  seconds: fc.integer({ min: 1, max: 12 }),
  leaves: fc.option(fc.nat()),
  waiter: fc.constantFrom(...[9, 9, 9, 12, 13].map((ranks) => shapeOf({ ranks }))),
  waitingSince: fc.constantFrom(5, 5, 5, 12),
});

test('the pools that reservations use, updated step by step, answer as if built anew', () => {
  fc.assert(
    fc.property(fc.array(turn, { maxLength: 30, size: 'max' }), (turns) => {
      const occupancy = new Occupancy(NODES);
      const held = [];
      turns.forEach(({ ranks, seconds, leaves, waiter, waitingSince }, now) => {
        for (const gone of leaves === null ? [] : held.splice(leaves % 8, 1)) occupancy.remove(gone);
        const placement = place(occupancy.pool, shapeOf({ ranks }));
        if (placement) {
          held.push({ ...placement, since: now, endsAt: now + seconds });
          occupancy.add(held.at(-1));
        }
        const beside = (stays) => place(new Pool(NODES, held.filter(stays)), waiter);
        const moments = [-Infinity, ...held.map(({ endsAt }) => endsAt).sort((a, b) => a - b)];
        const earliest = moments.find((moment) => beside(({ endsAt }) => endsAt > moment));
        expect(occupancy.earliestFit([waiter])).toBe(earliest ?? Infinity);
        const hosts = beside(({ since }) => since <= waitingSince)?.hosts;
        expect(occupancy.hostsBesideOlder([waiter], waitingSince)).toEqual(hosts && new Set(hosts));
      });
    }),
  );
});
