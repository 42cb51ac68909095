import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';

test('an after-any step runs once the others have failed, been skipped or been cancelled, and after their retries', async () => {
  const job = new FakeJob();
  const run = job.run({
    good: { seconds: 1 },
    bad: { seconds: 2, code: 3, options: { retries: 1 } },
    skipped: { after: ['bad'] },
    cancelled: {},
    slow: { options: { time: 1 } },
    gather: { seconds: 1, afterAny: ['good', 'bad', 'skipped', 'cancelled', 'slow'] },
    strict: { after: ['bad'], afterAny: ['good'] },
  });
  await job.advance(3);
  run.cancel('cancelled');
  expect(await run.finish()).toBe(124);
  expect(run.states).toMatchObject({ gather: 'succeeded', skipped: 'skipped', strict: 'skipped' });
  expect(job.launchTimes('gather')).toEqual([4]);
});

test.each([
  ['saved its work', { seconds: 1, code: 85, options: { 'unfinished-code': 85 } }],
  ['lacks time', { options: { 'needs-time': 500 } }],
  ['was given up', { turnedAway: { kind: 'refused', reason: 'busy', isTransient: true } }],
])('an after-any step is left for the next run behind one that %s', async (_, first) => {
  const job = new FakeJob();
  const run = job.run({ first, gather: { afterAny: ['first'] } }, { jobEndsAt: 100, maxWait: 5 });
  expect(await run.finish()).not.toBe(0);
  expect([run.states.gather, job.attemptsOf('gather')]).toEqual([undefined, []]);
});

test('in any graph, a step runs exactly when all that it needs succeeded, however late it is submitted', async () => {
  const edges = fc.uniqueArray(fc.tuple(fc.nat(11), fc.boolean()), { maxLength: 3, selector: ([n]) => n });
  const graph = fc.array(fc.record({ fails: fc.boolean(), edges }), { minLength: 1, maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(graph, fc.nat(12), async (steps, cut) => {
      const earlier = (n, isAny) =>
        steps[n].edges.filter(([other, any]) => other < n && any === isAny).map(([other]) => `s${other}`);
      const specs = Object.entries(
        many('s', steps.length, (n) => ({
          seconds: 1,
          code: Number(steps[n].fails),
          after: earlier(n, false),
          afterAny: earlier(n, true),
        })),
      );
      const expected = {};
      for (const [name, { after, code }] of specs) {
        const own = code ? 'failed' : 'succeeded';
        expected[name] = after.every((other) => expected[other] === 'succeeded') ? own : 'skipped';
      }
      const job = new FakeJob();
      const run = job.open();
      run.submit(Object.fromEntries(specs.slice(0, cut)));
      await job.advance(1.5);
      run.submit(Object.fromEntries(specs.slice(cut)));
      run.engine.seal();
      await run.finish();
      expect(run.states).toEqual(expected);
      for (const [name, { after, afterAny }] of specs)
        for (const other of [...after, ...afterAny].flatMap((one) => job.attemptsOf(one)))
          expect(job.launchTimes(name).every((at) => at >= other.endedAt)).toBe(true);
    }),
    { numRuns: 100 },
  );
});
