import { describe, expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

const unreachable = (hosts) => ({
  launchSeconds: 0.5,
  turnedAway: { kind: 'unreachable', hosts, reason: '' },
});
const onHost = (job, host) => job.attempts.filter(({ hosts }) => hosts.includes(host));

describe('nodes', () => {
  test.each([[['n1']], [[]]])(
    'a node that fails launches is set aside, and its steps go elsewhere with no retry (srun names %j)',
    async (named) => {
      const job = new FakeJob(3, 1);
      job.onLaunch = ({ placement }) => (placement.hosts.includes('n1') ? unreachable(named) : undefined);
      const run = job.run(many('s', 12, { seconds: 2 }));
      expect(await run.finish()).toBe(0);
      expect(run.events('hosts-set-aside')).toMatchObject([{ hosts: ['n1'] }]);
      expect(onHost(job, 'n1')).toHaveLength(3);
      expect(job.clock.pendingTimers).toBe(0);
    },
  );

  test('a node that was set aside is tried again after ten minutes', async () => {
    const job = new FakeJob(2, 1);
    job.onLaunch = ({ placement }) =>
      placement.hosts.includes('n1') && job.clock.now() < 100 ? unreachable(['n1']) : undefined;
    await job.run(many('s', 2, { seconds: 1000 })).finish();
    expect(onHost(job, 'n1').map(({ launchedAt }) => launchedAt)).toEqual([0, 0.5, 1, 601.5]);
  });

  test('a lost node gets nothing more, and a step that no longer fits is ended at once', async () => {
    const job = new FakeJob(2, 1);
    job.site.healthSeconds = 2;
    const run = job.run({
      victim: { seconds: 5, options: { retries: 1 } },
      other: { seconds: 5 },
      wide: { ranks: 2 },
      queued: { seconds: 1 },
    });
    await job.advance(1);
    job.site.lostHosts.add('n1');
    job.attempts[0].end(137, { kind: 'node-failure', reason: 'Node failure on n1' }, true);
    expect(await run.finish()).toBe(1);
    expect(run.states).toEqual({
      victim: 'succeeded',
      other: 'succeeded',
      wide: 'not-started',
      queued: 'succeeded',
    });
    expect(run.endOf('wide')).toMatchObject({ at: 3, outcome: { cause: { kind: 'too-few-nodes' } } });
    expect(onHost(job, 'n1')).toHaveLength(1);
  });

  test.each([
    { knows: 'narrow', ranks: 6, state: 'not-started' },
    { knows: 'wide', ranks: 2, state: 'succeeded' },
  ])(
    'a step does not starve when only one process knows of a lost node: %j',
    async ({ knows, ranks, state }) => {
      const job = new FakeJob(3, 2);
      const isWise = knows === 'wide';
      const onN1 = { victim: { ranks: 2, shape: { only: ['n1'] } } };
      const narrow = job.open();
      const wide = job.open();
      (isWise ? wide : narrow).submit(onN1);
      await job.advance(1);
      narrow.submit(many('s', 200, (n) => ({ seconds: 3 + (n % 7) / 7 })));
      await job.advance(1);
      wide.submit({ wide: { ranks, seconds: 1 } });
      await job.advance(5);
      job.site.lostHosts.add('n1');
      job.onLaunch = ({ placement }) => (placement.hosts.includes('n1') ? unreachable(['n1']) : undefined);
      job.attempts[0].end(137, { kind: 'node-failure', reason: '' }, true);
      await job.advance(15);
      expect(wide.states.wide).toBe(state);
    },
  );

  test('a node that Slurm calls healthy is kept, whatever the step said', async () => {
    const job = new FakeJob(1, 1);
    const run = job.run({ a: {}, b: { seconds: 1 } });
    await job.advance(1);
    job.attempts[0].end(137, { kind: 'node-failure', reason: 'Node failure on n1' }, true);
    await run.finish();
    expect([run.states.b, run.events('hosts-lost')]).toEqual(['succeeded', []]);
  });
});

test('once the job is cancelled nothing more is launched, and no step is blamed', async () => {
  const job = new FakeJob(1, 2);
  const run = job.run(many('s', 50, { seconds: 5, options: { retries: 3 } }));
  await job.advance(4);
  job.site.endState = 'CANCELLED';
  job.onLaunch = () => ({ turnedAway: { kind: 'refused', reason: 'Job has expired', isTransient: false } });
  expect(await run.finish()).toBe(143);
  expect(run.engine.stoppedBy).toEqual({ kind: 'job-ended', state: 'CANCELLED' });
  expect(job.attempts).toHaveLength(4);
  expect(Object.values(run.states)).not.toContain('failed');
});

describe('ulimits', () => {
  const ULIMIT = { turnedAway: { kind: 'ulimit', resource: 'processes' } };

  test('fewer steps run at once, and that is said once', async () => {
    const job = new FakeJob(1, 60);
    const fitting = new Set();
    job.onLaunch = ({ claim }) => {
      if (job.live.filter(({ assignment }) => fitting.has(assignment.claim)).length >= 7) return ULIMIT;
      fitting.add(claim);
      return undefined;
    };
    const run = job.run(many('s', 60, { seconds: 10 }));
    expect(await run.finish()).toBe(0);
    expect(run.events('throttled')).toHaveLength(1);
    expect(job.clock.now()).toBe(90);
  });

  test('steps that all fail because they started together run one at a time', async () => {
    const job = new FakeJob();
    expect(await job.run(many('s', 3, { seconds: 1, first: [ULIMIT] })).finish()).toBe(0);
  });

  test('a step that fails even alone has failed', async () => {
    const run = new FakeJob().run(many('s', 3, ULIMIT));
    await run.finish();
    expect(run.states).toEqual({ s0: 'failed', s1: 'failed', s2: 'failed' });
  });
});

test("the network's limit on a node's steps is learned from the steps that it turns away", async () => {
  const job = new FakeJob(2, 8);
  const admitted = new Set();
  job.onLaunch = ({ claim, placement: { hosts } }) => {
    const there = job.live.filter((one) => one.hosts[0] === hosts[0] && admitted.has(one.assignment.claim));
    if (there.length >= 3)
      return { launchSeconds: 0.1, turnedAway: { kind: 'interconnect-full', reason: '' } };
    admitted.add(claim);
    return undefined;
  };
  const run = job.run(many('s', 30, { seconds: 10 }));
  expect(await run.finish()).toBe(0);
  expect(run.events('steps-per-node')).toEqual([{ type: 'steps-per-node', limit: 3 }]);
  expect(run.events('requeued')).toHaveLength(10);
  expect(job.clock.now()).toBe(50);
});

test('a file that a launch needs and cannot write halts the run, and the step stays unstarted', async () => {
  const turnedAway = { kind: 'cannot-write', path: 'hostfile', reason: 'the disk is full' };
  const run = new FakeJob(1, 2).run({ a: { seconds: 5 }, b: { turnedAway }, c: {} });
  expect(await run.finish()).toBe(74);
  expect(run.states).toEqual({ a: 'succeeded' });
});

describe("srun's ports", () => {
  const NO_PORT = {
    launchSeconds: 0.1,
    turnedAway: { kind: 'port-taken', reason: 'Address already in use' },
  };

  test("steps wait for those of the run's own that have them, however long, and use no retry", async () => {
    const job = new FakeJob();
    const withPorts = new Set();
    job.onLaunch = ({ claim }) => {
      if (job.live.filter(({ assignment }) => withPorts.has(assignment.claim)).length >= 3) return NO_PORT;
      withPorts.add(claim);
      return undefined;
    };
    const run = job.run(many('s', 9, { seconds: 1000 }));
    expect(await run.finish()).toBe(0);
    expect(run.events('throttled')).toMatchObject([{ resource: 'ports' }]);
    expect(job.clock.now()).toBeLessThan(3005);
  });

  test('a step says that it waits for those of other processes, and gives up in the end', async () => {
    const run = new FakeJob().run({ a: NO_PORT });
    expect(await run.finish()).toBe(124);
    expect(run.events('waiting')).toMatchObject([{ wait: { kind: 'port' }, limitSeconds: 600 }]);
  });
});

test.each([
  { launchTimeout: undefined, time: undefined, endsAt: 600 },
  { launchTimeout: 3, time: undefined, endsAt: 3 },
  { launchTimeout: 1800, time: 60, endsAt: 901 },
  { launchTimeout: 0, time: undefined, endsAt: 901 },
])('--launch-timeout bounds a launch that takes 900 s: %j', async ({ launchTimeout, time, endsAt }) => {
  const job = new FakeJob();
  const run = job.run({ a: { launchSeconds: 900, seconds: 1, options: { time } } }, { launchTimeout });
  expect([await run.finish(), run.endOf('a').at]).toEqual([endsAt > 900 ? 0 : 124, endsAt]);
  expect(run.events('slow')).toHaveLength(1);
});

test('a step that a leaving worker keeps out is launched again under the same claim', async () => {
  const job = new FakeJob(1, 1);
  const early = { launchSeconds: 0.1, turnedAway: { kind: 'refused', reason: 'busy', isTransient: true } };
  const run = job.run(
    { a: { seconds: 1, first: [early, early] }, b: { seconds: 1 } },
    { waitsForWorkers: true },
  );
  expect(await run.finish()).toBe(0);
  expect(job.attempts.map(({ name }) => name)).toEqual(['a', 'a', 'a', 'b']);
  expect([run.events('launched').length, run.events('requeued')]).toEqual([2, []]);
});
