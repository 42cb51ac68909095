import { describe, expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

const signal = (name) => ({ kind: 'signal', signal: name });

describe('submit and seal', () => {
  test('a step that comes later starts as it comes, and the run ends only once sealed', async () => {
    const job = new FakeJob();
    const run = job.open();
    run.submit({ a: { seconds: 1 } });
    await job.advance(100);
    expect(run.code).toBeUndefined();
    run.submit({ b: { seconds: 5 } });
    run.engine.seal();
    expect(await run.finish()).toBe(0);
    expect([job.launchTimes('b'), job.clock.now()]).toEqual([[100], 105]);
  });

  test('later steps queue behind earlier ones', async () => {
    const job = new FakeJob(1, 1);
    const run = job.open();
    run.submit(many('early', 3, { seconds: 1 }));
    await job.advance(0.5);
    run.submit(many('late', 2, { seconds: 1 }));
    expect(run.engine.queued).toBe(4);
    run.engine.seal();
    await run.finish();
    expect(job.attempts.map(({ name }) => name)).toEqual(['early0', 'early1', 'early2', 'late0', 'late1']);
  });

  test('a later step goes by what became of the one that it comes after', async () => {
    const job = new FakeJob();
    const run = job.open();
    run.submit({
      good: { seconds: 1 },
      slow: { seconds: 9 },
      bad: { seconds: 1, code: 3 },
      saved: { seconds: 1, code: 85, options: { 'unfinished-code': 85 } },
      left: { after: ['saved'] },
    });
    await job.advance(2);
    for (const name of ['good', 'slow', 'bad', 'saved', 'left'])
      run.submit({ [`after-${name}`]: { seconds: 1, after: [name] } });
    run.engine.seal();
    await run.finish();
    expect(job.attempts.slice(4).map(({ name, launchedAt }) => [name, launchedAt])).toEqual([
      ['after-good', 2],
      ['after-slow', 9],
    ]);
    expect(run.events('skipped')).toMatchObject([
      { steps: [{ name: 'after-bad' }], because: { name: 'bad' } },
    ]);
  });

  test('a stop ends a run that was never sealed', async () => {
    const run = new FakeJob().open();
    run.engine.stop(signal('SIGTERM'));
    expect(await run.finish()).toBe(143);
  });
});

describe('cancel', () => {
  test('a running step is not retried, its dependents are skipped, and so the run does not exit 0', async () => {
    const job = new FakeJob();
    const run = job.run({
      a: { onSignal: 0, options: { retries: 3 } },
      next: { after: ['a'] },
      other: { seconds: 5 },
    });
    await job.advance(1);
    expect(run.cancel('a')).toBe(true);
    expect(await run.finish()).toBe(143);
    expect(run.states).toEqual({ a: 'stopped', next: 'skipped', other: 'succeeded' });
    expect(job.attemptsOf('a').map(({ signals }) => signals)).toEqual([['SIGTERM']]);
    expect(run.cancel('other')).toBe(false);
  });

  test.each([
    [false, 143],
    [true, 0],
  ])('with no other step, an earlier success (%s) decides the exit code', async (hasEarlierSuccess, code) => {
    const job = new FakeJob();
    const run = job.run({ a: {} }, { hasEarlierSuccess });
    await job.advance(1);
    run.cancel('a');
    expect(await run.finish()).toBe(code);
  });

  test('a queued step never starts, and gives up its turn', async () => {
    const job = new FakeJob();
    const run = job.run({ a: { seconds: 50 }, wide: { ranks: 12 }, dependent: { after: ['a'] } });
    await job.advance(1);
    expect(run.ledger.waiter.name).toBe('wide');
    run.cancel('wide');
    run.cancel('dependent');
    await job.advance(0);
    expect(run.ledger.waiter).toBeUndefined();
    expect(await run.finish()).toBe(0);
    expect(run.states).toEqual({ a: 'succeeded', wide: 'stopped', dependent: 'stopped' });
    expect(job.attempts).toHaveLength(1);
  });

  test('a step that is already being stopped at its time limit is not retried', async () => {
    const job = new FakeJob();
    const run = job.run({ a: { seconds: 7, onSignal: 'ignore', options: { time: 5, retries: 1 } } });
    await job.advance(6);
    run.cancel('a');
    await run.finish();
    expect(run.endOf('a').outcome.cause).toEqual({ kind: 'cancelled' });
    expect(job.attempts).toHaveLength(1);
  });

  test('a step whose ranks have ended by themselves still succeeds', async () => {
    const job = new FakeJob();
    const run = job.run({ a: { seconds: 1, drainSeconds: 2 } });
    await job.advance(2);
    run.cancel('a');
    await run.finish();
    expect(run.states).toEqual({ a: 'succeeded' });
  });
});

describe('stop', () => {
  test.each([
    ['SIGTERM', 143],
    ['SIGHUP', 129],
    ['SIGUSR1', 138], // as with --stop-on USR1
  ])(
    '%s is passed on, starts nothing more, and leaves a step that exits 0 unfinished',
    async (name, code) => {
      const job = new FakeJob();
      const run = job.run({ tidy: { ranks: 12, onSignal: 0, options: { retries: 1 } }, queued: {} });
      await job.advance(1);
      run.engine.stop(signal(name));
      expect(await run.finish()).toBe(code);
      expect(job.attempts.map(({ signals }) => signals)).toEqual([[name]]);
      expect(run.states).toEqual({ tidy: 'stopped' });
      expect(run.endOf('tidy').outcome.cause).toMatchObject({ kind: 'run-stopped', exitCode: 0 });
    },
  );

  test.each([
    ['SIGINT', 2],
    ['SIGTERM', 31],
  ])(
    'after Ctrl-C, a %s has the steps killed at %i s: only a second Ctrl-C ends the grace',
    async (name, at) => {
      const job = new FakeJob();
      const run = job.run({ deaf: { onSignal: 'ignore' } });
      await job.advance(1);
      run.engine.stop(signal('SIGINT'));
      await job.advance(1);
      run.engine.stop(signal(name));
      expect(await run.finish()).toBe(130);
      expect(job.attempts[0].killedAt).toBe(at);
    },
  );

  test("--fail-fast stops the others after the last retry, and exits with the failed step's code", async () => {
    const job = new FakeJob();
    const run = job.run(
      { bad: { seconds: 1, code: 3, options: { retries: 1 } }, other: {} },
      { failFast: true },
    );
    expect(await run.finish()).toBe(3);
    expect([run.states, job.clock.now()]).toEqual([{ bad: 'failed', other: 'stopped' }, 2]);
  });
});

describe('a signal that is only passed on', () => {
  test.each([
    { seconds: 100, jobEndsAt: undefined, doubtful: true },
    { seconds: 200, jobEndsAt: undefined, doubtful: undefined },
    { seconds: 200, jobEndsAt: 600, doubtful: true },
  ])('%j', async ({ seconds, jobEndsAt, doubtful }) => {
    const job = new FakeJob();
    const run = job.run(
      { a: { seconds, onSignal: 'ignore' }, next: { seconds: 1, after: ['a'] } },
      { jobEndsAt },
    );
    await job.advance(1);
    run.engine.passOn('SIGUSR1');
    expect(await run.finish()).toBe(doubtful ? 75 : 0);
    expect(job.attempts[0].signals).toEqual(['SIGUSR1']);
    expect(run.states).toEqual(doubtful ? { a: 'stopped' } : { a: 'succeeded', next: 'succeeded' });
    expect(run.endOf('a').outcome.doubtful).toBe(doubtful);
  });

  test('it also goes to a step whose ranks have yet to be heard from', async () => {
    const job = new FakeJob();
    const run = job.run({ a: { launchSeconds: 3, seconds: 10, onSignal: 'ignore' } });
    await job.advance(1);
    run.engine.passOn('SIGUSR1');
    await run.finish();
    expect(job.attempts[0].signals).toEqual(['SIGUSR1']);
  });
});

describe('--unfinished-code', () => {
  const saves = { seconds: 1, code: 85, options: { 'unfinished-code': 85, retries: 2 } };

  test('no retry, no dependents and no --fail-fast, and the run exits with it', async () => {
    const job = new FakeJob();
    const run = job.run({ saves, next: { after: ['saves'] }, other: { seconds: 5 } }, { failFast: true });
    expect(await run.finish()).toBe(85);
    expect(run.states).toEqual({ saves: 'stopped', other: 'succeeded' });
    expect(run.endOf('saves').outcome.cause).toEqual({ kind: 'saved-work', code: 85 });
    expect(job.attempts).toHaveLength(2);
  });

  test("a failure's code comes first", async () => {
    expect(await new FakeJob().run({ saves, bad: { seconds: 2, code: 3 } }).finish()).toBe(3);
  });

  test('a step that answers a stop with it has saved its work', async () => {
    const job = new FakeJob();
    const run = job.run({ saves: { ...saves, seconds: 50, onSignal: 85 } });
    await job.advance(1);
    run.engine.stop(signal('SIGUSR1'));
    expect(await run.finish()).toBe(138);
    expect(run.endOf('saves').outcome.cause.kind).toBe('saved-work');
  });
});
