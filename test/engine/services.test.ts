import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

const service = (more = {}) => ({ readySeconds: 2, ...more, options: { service: true, ...more.options } });
const setup = (more = {}) => ({ seconds: 1, ...more, options: { setup: true } });
const client = (more = {}) => ({ uses: ['db'], seconds: 5, ...more });
const spans = (job, name) => job.attemptsOf(name).map(({ launchedAt, endedAt }) => [launchedAt, endedAt]);

test('a service starts when a client is due, and ends as a success after the last', async () => {
  const job = new FakeJob();
  const run = job.run({
    build: { seconds: 10 },
    db: service(),
    ...many('c', 2, client({ after: ['build'] })),
  });
  expect(await run.finish()).toBe(0);
  expect([spans(job, 'db'), spans(job, 'c1')]).toEqual([[[10, 17]], [[12, 17]]]);
  expect(run.states.db).toBe('succeeded');
});

test('a support step with no client to run never starts', async () => {
  const job = new FakeJob();
  const run = job.run({
    db: service(),
    stage: setup(),
    a: { seconds: 1, code: 3 },
    c: client({ after: ['a'] }),
  });
  expect([await run.finish(), job.attempts.length]).toEqual([3, 1]);
});

test('a service that never gets ready fails, and no client runs', async () => {
  const job = new FakeJob();
  const run = job.run({ db: service({ readySeconds: undefined }), c: client() }, { launchTimeout: 60 });
  expect(await run.finish()).toBe(124);
  expect(run.states).toEqual({ db: 'timed-out', c: 'skipped' });
  expect(run.events('not-ready')).toHaveLength(1);
});

test('a service that dies takes its clients with it, and they use no retry', async () => {
  const job = new FakeJob();
  const db = service({ options: { retries: 1 }, first: [{ seconds: 4, code: 1, drainSeconds: 0.5 }] });
  const run = job.run({
    db,
    load: setup({ uses: ['db'] }),
    slow: client({ uses: ['db', 'load'] }),
    // It meets a closed port before costep has heard of the end.
    quick: client({ first: [{ seconds: 1.8, code: 7 }] }),
  });
  expect(await run.finish()).toBe(0);
  expect(['db', 'load', 'slow', 'quick'].map((name) => job.attemptsOf(name).length)).toEqual([2, 2, 2, 2]);
});

test('a client that exits 0 after its service has died is not believed', async () => {
  const job = new FakeJob();
  const run = job.run({ db: service({ seconds: 4, drainSeconds: 3 }), c: client({ seconds: 3 }) });
  expect(await run.finish()).toBe(1);
  expect([run.endOf('db').outcome.cause.kind, run.states.c]).toEqual(['service-exited', 'skipped']);
});

test('a stop reaches the clients first, and a service before the one that it uses', async () => {
  const job = new FakeJob();
  const run = job.run({
    db: service(),
    pool: service({ uses: ['db'], drainSeconds: 1 }),
    c: client({ uses: ['db', 'pool'], seconds: 99, drainSeconds: 2 }),
  });
  await job.advance(10);
  run.engine.passOn('SIGUSR1');
  run.engine.stop({ kind: 'signal', signal: 'SIGINT' });
  expect(await run.finish()).toBe(130);
  expect(job.attempts.map(({ endedAt, signals }) => [endedAt, signals[0]])).toEqual([
    [13, 'SIGTERM'],
    [13, 'SIGTERM'],
    [12, 'SIGUSR1'],
  ]);
});

test('services do not count for --max-parallel, and leave room for their clients', async () => {
  const job = new FakeJob(1, 4);
  const pairs = { ...many('db', 6, service()), ...many('c', 6, (n) => client({ uses: [`db${n}`] })) };
  expect(await job.run(pairs).finish()).toBe(0);
  expect([job.attempts.length, job.clock.now()]).toEqual([12, 21]);
  expect(await job.run({ db: service(), c: client() }, { maxParallel: 1 }).finish()).toBe(0);
});

