import { describe, expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

const AT_ONCE = { seconds: 0.2, code: 1 };
const onHost = (job, host) => job.attempts.filter(({ hosts }) => hosts.includes(host));
const failures = (run) => Object.values(run.states).filter((state) => state === 'failed').length;

function withBadNodes(job, ...bad) {
  job.onLaunch = ({ placement }) =>
    placement.hosts.some((host) => bad.includes(host)) ? AT_ONCE : undefined;
  return job;
}

describe('a node on which the program fails', () => {
  test.each([
    { steps: 12, seconds: 5, retries: 2 },
    { steps: 12, seconds: 5, retries: 1 },
    { steps: 60, seconds: 0.5, retries: 1 },
    { steps: 20, seconds: 400, retries: 1 },
  ])('is named, and costs no step: %j', async ({ steps, seconds, retries }) => {
    const job = withBadNodes(new FakeJob(), 'n3');
    const run = job.run(many('s', steps, { seconds, options: { retries } }));
    await job.advance(seconds);
    expect(await run.finish()).toBe(0);
    expect(new Set(run.events('host-failing').map(({ host }) => host))).toEqual(new Set(['n3']));
    const onBadNode = onHost(job, 'n3').map(({ name }) => name);
    expect(new Set(onBadNode).size).toBe(onBadNode.length);
    expect(job.clock.pendingTimers).toBe(0);
  });

  test('does not eat the queue when there are no retries', async () => {
    const job = withBadNodes(new FakeJob(), 'n3');
    const run = job.run(many('s', 200, { seconds: 5 }));
    await run.finish();
    expect(failures(run)).toBe(4);
    expect(run.events('host-failing')[0]).toMatchObject({
      host: 'n3',
      failed: 4,
      succeededElsewhere: 0,
      hasFinalFailure: true,
    });
    expect(run.events('ended').some(({ faultyHost }) => faultyHost === 'n3')).toBe(true);
  });

  test('gives back the retry that a step spent there', async () => {
    const job = withBadNodes(new FakeJob(2, 3), 'n1');
    const options = { retries: 1 };
    const run = job.run({
      ...many('s', 2, { seconds: 1, options }),
      flaky: { seconds: 5, first: [{}, { code: 1 }], options },
    });
    expect(await run.finish()).toBe(0);
    expect(job.attemptsOf('flaky').map(({ assignment }) => assignment.attempt)).toEqual([1, 2, 3]);
  });

  test('is one of two, and both are found', async () => {
    const job = withBadNodes(new FakeJob(6, 4), 'n2', 'n5');
    const run = job.run(many('s', 100, { seconds: 5, options: { retries: 2 } }));
    expect(await run.finish()).toBe(0);
    expect(new Set(run.events('host-failing').map(({ host }) => host))).toEqual(new Set(['n2', 'n5']));
  });

  test('still serves a step that needs it', async () => {
    const job = new FakeJob();
    job.onLaunch = ({ placement, step }) =>
      step.name !== 'wide' && placement.hosts[0] === 'n3' ? AT_ONCE : undefined;
    const steps = many('s', 20, { seconds: 5, options: { retries: 1 } });
    const run = job.run({ ...steps, wide: { ranks: 12, seconds: 1, after: Object.keys(steps) } });
    expect(await run.finish()).toBe(0);
    expect(run.events('host-failing')).not.toEqual([]);
  });

  test('is used again once steps work there', async () => {
    const job = new FakeJob();
    job.onLaunch = ({ placement }) =>
      placement.hosts[0] === 'n3' && job.clock.now() < 30 ? AT_ONCE : undefined;
    const run = job.run(many('s', 200, { seconds: 50, options: { retries: 1 } }));
    expect(await run.finish()).toBe(0);
    expect(onHost(job, 'n3').some(({ ranToItsEnd }) => ranToItsEnd)).toBe(true);
  });
});

describe('steps that fail by their own fault', () => {
  test.each([
    { which: 'all', fails: () => true, retries: 2 },
    { which: 'all', fails: () => true, retries: 0 },
    { which: 'those that land on one node', fails: (n) => n >= 8 && n < 12, retries: 2, steps: 12 },
    { which: 'every third', fails: (n) => n % 3 === 0, retries: 1 },
    { which: 'a run of them beside good ones', fails: (n) => n > 2 && n < 20, retries: 0 },
  ])(
    'get their retries, and no node is blamed: $which, $retries retries',
    async ({ fails, retries, steps = 40 }) => {
      const job = new FakeJob();
      const run = job.run(
        many('s', steps, (n) => ({ ...(fails(n) ? AT_ONCE : { seconds: 5 }), options: { retries } })),
      );
      await run.finish();
      for (let n = 0; n < steps; n++)
        expect(job.attemptsOf(`s${n}`)).toHaveLength(fails(n) ? retries + 1 : 1);
      expect(run.events('host-failing')).toEqual([]);
    },
  );

  test('a retry goes to another node, or after a while back to its own if the others are busy', async () => {
    const flaky = { seconds: 1, first: [{ code: 1 }], options: { retries: 1 } };
    const [idle, busy] = [new FakeJob(2, 1), new FakeJob(2, 1)];
    await idle.run({ flaky }).finish();
    await busy.run({ flaky, long: { seconds: 1000 } }).finish();
    const places = (job) =>
      job.attemptsOf('flaky').map(({ hosts, launchedAt }) => `${hosts} at ${launchedAt}`);
    expect([places(idle), places(busy)]).toEqual([
      ['n1 at 0', 'n2 at 1'],
      ['n1 at 0', 'n1 at 31'],
    ]);
  });

  test('a retry that can go nowhere else starts at once', async () => {
    const job = new FakeJob(2, 1);
    await job.run({ a: { ...AT_ONCE, shape: { only: ['n2'] }, options: { retries: 2 } } }).finish();
    expect(job.launchTimes('a')).toEqual([0, 0.2, 0.4]);
  });
});

describe('--retry-growth', () => {
  const options = { retries: 3, 'retry-growth': 2 };

  test.each([
    { shape: { memoryPerNode: 300 }, code: 253, grown: [300, 600, 1000, 1000] },
    { shape: { memoryPerRank: 300, cpusPerRank: 3 }, code: 137, grown: [300, 600, 999, 999] },
    { shape: { memoryPerNode: 300 }, code: 1, grown: [300, 300, 300, 300] },
    { shape: {}, code: 253, grown: [0, 0, 0, 0] },
  ])(
    'raises the memory after running out of it, up to what a node has: %j',
    async ({ shape, code, grown }) => {
      const job = new FakeJob(1, 4, { memoryMiB: 1000 });
      await job.run({ a: { seconds: 1, code, shape, options } }).finish();
      expect(job.attempts.map(({ shape }) => shape.memoryPerNode + shape.memoryPerRank)).toEqual(grown);
    },
  );

  test('a retry with more memory waits until that much is free', async () => {
    const job = new FakeJob(1, 4, { memoryMiB: 1000 });
    const shape = { memoryPerNode: 400 };
    await job
      .run({ a: { seconds: 1, first: [{ code: 253 }], shape, options }, b: { seconds: 9, shape } })
      .finish();
    expect(job.launchTimes('a')).toEqual([0, 9]);
  });

  test("raises the time limit, up to the job's", async () => {
    const job = new FakeJob();
    const run = job.run({ a: { options: { ...options, time: 10 } } }, { jobEndsAt: 60 });
    await run.finish();
    expect(job.attempts.map(({ assignment }) => assignment.timeLimit)).toEqual([10, 20, 30, 30]);
    expect(run.events('ended')[0].growth).toEqual({ seconds: 20 });
  });
});

test('an attempt that ran until its worker was lost counts as one, and a launch that was turned away does not', async () => {
  const job = new FakeJob();
  const run = job.run({
    a: { seconds: 5, first: [{ turnedAway: { kind: 'refused', reason: '', isTransient: true } }] },
  });
  await job.advance(2);
  job.live[0].end(137, { kind: 'interrupted', reason: 'its worker was killed' });
  expect(await run.finish()).toBe(0);
  expect(job.attempts.map(({ assignment }) => assignment.attempt)).toEqual([1, 1, 2]);
});
