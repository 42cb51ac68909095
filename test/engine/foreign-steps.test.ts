import { expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

const BUSY = { turnedAway: { kind: 'refused', reason: 'Requested nodes are busy', isTransient: true } };

function foreign(cpus, gpus = 0) {
  return {
    id: '7.0',
    name: 'other',
    hosts: ['n1', 'n2', 'n3'],
    holding: { cpus, gpus },
    mayHoldGpus: gpus > 0,
  };
}

/** A job in which a foreign step holds everything, for as long as it is listed. */
function hogged() {
  const job = new FakeJob();
  job.site.foreign = [foreign(12, 12)];
  job.onLaunch = () => (job.site.foreign.length > 0 ? BUSY : undefined);
  return job;
}

test('a step that only seems to be blocked is started on trial, and then the others follow', async () => {
  const job = new FakeJob();
  job.site.foreign = [foreign(12)];
  const run = job.run(many('s', 3, { ranks: 4, seconds: 100 }));
  expect(await run.finish()).toBe(0);
  expect(job.attempts.map(({ launchedAt }) => launchedAt)).toEqual([1, 1, 1]);
});

test('a foreign step that does hold the job is named and waited for, with ever rarer trials', async () => {
  const job = hogged();
  const run = job.run({ a: { seconds: 1 } });
  await job.advance(300);
  expect(run.events('waiting')).toMatchObject([{ wait: { kind: 'foreign' }, limitSeconds: 600 }]);
  expect(job.attempts.length).toBeLessThan(12);
  job.site.foreign = [];
  expect(await run.finish()).toBe(0);
  expect(job.clock.now()).toBeLessThan(315);
  expect(run.events('begun')).toMatchObject([{ assignment: { attempt: 1 } }]);
});

test('the wait for a foreign step is given up after ten minutes', async () => {
  const run = hogged().run({ a: {} });
  expect(await run.finish()).toBe(124);
  expect(run.endOf('a').outcome.cause).toMatchObject({ kind: 'gave-up', waitedFor: 'foreign' });
  expect(run.endOf('a').at).toBeCloseTo(600, -1);
});

test('a wait that has ended does not count against a later step of that shape', async () => {
  const job = hogged();
  const run = job.run(many('s', 2, { ranks: 12, seconds: 1000 }), { maxParallel: 1 });
  await job.advance(5);
  job.site.foreign = [];
  await job.advance(900);
  job.site.foreign = [foreign(12)];
  await job.advance(200);
  job.site.foreign = [];
  expect(await run.finish()).toBe(0);
});

test("a wide step beside a monitor is not starved by another process's narrow ones", async () => {
  const job = new FakeJob();
  job.site.foreign = [foreign(3)];
  job.run(many('narrow', 300, (n) => ({ seconds: 3 + (n % 7) / 7 })));
  await job.advance(2);
  await job.run({ wide: { ranks: 12, seconds: 1 } }).finish();
  expect(job.launchTimes('wide')[0]).toBeLessThan(12);
});

test('shared steps pass a foreign step with no GPU, and are never tried against one with GPUs', async () => {
  const shared = { a: { ranks: 12, seconds: 1, shape: { hold: 'shared', gpusPerRank: 1 } } };
  const job = new FakeJob();
  job.site.foreign = [foreign(12)];
  expect(await job.run(shared).finish()).toBe(0);
  job.site.foreign = [foreign(3, 3)];
  expect(await job.run(shared, { maxWait: 100 }).finish()).toBe(124);
  expect(job.launchTimes('a')).toEqual([0]);
});

test.each([
  ['the first question', 0],
  ['a later question', 5],
])('when scontrol fails at %s, a foreign step is not forgotten', async (_, at) => {
  const job = new FakeJob();
  job.site.foreign = [foreign(12, 12)];
  const run = job.run({ a: { seconds: 1, shape: { hold: 'shared', gpusPerRank: 1 } } });
  if (at) await job.advance(at);
  job.site.failures = 1;
  await job.advance(30);
  expect([job.site.failures, job.attempts]).toEqual([0, []]);
  job.site.foreign = [];
  expect(await run.finish()).toBe(0);
});

test('when scontrol never answers, steps start all the same', async () => {
  const job = new FakeJob();
  job.site.failures = Infinity;
  expect(await job.run({ a: { seconds: 1 } }).finish()).toBe(0);
  expect(job.launchTimes('a')[0]).toBeLessThan(5);
});

test.each(['Requested nodes are busy', ''])(
  'a step that Slurm keeps turning away with %j backs off, says so, and is given up',
  async (reason) => {
    const job = new FakeJob();
    const run = job.run({ a: { turnedAway: { ...BUSY.turnedAway, reason } } });
    expect(await run.finish()).toBe(124);
    expect(run.events('waiting')).toMatchObject([{ wait: { kind: 'refused', reason } }]);
    expect(job.attempts.length).toBeLessThan(40);
  },
);

test('being turned away once before a long wait for room, and once after it, is no reason to give up', async () => {
  const job = new FakeJob();
  const run = job.run({
    a: { ranks: 12, seconds: 1, first: [BUSY, BUSY, BUSY] },
    b: { ranks: 12, seconds: 1000 },
  });
  expect(await run.finish()).toBe(0);
  expect(job.launchTimes('a').at(-1)).toBeGreaterThanOrEqual(1000);
});

test('a line that Slurm refuses for good exits 125, with no retry', async () => {
  const job = new FakeJob();
  const turnedAway = { kind: 'refused', reason: 'Invalid generic resource', isTransient: false };
  expect(await job.run({ a: { turnedAway, options: { retries: 2 } } }).finish()).toBe(125);
  expect(job.attempts).toHaveLength(1);
});
