import { describe, expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

test('once Slurm says that the job is completing the run stops, and no step that had yet to start has an outcome', async () => {
  const job = new FakeJob(1, 4);
  const run = job.run({ long: {}, ...many('s', 60, { seconds: 3, options: { retries: 2 } }) });
  await job.advance(2);
  const turnedAway = { kind: 'job-ending', reason: 'Job/step already completing or completed' };
  job.onLaunch = ({ serial }) => ({ launchSeconds: serial / 100, turnedAway });
  expect(await run.finish()).toBe(143);
  expect(run.states).toEqual({ long: 'stopped', s0: 'succeeded', s1: 'succeeded', s2: 'succeeded' });
  expect(job.attempts).toHaveLength(7);
});

test.each([
  { after: 1, doubtful: true },
  { after: 1000, doubtful: undefined },
])(
  'an exit with 0 soon after a signal that only the ranks got is doubtful: %j',
  async ({ after, doubtful }) => {
    const job = new FakeJob();
    const run = job.run({ a: { seconds: 1 + after } });
    await job.advance(1);
    job.attempts[0].emit({ type: 'signalled', signal: 'SIGUSR1' });
    await run.finish();
    expect(run.endOf('a').outcome.state).toBe(doubtful ? 'stopped' : 'succeeded');
    expect(run.endOf('a').outcome.doubtful).toBe(doubtful);
  },
);

test('a signal is not passed on to a step whose ranks cannot be running yet', async () => {
  const job = new FakeJob();
  const run = job.run({ a: { launchSeconds: 2, seconds: 1 } });
  await job.advance(1);
  job.attempts[0].isQueued = () => true;
  run.engine.passOn('SIGUSR1');
  expect([await run.finish(), run.endOf('a').outcome.doubtful]).toEqual([0, undefined]);
});

describe('steps that Slurm ends together with their job', () => {
  const ENDS = [
    ['reported as cancelled', (one) => one.end(143, { kind: 'scancel', why: 'time limit' }, true)],
    ['dead of the signal', (one) => [one.emit({ type: 'rank-failed' }), one.end(143)]],
    [
      'left by a launcher that blames no rank',
      (one) => [one.emit({ type: 'rank-failed' }), one.end(1, undefined, true)],
    ],
    ['failing on the signal', (one) => [one.emit({ type: 'signalled', signal: 'SIGTERM' }), one.end(1)]],
  ];
  const steps = { ...many('s', 4, { options: { retries: 2 } }), next: { after: ['s0'] } };

  test.each(ENDS)('are unfinished when they are %s before costep gets a signal', async (_, end) => {
    const job = new FakeJob(1, 2);
    const run = job.run(steps);
    await job.advance(1);
    job.site.endState = 'COMPLETING';
    for (const attempt of job.attempts) end(attempt);
    expect(await run.finish()).toBe(143);
    expect([run.states, job.attempts.length]).toEqual([{ s0: 'stopped', s1: 'stopped' }, 2]);
  });

  test.each(ENDS)(
    "are unfinished when they are %s, and costep's SIGTERM finds them draining",
    async (_, end) => {
      const job = new FakeJob(1, 2);
      const run = job.run(steps);
      await job.advance(1);
      for (const attempt of job.attempts) attempt.emit({ type: 'exited' });
      run.engine.stop({ kind: 'signal', signal: 'SIGTERM' });
      for (const attempt of job.attempts) end(attempt);
      expect(await run.finish()).toBe(143);
      expect(run.states).toEqual({ s0: 'stopped', s1: 'stopped' });
    },
  );

  test('a step that fails by itself just then has still failed', async () => {
    const job = new FakeJob(1, 2);
    const run = job.run(steps);
    await job.advance(1);
    job.attempts[0].emit({ type: 'rank-failed' });
    run.engine.stop({ kind: 'signal', signal: 'SIGTERM' });
    job.attempts[0].end(3);
    await run.finish();
    expect(run.states).toEqual({ s0: 'failed', s1: 'stopped', next: 'skipped' });
  });
});

describe('pre-emption with a GraceTime', () => {
  const signalled = (attempt) => attempt.emit({ type: 'signalled', signal: 'SIGTERM' });

  test.each([
    ['Slurm reports as cancelled', (one) => one.end(143, { kind: 'scancel' }, true), 143],
    ['dies of the signal', (one) => [one.emit({ type: 'rank-failed' }), one.end(143)], 143],
    ['saves and exits 0', (one) => [signalled(one), one.end(0)], 143],
    ['saves and says so', (one) => one.end(85), 85],
    ['loses its worker', (one) => one.end(143, { kind: 'interrupted', reason: '' }, true), 143],
  ])('leaves unfinished a step that %s, and starts no other', async (_, end, code) => {
    const job = new FakeJob(1, 2);
    const options = { retries: 2, 'unfinished-code': 85 };
    const run = job.run({ ...many('s', 5, { options }), next: { after: ['s0'] } });
    await job.advance(1);
    job.site.isPreempted = true;
    end(job.attempts[0]);
    await job.advance(200);
    expect(job.attempts[1]).toMatchObject({ signals: [], killedAt: undefined });
    end(job.attempts[1]);
    expect(await run.finish()).toBe(code);
    expect(run.states).toEqual({ s0: 'stopped', s1: 'stopped' });
    expect([job.attempts.length, run.engine.stoppedBy]).toEqual([2, { kind: 'preempted' }]);
  });

  test('the steps that are left are stopped when costep itself is', async () => {
    const job = new FakeJob();
    const run = job.run(many('s', 2, {}));
    await job.advance(1);
    job.site.isPreempted = true;
    job.attempts[0].end(143);
    await job.advance(1);
    run.engine.stop({ kind: 'signal', signal: 'SIGTERM' });
    expect([await run.finish(), job.attempts[1].signals]).toEqual([143, ['SIGTERM']]);
  });

  test('without it such steps have failed, and Slurm is asked once for them all', async () => {
    const job = new FakeJob();
    const run = job.run(many('s', 12, { seconds: 1, code: 143 }));
    await run.finish();
    expect([new Set(Object.values(run.states)), job.site.healthQuestions]).toEqual([new Set(['failed']), 1]);
  });
});

describe('--needs-time', () => {
  test('steps that lack the time are not started, shorter ones are, and the run exits 75', async () => {
    const job = new FakeJob(1, 1);
    const run = job.run(
      {
        ...many('s', 4, { seconds: 40, options: { 'needs-time': 45 } }),
        next: { after: ['s3'] },
        short: { seconds: 1 },
      },
      { jobEndsAt: 100, failFast: true },
    );
    expect(await run.finish()).toBe(75);
    expect(run.states).toEqual({
      ...{ s0: 'succeeded', s1: 'succeeded', short: 'succeeded' },
      ...{ s2: 'not-started', s3: 'not-started' },
    });
    expect(run.endOf('s2')).toMatchObject({
      at: 56,
      outcome: { cause: { kind: 'needs-time', seconds: 45 } },
    });
  });

  test('with no time limit it holds nothing back', async () => {
    expect(await new FakeJob().run({ a: { seconds: 1, options: { 'needs-time': 1e9 } } }).finish()).toBe(0);
  });

  test('a step whose estimate is more than the time left starts, with a warning', async () => {
    const specs = {
      fits: { seconds: 60, options: { estimate: 60 } },
      late: { seconds: 1, options: { estimate: 60 } },
    };
    const run = new FakeJob(1, 1).run(specs, { jobEndsAt: 100 });
    expect(await run.finish()).toBe(0);
    expect(run.events('short-of-time')).toMatchObject([{ step: { name: 'late' }, secondsLeft: 40 }]);
  });
});
