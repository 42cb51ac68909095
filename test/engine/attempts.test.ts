import { describe, expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

describe('retries', () => {
  test('a failed step runs again, and its dependents wait for the last word', async () => {
    const job = new FakeJob();
    const run = job.run({
      flaky: { seconds: 1, first: [{ code: 1 }], options: { retries: 2 } },
      broken: { seconds: 1, code: 4, options: { retries: 2 } },
      a: { seconds: 1, after: ['flaky'] },
      b: { after: ['broken'] },
      c: { after: ['b'] },
    });
    expect(await run.finish()).toBe(4);
    expect(run.states).toEqual({
      flaky: 'succeeded',
      broken: 'failed',
      a: 'succeeded',
      b: 'skipped',
      c: 'skipped',
    });
    expect(job.attemptsOf('broken').map(({ assignment }) => assignment.attempt)).toEqual([1, 2, 3]);
  });

  test('a step that someone ended with scancel is not retried', async () => {
    const job = new FakeJob();
    const run = job.run({ a: { options: { retries: 2 } } });
    await job.advance(1);
    job.attempts[0].end(143, { kind: 'scancel' });
    expect(await run.finish()).toBe(143);
    expect(job.attempts).toHaveLength(1);
  });

  test('an interrupted step runs again with no retry, but not for ever', async () => {
    const job = new FakeJob();
    const run = job.run({ a: { turnedAway: { kind: 'interrupted', reason: 'its worker died' } } });
    expect(await run.finish()).toBe(1);
    expect(job.attempts.map(({ assignment }) => assignment.interruptions)).toEqual([0, 1, 2, 3]);
  });
});

describe('done means done', () => {
  test('a step that tidies up and exits 0 at its time limit has timed out', async () => {
    const run = new FakeJob().run({ a: { launchSeconds: 2, onSignal: 0, options: { time: 5 } } });
    expect(await run.finish()).toBe(124);
    expect(run.endOf('a')).toMatchObject({ at: 7, outcome: { state: 'timed-out' } });
  });

  test('a step whose output is lost is stopped, and the run exits 74', async () => {
    const job = new FakeJob();
    const run = job.run({ a: { onSignal: 'ignore' } });
    await job.advance(1);
    job.attempts[0].emit({ type: 'output-lost' });
    expect(job.attempts[0].signals).toEqual(['SIGTERM']);
    job.attempts[0].end(0, { kind: 'output-lost', path: '/dev/full', reason: 'no space' });
    expect(await run.finish()).toBe(74);
    expect(run.states).toEqual({ a: 'failed' });
  });

  test.each([
    { order: ['fail', 'stop'], onSignal: 3, state: 'failed' },
    { order: ['stop', 'fail'], onSignal: 3, state: 'stopped' },
    { order: ['fail', 'stop'], onSignal: 0, state: 'stopped' },
  ])('blame goes to what came first: %j', async ({ order, onSignal, state }) => {
    const job = new FakeJob();
    const run = job.run({ a: { ranks: 2, onSignal } });
    await job.advance(1);
    const acts = {
      fail: () => job.attempts[0].emit({ type: 'rank-failed' }),
      stop: () => run.engine.stop({ kind: 'signal', signal: 'SIGHUP' }),
    };
    for (const act of order) acts[act]();
    await run.finish();
    expect(run.states).toEqual({ a: state });
  });

  test.each([0, 2])(
    'the other ranks are stopped after one fails, with a launch of %i s',
    async (launchSeconds) => {
      const job = new FakeJob();
      const run = job.run({ a: { ranks: 2, launchSeconds, onSignal: 0 } });
      await job.advance(1);
      job.attempts[0].emit({ type: 'rank-failed', stopIn: 3 });
      expect(await run.finish()).toBe(1);
      expect(run.endOf('a')).toMatchObject({ at: 4, outcome: { state: 'failed' } });
    },
  );
});

describe('deadlines', () => {
  test.each([
    [{ time: 5 }, 10],
    [{ time: 60 }, 60],
    [{ stall: 5, 'on-stall': 'kill' }, 10],
    [{ stall: 5 }, 600],
    [{}, 600],
  ])('a launch that hangs under %j is told of, and given up after %i s', async (options, seconds) => {
    const job = new FakeJob();
    const run = job.run({ a: { launchSeconds: Infinity, options } });
    await job.advance(10);
    expect(run.events('slow')).toMatchObject([{ state: 'launching', limitSeconds: seconds }]);
    expect(await run.finish()).toBe(124);
    expect(run.endOf('a')).toMatchObject({ at: seconds, outcome: { cause: { kind: 'launch-timeout' } } });
  });

  test('output that never ends does not hold up a stop past the grace', async () => {
    const job = new FakeJob();
    const run = job.run({ a: { drainSeconds: Infinity, options: { time: 5 } } });
    expect(await run.finish()).toBe(124);
    expect(job.clock.now()).toBe(35);
  });

  test('a slow reader is told of and waited for, but a stop that cuts the output short leaves no success', async () => {
    const job = new FakeJob();
    const run = job.run({ read: { seconds: 1, drainSeconds: 100 }, cut: { seconds: 1, drainSeconds: 500 } });
    await job.advance(200);
    expect(run.events('slow')).toMatchObject([{ state: 'draining' }, { state: 'draining' }]);
    run.engine.stop({ kind: 'signal', signal: 'SIGTERM' });
    await run.finish();
    expect(run.states).toEqual({ read: 'succeeded', cut: 'stopped' });
  });

  test('processes that outlive the kill are abandoned', async () => {
    const run = new FakeJob().run({ a: { onSignal: 'ignore', outlivesKill: true, options: { time: 5 } } });
    expect(await run.finish()).toBe(124);
    expect(run.events('abandoned')).toHaveLength(1);
  });
});

describe('stalls', () => {
  const stalls = { isIdle: true, options: { stall: 20, 'on-stall': 'kill', retries: 1 } };

  test('an idle step is warned of ever more rarely, and one that writes is left alone', async () => {
    const run = new FakeJob().run({
      idle: { seconds: 400, isIdle: true, options: { stall: 20 } },
      busy: { seconds: 400, options: { stall: 20 } },
    });
    expect(await run.finish()).toBe(0);
    const told = run.events('stalled').flatMap(({ steps }) => steps);
    expect(told.map(({ step, idleSeconds }) => `${step.name} ${idleSeconds}`)).toEqual([
      'idle 20',
      'idle 80',
      'idle 320',
    ]);
  });

  test('steps that stalled together are run again one after the other', async () => {
    const job = new FakeJob();
    const run = job.run(many('s', 3, stalls));
    expect(await run.finish()).toBe(124);
    expect(run.events('stalled')[0].beganTogether).toBe(true);
    expect(job.attempts.slice(3).map(({ launchedAt }) => launchedAt)).toEqual([20, 22, 24]);
  });

  test.each([
    [{ options: { time: 20 } }, 'timed-out'],
    [stalls, 'stalled'],
  ])('suspended time does not count for %j', async (spec, state) => {
    const job = new FakeJob();
    const run = job.run({ a: spec });
    await job.advance(8);
    job.site.suspend(100);
    await run.finish();
    const [{ at, outcome }] = run.events('ended');
    expect(outcome.state).toBe(state);
    expect(at).toBeGreaterThanOrEqual(120);
    expect(at).toBeLessThanOrEqual(140);
  });
});

test('a bug in a listener ends the run with its error', async () => {
  const job = new FakeJob();
  job.onEvent = ({ type }) => {
    if (type === 'ended') throw new Error('a bug');
  };
  await expect(job.run({ a: { seconds: 1 }, b: {} }).finish()).rejects.toThrow('a bug');
});

test('a step that is heard to begin only after its exit takes no negative time', async () => {
  const job = new FakeJob();
  const run = job.run({ a: { launchSeconds: 2, seconds: 0 } });
  await job.advance(1);
  job.attempts[0].emit({ type: 'exited' });
  await run.finish();
  expect(run.endOf('a').seconds).toBe(0);
});

test("the wait for a step's output is no part of its time", async () => {
  const run = new FakeJob().run({ a: { seconds: 2, drainSeconds: 5 } });
  await run.finish();
  expect(run.endOf('a')).toMatchObject({ at: 2, seconds: 2 });
});
