import { describe, expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

/** One-rank steps whose ends never coincide, so the job never empties by chance. */
const narrow = (count) => many('narrow', count, (n) => ({ seconds: 3 + (n % 7) / 7 }));

test('steps that fit start at once, and the others as room is freed', async () => {
  const job = new FakeJob();
  const run = job.run({
    a: { ranks: 6, seconds: 5 },
    b: { ranks: 6, seconds: 9 },
    c: { ranks: 6, seconds: 1 },
  });
  expect(await run.finish()).toBe(0);
  expect(['a', 'b', 'c'].map((name) => job.launchTimes(name))).toEqual([[0], [0], [5]]);
  expect(run.events('waiting')).toMatchObject([
    { step: { name: 'c' }, wait: { kind: 'room', holders: ['a', 'b'] } },
  ]);
});

test('--max-parallel and --stagger space the starts', async () => {
  const job = new FakeJob();
  await job.run(many('s', 4, { seconds: 10 }), { maxParallel: 3, stagger: 2 }).finish();
  expect(job.attempts.map(({ launchedAt }) => launchedAt)).toEqual([0, 2, 4, 10]);
});

describe('fairness between processes', () => {
  test("a wide step is not starved by another process's narrow ones", async () => {
    const job = new FakeJob();
    const first = job.run(narrow(200));
    await job.advance(1);
    await job.run({ wide: { ranks: 12, seconds: 1 } }).finish();
    expect(job.launchTimes('wide')[0]).toBeLessThan(9);
    expect(await first.finish()).toBe(0);
  });

  test('a process that comes later waits its turn, and is told behind whom', async () => {
    const job = new FakeJob();
    job.run({ senior: { ranks: 6, seconds: 5 } });
    await job.advance(1);
    job.run({ wide: { ranks: 12, seconds: 1 } });
    await job.advance(1);
    job.run({ backfilled: { ranks: 1, seconds: 10 } });
    await job.advance(4);
    const late = job.run({ late: { ranks: 1, seconds: 1 } });
    await late.finish();
    expect(['backfilled', 'wide', 'late'].flatMap((name) => job.launchTimes(name))).toEqual([2, 12, 13]);
    expect(late.events('waiting')[0].wait).toEqual({ kind: 'turn', behind: 'wide' });
  });
});

describe('backfill', () => {
  const timed = (ranks, seconds) => ({ ranks, seconds, options: { estimate: seconds } });

  test('with estimates, only a step that ends in time passes the one that waits', async () => {
    const job = new FakeJob();
    await job.run({ a: timed(8, 10), wide: timed(12, 1), long: timed(2, 60), short: timed(3, 9) }).finish();
    expect(['short', 'wide', 'long'].flatMap((name) => job.launchTimes(name))).toEqual([0, 10, 11]);
  });

  test('with estimates, a long step passes if it leaves the waiting one enough', async () => {
    const job = new FakeJob();
    await job.run({ a: timed(8, 10), wide: timed(10, 1), long: timed(2, 60) }).finish();
    expect(['long', 'wide'].flatMap((name) => job.launchTimes(name))).toEqual([0, 10]);
  });

  test('steps that each end only a little late do not put the waiting one off for ever', async () => {
    const job = new FakeJob();
    const stream = many('s', 300, (n) => timed(1, n < 11 ? 0.1 * (n + 1) : 1.1));
    await job.run({ a: timed(1, 2), wide: timed(12, 1), ...stream }).finish();
    expect(job.launchTimes('wide')[0]).toBeLessThan(4);
  });

  test.each([{}, { stagger: 0.5 }, { maxParallel: 4 }])(
    'a wide step keeps its turn under %j',
    async (settings) => {
      const job = new FakeJob();
      await job
        .run({ a: { seconds: 2 }, wide: { ranks: 12, seconds: 1 }, ...narrow(100) }, settings)
        .finish();
      expect(job.launchTimes('wide')[0]).toBeLessThan(9);
    },
  );
});

describe('--together', () => {
  test('no step starts until all have room', async () => {
    const job = new FakeJob();
    job.run({ other: { ranks: 4, seconds: 20 } });
    await job.advance(1);
    const run = job.run(many('s', 2, { ranks: 6, seconds: 1 }), { together: true });
    expect(await run.finish()).toBe(0);
    expect([...job.launchTimes('s0'), ...job.launchTimes('s1')]).toEqual([20, 20]);
    expect(run.events('waiting')[0].wait).toEqual({ kind: 'together', holders: ['other'] });
  });

  test('--max-wait gives them all up at once', async () => {
    const job = new FakeJob();
    job.run({ other: { ranks: 4 } });
    await job.advance(1);
    const run = job.run({ a: { ranks: 2 }, b: { ranks: 10 } }, { together: true, maxWait: 5 });
    expect(await run.finish()).toBe(124);
    expect(run.states).toEqual({ a: 'not-started', b: 'not-started' });
    expect(job.attempts).toHaveLength(1);
  });
});

describe('waiting', () => {
  test("there is no bound behind costep's own steps, unless --max-wait sets one", async () => {
    const steps = { a: { ranks: 12, seconds: 2000 }, b: { seconds: 1 } };
    expect(await new FakeJob().run(steps).finish()).toBe(0);
    const bound = new FakeJob().run(steps, { maxWait: 60 });
    expect(await bound.finish()).toBe(124);
    expect(bound.endOf('b').outcome.cause).toEqual({ kind: 'gave-up', seconds: 60, waitedFor: 'room' });
  });

  test('a long wait is told again, at growing intervals', async () => {
    const steps = { a: { ranks: 12, seconds: 2000 }, b: { seconds: 1 } };
    const run = new FakeJob().run(steps, { repeatsWaits: true });
    await run.finish();
    const told = run.events('waiting').map(({ waitedSeconds }) => waitedSeconds);
    expect(told).toEqual([undefined, 60, 180, 540, 1620]);
  });
});

test('a ledger that cannot be written starts nothing more, and lets the running steps end', async () => {
  const job = new FakeJob();
  const run = job.run({ a: { ranks: 12, seconds: 5 }, b: { seconds: 1 } });
  await job.advance(1);
  run.ledger.fault = { path: 'ledger', reason: 'the disk is full' };
  expect(await run.finish()).toBe(74);
  expect(run.states).toEqual({ a: 'succeeded' });
  expect(run.events('halted')).toMatchObject([run.ledger.fault]);
});
