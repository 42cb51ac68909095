import { afterEach, expect, test, vi } from 'vitest';
import { LiveReport } from '../../src/report/live.ts';
import { Tally } from '../../src/report/tally.ts';
import { FakeJob, many } from './fakes/job.ts';

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** The lines that a run of fake steps writes to a log. The log's timers keep time with the job's. */
async function logOf(specs, options = {}, prepare = (_job) => {}) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'], now: 0 });
  const lines = [];
  vi.spyOn(process.stderr, 'write').mockImplementation((text) => lines.push(text) > 0);
  const [job, tally] = [new FakeJob(), new Tally()];
  const live = new LiveReport({ lone: false, options, resumeCommand: '' });
  live.start(tally);
  job.clock.onRest = () => vi.advanceTimersByTime(job.clock.now() * 1000 - Date.now());
  job.onEvent = (event) => {
    tally.hear(event);
    live.tell(event);
  };
  prepare(job);
  await job.run(specs, { jobEndsAt: 1000 }).finish();
  live.close();
  return lines;
}

const sweep = (steps) => many('s', steps, (n) => ({ seconds: 3, code: Number(n === 150) }));
const matching = (lines, pattern) => lines.filter((line) => pattern.test(line));

test("a sweep's log has its failure and its progress", async () => {
  const lines = await logOf(sweep(400));
  expect(matching(lines, /s150 failed/)).toHaveLength(1);
  expect(matching(lines, /\d+ done, .*running, \d+ waiting/)).toHaveLength(3);
  expect(lines).toHaveLength(4);
  expect(vi.getTimerCount()).toBe(0);
});

test.each([
  { steps: 3, options: {} },
  { steps: 400, options: { verbose: true } },
])('each start and end is logged for a few steps, and with -v: %j', async ({ steps, options }) => {
  expect(matching(await logOf(sweep(steps), options), / (started|succeeded|failed)/)).toHaveLength(2 * steps);
});

test("a sweep's wait is told where another process is in its way, and a single step's always", async () => {
  const other = (job) => job.run({ other: { ranks: 12, seconds: 5 } });
  expect(matching(await logOf(sweep(20), {}, other), /waits for room/)).toHaveLength(1);
  expect(matching(await logOf({ wide: { ranks: 12, seconds: 1 }, b: { seconds: 1 } }), /waits/)).toHaveLength(
    1,
  );
});

test('steps that lack time get one line between them', async () => {
  const lines = await logOf(many('s', 50, { options: { 'needs-time': 3600 } }));
  expect(lines).toEqual([expect.stringContaining('s0 is left for a later job: it needs 1h (--needs-time)')]);
});

test('the steps whose processes had to be killed share one line', async () => {
  const ending = {
    type: 'ended',
    code: 0,
    cause: { kind: 'completed' },
    lastLines: [],
    killedLeftovers: true,
  };
  const lines = await logOf(many('s', 8, {}), { quiet: true }, (job) =>
    job.clock.after(1, () => job.attempts.map((attempt) => attempt.emit(ending))),
  );
  expect(lines.map((line) => line.replace(/ left processes running, which were killed.*\n/, ''))).toEqual([
    'costep: s0, s1, s2, s3, s4, s5, s6 and s7',
  ]);
});