test('a step that needs the whole job neither starves the clients nor waits for ever', async () => {
  const job = new FakeJob(1, 4);
  const run = job.run({
    db: service(),
    first: client(),
    whole: { ranks: 4, seconds: 1, after: ['first'] },
    ...many('c', 9, client()),
    last: client({ after: ['whole'] }),
  });
  expect(await run.finish()).toBe(0);
  expect([job.attemptsOf('db').length, run.events('making-room').length]).toEqual([2, 1]);
});

test('a client that no longer fits beside its service is given up, also while another step waits for that room', async () => {
  const job = new FakeJob(3, 2);
  const run = job.run({
    db: service(),
    first: { ranks: 5, seconds: 9 },
    wide: { ranks: 4, seconds: 1 },
    c: client({ ranks: 4 }),
  });
  await job.advance(5);
  job.site.lostHosts.add(job.nodeSet.nodes[2].name);
  job.attemptsOf('first')[0].end(137, { kind: 'node-failure', reason: 'lost' }, true);
  await job.advance(60);
  expect(run.endOf('c')?.outcome.cause).toEqual({ kind: 'too-few-nodes' });
  expect([await run.finish(), run.states.wide]).toEqual([137, 'succeeded']);
});

test("a service that has landed in its clients' way is moved each time that this happens", async () => {
  const job = new FakeJob(2, 4);
  // Beside the three ranks of `early` or `late`, the service gets a CPU on each node.
  const wholeNode = (after) => client({ shape: { cpusPerRank: 4 }, after });
  const run = job.run({
    early: { ranks: 3, seconds: 5 },
    db: service({ ranks: 2 }),
    one: wholeNode([]),
    all: { ranks: 8, seconds: 1, after: ['one'] },
    late: { ranks: 3, seconds: 5, after: ['all'] },
    gate: { seconds: 1, after: ['all'] },
    two: wholeNode(['gate']),
  });
  expect(await run.finish()).toBe(0);
  expect(run.events('making-room').map(({ step }) => step.name)).toEqual(['one', 'all', 'two']);
});

test.for([2, 3])(
  '%i processes whose services together leave no room for a client take turns',
  async (count) => {
    const job = new FakeJob(1, count + 1);
    const runs = Array.from({ length: count }, (_, n) =>
      job.run({ [`db${n}`]: service(), ...many(`c${n}-`, 4, client({ uses: [`db${n}`], ranks: count })) }),
    );
    await job.advance(count * 30);
    expect(job.live).toEqual([]);
    for (const run of runs) expect(await run.finish()).toBe(0);
    const starts = runs.map((_, n) => job.attemptsOf(`db${n}`).length);
    expect(starts.toSorted()).toEqual([1, 2, 3].slice(0, count));
  },
);

test("a service stays up while another process's clients can run beside it", async () => {
  const job = new FakeJob(1, 4);
  const narrow = job.run({ db: service(), ...many('c', 6, client({ ranks: 2 })) });
  const wide = job.run({ llm: service(), w: client({ uses: ['llm'], ranks: 3 }) });
  expect([await narrow.finish(), await wide.finish()]).toEqual([0, 0]);
  expect([job.attemptsOf('db').length, job.attemptsOf('llm').length]).toEqual([1, 1]);
});

test('a cancel of a setup step that has succeeded does not reach its clients', async () => {
  const job = new FakeJob();
  const run = job.run({ stage: setup(), c: client({ uses: ['stage'] }) });
  await job.advance(2);
  expect([run.cancel('stage'), await run.finish(), run.states.c]).toEqual([false, 0, 'succeeded']);
});

test('a job whose clients are all with other jobs starts no service, and leaves without it', async () => {
  const job = new FakeJob();
  const run = job.open();
  run.engine.park(1);
  run.submit({ db: service(), theirs: client(), ours: client() });
  run.onTake = async (steps) => assert.ok(steps.every(({ name }) => name !== 'db'));
  run.engine.seal();
  await job.advance(20);
  expect([run.engine.isIdle, job.live.length]).toEqual([true, 1]);
  run.engine.leaveParked();
  expect([await run.finish(), run.states.db]).toEqual([75, 'succeeded']);
});

