import { expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

const SUCCEEDED = { state: 'succeeded', code: 0, cause: { kind: 'completed' } };
const FAILED = { state: 'failed', code: 7, cause: { kind: 'elsewhere', detail: 'it exited with code 7' } };
const launched = (job) => job.attempts.map(({ name }) => name);

test('a parked step is not started, reserves nothing and never waits too long, until it is unparked', async () => {
  const job = new FakeJob(1, 2);
  const run = job.open({ maxWait: 5 });
  run.engine.park(1);
  run.submit({ first: { seconds: 1 }, wide: { ranks: 2, seconds: 1 }, long: { seconds: 50 } });
  await job.advance(100);
  expect([launched(job), run.events('waiting'), run.engine.queued]).toEqual([['first', 'long'], [], 0]);
  run.engine.unpark(1);
  run.engine.unpark(1);
  run.engine.seal();
  expect(await run.finish()).toBe(0);
  expect(job.launchTimes('wide')).toEqual([100]);
});

test('a step that is unparked still waits for what it comes after, and one that is parked stays so after that', async () => {
  const job = new FakeJob();
  const run = job.open();
  run.submit({ a: { seconds: 5 }, b: { seconds: 1, after: ['a'] }, c: { after: ['a'] } });
  for (const index of [1, 2]) run.engine.park(index);
  run.engine.unpark(1);
  await job.advance(20);
  expect([launched(job), job.launchTimes('b')]).toEqual([['a', 'b'], [5]]);
});

test('steps that are parked or ended while they are being taken give their room to the next, and a parked one keeps the run open', async () => {
  const job = new FakeJob(1, 3);
  const run = job.run(many('s', 5, { seconds: 1 }));
  run.onTake = async (steps) => {
    await new Promise<void>((done) => job.clock.after(0.25, done));
    if (steps[0].index > 0) return;
    run.engine.park(0);
    run.engine.endElsewhere(1, SUCCEEDED, '8');
    run.engine.park(2);
    run.engine.unpark(2);
  };
  await job.advance(0.1);
  expect(run.engine.isIdle).toBe(false);
  await job.advance(1000);
  expect([run.engine.isIdle, run.code]).toEqual([true, undefined]);
  run.engine.leaveParked();
  expect(await run.finish()).toBe(75);
  expect(job.attempts.map(({ name, launchedAt }) => [name, launchedAt])).toEqual([
    ['s2', 0.25],
    ['s3', 0.5],
    ['s4', 0.5],
  ]);
  expect(run.ledger.posted.size).toBe(0);
});

test('a step that ends in another job frees or skips what comes after it, and sets the exit code', async () => {
  const job = new FakeJob();
  const run = job.open();
  for (const index of [0, 1]) run.engine.park(index);
  run.submit({
    good: {},
    bad: {},
    next: { seconds: 1, after: ['good'] },
    lost: { after: ['bad'] },
    gather: { seconds: 1, afterAny: ['good', 'bad'] },
  });
  await job.advance(1);
  run.engine.endElsewhere(0, SUCCEEDED, '8');
  run.engine.endElsewhere(1, FAILED, '8');
  run.engine.endElsewhere(1, FAILED, '8');
  run.engine.seal();
  expect(await run.finish()).toBe(7);
  expect(run.states).toEqual({ next: 'succeeded', lost: 'skipped', gather: 'succeeded' });
  expect(run.events('ended-elsewhere').map(({ step }) => step.name)).toEqual(['good', 'bad']);
});

test('a step with an attempt under way can be neither parked nor ended from outside', async () => {
  const job = new FakeJob();
  const run = job.run({ a: { seconds: 5, first: [{ code: 1 }], options: { retries: 1 } } });
  await job.advance(1);
  run.engine.park(0);
  run.engine.endElsewhere(0, FAILED, '8');
  expect(await run.finish()).toBe(0);
  expect(job.attempts).toHaveLength(2);
});

test('with chains preferred, each is finished before the next begins', async () => {
  const job = new FakeJob(1, 1);
  const stage = (name, before) =>
    many(name, 3, (n) => ({ seconds: 1, after: before ? [`${before}${n}`] : [] }));
  const run = job.run({ ...stage('a', ''), ...stage('b', 'a'), ...stage('c', 'b') });
  expect(run.engine.upcoming(2).map(({ name }) => name)).toEqual(['a0', 'a1']);
  await job.advance(1.5);
  run.engine.preferChains();
  await run.finish();
  expect(launched(job).join(' ')).toBe('a0 a1 b0 c0 b1 c1 a2 b2 c2');
});

test('a run whose steps were taken over stops them, and exits 75', async () => {
  const job = new FakeJob();
  const run = job.run({ a: {} });
  await job.advance(1);
  run.engine.stop({ kind: 'taken-over' });
  expect([await run.finish(), run.states]).toEqual([75, { a: 'stopped' }]);
});

test('a step is not said to wait for room that another job has just left to it', async () => {
  const job = new FakeJob(1, 1);
  const run = job.run(many('s', 2, { seconds: 1 }));
  run.onTake = async ([step]) => void (step.index === 0 && run.engine.endElsewhere(0, SUCCEEDED, 'job 8'));
  expect([await run.finish(), launched(job), run.events('waiting')]).toEqual([0, ['s1'], []]);
});
