import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FakeJob, many } from './fakes/job.ts';
import { Invariants } from './invariants.ts';

const [NODES, CPUS] = [3, 2];
const GRACE = 1;
/** No attempt holds its room for longer: its launch, run, grace and drain, and a question to Slurm. */
const LONGEST_HOLD = 7;
const RUNS = Number(process.env.COSTEP_TEST_SIMULATIONS ?? 60);

const tenths = (min, max) => fc.integer({ min: min * 10, max: max * 10 }).map((n) => n / 10);
const rarely = (values, odds = 8) =>
  fc.oneof({ weight: odds, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary: values });

const mishap = fc.constantFrom(
  { code: 1 },
  { code: 85 },
  { turnedAway: { kind: 'refused', reason: 'busy', isTransient: true } },
  { turnedAway: { kind: 'refused', reason: 'never', isTransient: false } },
  { turnedAway: { kind: 'port-taken', reason: 'in use' } },
  { turnedAway: { kind: 'interrupted', reason: 'its worker died' } },
  { turnedAway: { kind: 'unreachable', hosts: [], reason: 'no answer' } },
);

const step = fc.record({
  ranks: fc.constantFrom(1, 1, 1, 1, 1, 1, 2, 2, 3, NODES * CPUS),
  shape: fc.record({ gpusPerRank: fc.nat(1), plane: fc.nat(1), prefersOneNode: fc.boolean() }),
  launchSeconds: tenths(0, 0.3),
  seconds: tenths(1, 4),
  drainSeconds: tenths(0, 0.5),
  onSignal: fc.constantFrom(143, 0, 85, 'ignore'),
  first: rarely(fc.array(mishap, { minLength: 1, maxLength: 2 })),
  options: fc.record({ retries: fc.nat(1), time: rarely(tenths(1, 4)), 'unfinished-code': fc.constant(85) }),
  /** It comes after the step that is this many before it. */
  back: rarely(fc.integer({ min: 1, max: 9 })),
});

const costep = fc.record({
  startsAt: tenths(0, 5),
  steps: fc.array(step, { minLength: 1, maxLength: 120, size: 'max' }),
  /** The second half of its steps is submitted this much later. */
  restAfter: tenths(0, 20),
  hold: fc.constantFrom('exclusive', 'exclusive', 'shared'),
  failFast: rarely(fc.constant(true), 20),
});

const accident = fc.record({
  at: tenths(0, 90),
  kind: fc.constantFrom(...Array(5).fill('cancel'), 'scancel', 'passOn', 'nodeLoss', 'stop'),
  pick: fc.nat(1000),
});

const scenario = fc.record({
  processes: fc.array(costep, { minLength: 1, maxLength: 3 }),
  accidents: fc.array(accident, { maxLength: 6 }),
  hasEstimates: fc.boolean(),
  healthSeconds: tenths(0, 0.5),
  /** For a process that has the job to itself. */
  pace: fc.constantFrom({}, { maxParallel: 3 }, { stagger: 0.3 }),
});

const pickFrom = (items, pick) => items[pick % items.length];

const ACCIDENTS = {
  cancel: ({ run, pick }) => run.cancel(pickFrom([...run.steps.keys()], pick)),
  scancel: ({ job, pick }) => pickFrom(job.live, pick)?.end(143, { kind: 'scancel' }),
  passOn: ({ run }) => run.engine.passOn('SIGUSR1'),
  stop({ job, run, pick }) {
    const stop = () => run.engine.stop({ kind: 'signal', signal: 'SIGINT' });
    stop();
    if (pick % 2) job.clock.after(GRACE / 2, stop);
  },
  nodeLoss({ job, pick }) {
    const { name } = pickFrom(job.nodeSet.nodes, pick);
    job.site.lostHosts.add(name);
    for (const attempt of job.live.filter(({ hosts }) => hosts.includes(name)))
      attempt.end(137, { kind: 'node-failure', reason: 'lost' }, true);
  },
};

function specsOf({ steps, hold }, prefix, hasEstimates) {
  const specs = many(prefix, steps.length, (n) => {
    const { back, options, shape, ...rest } = steps[n];
    return {
      ...rest,
      shape: { ...shape, hold },
      options: { ...options, estimate: hasEstimates ? rest.seconds : undefined },
      after: back <= n ? [`${prefix}${n - back}`] : [],
    };
  });
  const entries = Object.entries(specs);
  const half = Math.ceil(entries.length / 2);
  return [entries.slice(0, half), entries.slice(half)].map(Object.fromEntries);
}

async function simulate({ processes, accidents, hasEstimates, healthSeconds, pace }) {
  const job = new FakeJob(NODES, CPUS);
  // Ahead of a step that is first in its run, each process has one: it waits for what runs, and then for what backfilled.
  const invariants = new Invariants(job, (2 * processes.length + 1) * LONGEST_HOLD);
  job.site.healthSeconds = healthSeconds;
  job.onLaunch = ({ placement }) =>
    placement.hosts.some((host) => job.site.lostHosts.has(host))
      ? { turnedAway: { kind: 'refused', reason: 'node down', isTransient: true } }
      : undefined;
  const runs = processes.map((process, n) => {
    const run = job.open({ grace: GRACE, failFast: process.failFast, ...(processes.length === 1 && pace) });
    const [first, rest] = specsOf(process, `p${n}-`, hasEstimates);
    job.clock.after(process.startsAt, () => run.submit(first));
    job.clock.after(process.startsAt + process.restAfter, () => {
      run.submit(rest);
      run.engine.seal();
    });
    return run;
  });
  for (const { at, kind, pick } of accidents) {
    const run = pickFrom(runs, pick);
    job.clock.after(at, () => run.steps.size > 0 && ACCIDENTS[kind]({ job, run, pick }));
  }
  await job.advance(100);
  for (const run of runs) await run.finish();
  await job.advance(GRACE);
  invariants.checkEnd(runs);
  return job.attempts.length;
}

test('random steps, failures, node losses and stops break no invariant', async () => {
  let attempts = 0;
  await fc.assert(
    fc.asyncProperty(scenario, async (given) => {
      attempts += await simulate(given);
    }),
    { numRuns: RUNS, endOnFailure: true },
  );
  expect(attempts).toBeGreaterThan(50 * RUNS);
}, 0);