const anyService = fc.record({
  ranks: fc.integer({ min: 1, max: 2 }),
  readySeconds: fc.nat(3),
  drainSeconds: fc.nat(2),
  first: fc.array(fc.record({ seconds: fc.integer({ min: 1, max: 9 }), code: fc.nat(1) }), { maxLength: 2 }),
});
const anyStep = fc.record({
  ranks: fc.constantFrom(1, 1, 1, 2, 6),
  seconds: fc.integer({ min: 1, max: 4 }),
  uses: fc.constantFrom(undefined, ['a'], ['b'], ['a', 'b'], ['a', 'onA'], ['stage'], ['stage', 'b']),
  back: fc.nat(5),
});

test('any run ends with every step done, and each client ran wholly beside its ready services', async () => {
  const property = fc.asyncProperty(
    fc.tuple(anyService, anyService, anyService),
    fc.array(anyStep, { minLength: 1, maxLength: 15 }),
    async (services, steps) => {
      const [a, b, onA] = services.map((one) => service({ ...one, options: { retries: 2 } }));
      const specs = many('s', steps.length, (n) => {
        const { ranks, uses, back } = steps[n];
        const after = back > 0 && back <= n ? [`s${n - back}`] : [];
        return { ...steps[n], after, ranks: uses ? Math.min(2, ranks) : ranks };
      });
      const job = new FakeJob(2, 3);
      const ready = new Map();
      job.onEvent = (event) => event.type === 'ready' && ready.set(event.assignment, job.clock.now());
      const run = job.run({ a, b, onA: { ...onA, uses: ['a'] }, stage: setup({ ranks: 2 }), ...specs });
      assert.equal(await run.finish(), 0);
      assert.equal(job.live.length + job.clock.pendingTimers, 0);
      assert.ok(job.attemptsOf('stage').length <= 1);
      for (const [name, { uses = [] }] of Object.entries(specs)) {
        const { launchedAt, endedAt } = job.attemptsOf(name).at(-1);
        const serves = (one) =>
          one.name === 'stage'
            ? one.endedAt <= launchedAt
            : ready.get(one.assignment) <= launchedAt && one.endedAt >= endedAt;
        assert.equal(run.states[name], 'succeeded');
        for (const used of uses) assert.ok(job.attemptsOf(used).some(serves), `${name} ran without ${used}`);
      }
    },
  );
  await fc.assert(property, { numRuns: Number(process.env.COSTEP_TEST_SIMULATIONS ?? 60) });
});

test('any processes with services of their own all finish', async () => {
  const anyRun = fc.record({
    delay: fc.nat(4),
    ranks: fc.integer({ min: 1, max: 3 }),
    readySeconds: fc.nat(3),
    clients: fc.array(fc.integer({ min: 1, max: 3 }), { minLength: 1, maxLength: 4 }),
    plain: fc.array(fc.constantFrom(1, 6), { maxLength: 1 }),
  });
  const property = fc.asyncProperty(fc.array(anyRun, { minLength: 2, maxLength: 4 }), async (given) => {
    const job = new FakeJob(2, 3);
    const runs = [];
    for (const { delay, ranks, readySeconds, clients, plain } of given) {
      await job.advance(delay);
      const steps = {
        db: service({ ranks, readySeconds }),
        ...many('c', clients.length, (n) => client({ ranks: clients[n] })),
        ...many('p', plain.length, (n) => ({ ranks: plain[n], seconds: 2 })),
      };
      runs.push(job.run(steps));
    }
    await job.advance(300);
    assert.equal(job.live.length, 0);
    for (const run of runs) assert.equal(await run.finish(), 0);
  });
  await fc.assert(property, { numRuns: Number(process.env.COSTEP_TEST_SIMULATIONS ?? 40) });
});

test('--max-wait also bounds the wait of a run that has given way', async () => {
  const job = new FakeJob(1, 3);
  job.run({ db: service(), long: client({ ranks: 2, seconds: 1000 }) });
  const run = job.run({ llm: service(), c: client({ uses: ['llm'], ranks: 2 }) }, { maxWait: 20 });
  await job.advance(60);
  expect(run.events('giving-way')).toHaveLength(1);
  expect(run.states).toEqual({ llm: 'not-started', c: 'skipped' });
});
