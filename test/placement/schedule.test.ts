import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Backlog } from '../../src/placement/backlog.ts';
import { Occupancy } from '../../src/placement/occupancy.ts';
import { chooseStarts } from '../../src/placement/schedule.ts';
import { planOf } from '../rig/steps.ts';

/** Runs steps in their written order, each for its own time, and returns when each started. */
async function starts(sizes) {
  const { steps, nodeSet } = await planOf(sizes.map(([ranks]) => `-n${ranks} app`).join(' --and '));
  const backlog = new Backlog();
  backlog.submit(steps);
  const occupancy = new Occupancy(nodeSet);
  const startedAt = [];
  let running = [];
  let head: unknown;
  for (let now = 0; backlog.hasReady; now = Math.min(...running.map(({ end }) => end))) {
    for (const { holder, end } of running) if (end <= now) occupancy.remove(holder);
    running = running.filter(({ end }) => end > now);
    const decision = chooseStarts(backlog, { occupancy, now, slots: Infinity, head });
    head = decision.head;
    for (const { step, holder } of decision.starts) {
      backlog.take(step);
      startedAt[step.index] = now;
      running.push({ holder, end: now + sizes[step.index][1] });
    }
  }
  return startedAt;
}

test('small steps fill in behind one that has no room', async () => {
  expect(
    await starts([
      [8, 10],
      [8, 1],
      [4, 1],
    ]),
  ).toEqual([0, 10, 0]);
});

test('a stream of small steps never starves a large one', async () => {
  const small = fc.array(fc.tuple(fc.integer({ min: 1, max: 3 }), fc.integer({ min: 1, max: 5 })), {
    minLength: 80,
    maxLength: 80,
  });
  await fc.assert(
    fc.asyncProperty(small, async (stream) => {
      const [, large] = await starts([[5, 3], [12, 1], ...stream]);
      // It waits for what ran before it came, and then for one round of those that passed it.
      expect(large).toBeLessThanOrEqual(5 + 5);
    }),
    { numRuns: 40 },
  );
});

test('a plan says which steps wait for which', async () => {
  const { plan } = await planOf('-n8 a --and -n8 b');
  expect(plan.steps.map(({ turn, waitsFor }) => [turn, waitsFor.map(({ name }) => name)])).toEqual([
    [0, []],
    [1, ['a']],
  ]);
});

test('with estimates, the long step goes first', async () => {
  const { plan } = await planOf(
    '-n6 --estimate 1s a --and -n6 --estimate 1s b --and -n6 --estimate 1s c --and -n6 --estimate 3s d',
  );
  expect(plan.seconds).toBe(3);
});

test('with estimates, the order is searched for one that packs better than the largest first', async () => {
  const line = [3, 3, 2, 2, 2].map((seconds) => `-n6 --estimate ${seconds}s app`).join(' --and ');
  // The largest first would take 7 s.
  expect((await planOf(line)).plan.seconds).toBe(6);
});
