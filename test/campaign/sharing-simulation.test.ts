import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LOG } from './fakes/job.ts';
import { World } from './fakes/world.ts';

const RUNS = Number(process.env.COSTEP_TEST_SIMULATIONS ?? 25);
const alike = (count, seconds) => Array.from({ length: count }, () => ({ seconds }));
const millis = (max) => fc.integer({ min: 1, max }).map((ms) => ms / 1000);

const campaigns = fc
  .array(
    fc.record({ seconds: fc.oneof(millis(300), millis(8000)), needs: fc.array(fc.nat(), { maxLength: 2 }) }),
    {
      minLength: 1,
      maxLength: 250,
      size: 'max',
    },
  )
  .map((shapes) =>
    shapes.map(({ seconds, needs }, index) => ({
      seconds,
      after: index < 20 ? [] : needs.map((need) => need % index),
    })),
  );
const jobs = fc.array(
  fc.record({
    cpus: fc.integer({ min: 1, max: 4 }),
    startsAt: fc.oneof(millis(50), millis(20_000)),
    livesFor: fc.oneof(millis(200), millis(20_000), fc.constant(undefined)),
  }),
  { maxLength: 49, size: 'max' },
);
const fileSystems = fc.record({
  latency: fc.constantFrom(0.002, 0.02),
  jitters: fc.constant(true),
  cacheSeconds: fc.constantFrom(0, 3, 60),
  repeats: fc.constantFrom(0, 0.3),
});

test('with stale reads, repeated requests and deaths at any point, each step runs in one live job, in order, to the end', async () => {
  await fc.assert(
    fc.asyncProperty(campaigns, jobs, fileSystems, fc.nat(), async (shapes, jobs, ways, seed) => {
      const world = new World(shapes, ways, seed);
      for (const job of [...jobs, { cpus: 2, startsAt: 1 }]) world.add(job);
      await world.run(20_000);
      expect(world.faults).toEqual([]);
      expect(world.jobs.flatMap(({ told }) => told)).toEqual([]);
      expect(world.finishedCount).toBe(shapes.length);
      expect(world.jobs.filter(({ isDead, hasEnded }) => !isDead && !hasEnded)).toEqual([]);
    }),
    { numRuns: RUNS, endOnFailure: true },
  );
});

test('a job that starts late gets work at once, and all end together', async () => {
  const world = new World(alike(600, 1));
  const jobs = [0, 0, 20].map((startsAt) => world.add({ cpus: 4, startsAt }));
  await world.clock.runUntil(() => jobs[2].running.size === 4, 60);
  expect(world.clock.now()).toBeLessThan(21);
  await world.run();
  // 160 steps in the first 20 s, and 440 on 12 CPUs.
  expect(world.clock.now()).toBeLessThan(1.05 * (20 + 440 / 12));
  expect(world.finishers.every((by) => by.length === 1)).toBe(true);
});

test('short steps are taken many at a time, and old entries are removed', async () => {
  const short = new World(alike(20_000, 0.1));
  for (let job = 0; job < 3; job++) short.add({ cpus: 4 });
  await short.run();
  expect([short.finishedCount, short.server.fileCount < 1000]).toEqual([20_000, true]);

  const long = new World(alike(5000, 5));
  long.add({ cpus: 1 });
  long.add({ cpus: 1, startsAt: 20_000 });
  await long.run(30_000);
  expect([long.finishedCount, long.faults, long.server.fileCount < 3300]).toEqual([5000, [], true]);
});

test('an idle job asks Slurm at most twice a minute, and hardly touches the file system', async () => {
  const world = new World(alike(1, 600));
  const [, idle] = [world.add({ cpus: 1 }), world.add({ cpus: 1, startsAt: 1 })];
  await world.run();
  const gaps = idle.askedSlurmAt.slice(1).map((at, index) => at - idle.askedSlurmAt[index]);
  expect([gaps.length > 10, Math.min(...gaps) > 30, idle.operations / 600 < 1]).toEqual([true, true, true]);
});

test('a job that was taken for dead stops, and another runs its step', async () => {
  const world = new World(alike(1, 100));
  const [cutOff, other] = [world.add({ cpus: 1 }), world.add({ cpus: 1, startsAt: 1 })];
  world.clock.after(2, () => world.takenForDead.add(cutOff));
  await world.clock.runUntil(() => cutOff.told.length > 0, 60);
  expect([cutOff.told, other.running.size]).toEqual([[{ kind: 'taken-over' }], 1]);
});

describe('running steps go on, no more are taken, and one event names the file', () => {
  const entries = (world) => world.server.folders.get(`${LOG}/0`);
  const next = (world) => String([...entries(world).keys()].filter((name) => /^\d+$/.test(name)).length);
  const add = (world, change) => entries(world).set(next(world), change(entries(world).get('2')));
  test.each([
    ['a full disk', (world) => Object.assign(world.server, { writeFault: 'ENOSPC' }), 'unwritable'],
    ['a read-only folder', (world) => Object.assign(world.server, { writeFault: 'EROFS' }), 'unwritable'],
    [
      'a hole',
      (world) => entries(world).set(String(Number(next(world)) + 1), entries(world).get('2')),
      'missing',
    ],
    ['an entry cut short', (world) => add(world, (text) => text.slice(0, 30)), 'damaged'],
    [
      'an entry with one letter changed',
      (world) => add(world, (text) => text.replace('job', 'jab')),
      'damaged',
    ],
    [
      'a later release',
      (world) => add(world, (text) => text.replace('"format":2', '"format":3')),
      'later-release',
    ],
  ])('%s', async (_, spoil, kind) => {
    const world = new World(alike(10, 10));
    const jobs = [world.add({ cpus: 1 }), world.add({ cpus: 1, startsAt: 1 })];
    world.clock.after(5, () => spoil(world));
    await world.run();
    expect(world.finishedCount).toBe(2);
    for (const { told } of jobs) expect(told).toMatchObject([{ fault: { kind, path: `${LOG}/0/4` } }]);
  });
});
