import { expect, test } from 'vitest';
import { parseJournal } from '../../src/record/replay.ts';
import { shortened } from '../../src/record/short.ts';
import { describeClock } from '../../src/report/verdict.ts';
import { judge } from '../../src/verify/verdict.ts';

const WORKER = { id: '1.0', name: 'costep-worker~abcdef', hosts: 'A', start: 0, end: 30, holding: {} };

/** The journal of packed steps on node A, whose clock is an hour ahead, through its short lines. */
function recordOf(steps, header = {}) {
  const lines = steps.flatMap(({ from = 1, to = 10, launcher = 'packed', gpus = [], cpus }, step) => {
    const claim = `abcdef-${step}`;
    const shares = [{ host: 'A', ranks: 1, cores: [step], memoryMiB: 0, gpus: gpus.length > 0 ? ['0'] : [] }];
    const launched = {
      launcher,
      hold: 'shared',
      hosts: 'A',
      shares,
      cpusPerRank: 1,
      gpusPerRank: gpus.length,
    };
    const seen = { rank: 0, host: 'A', pid: 7, cpus: cpus ?? String(step), onlineCpus: '0-7', gpus };
    const ranks = [{ ...seen, start: from + 3600, end: to + 3600 }];
    return [
      [0, { type: 'launched', step, claim, due: 0, ...launched, sharesCpus: false, witnessed: true }],
      [from + 0.002, { type: 'begun', claim, stepId: '0' }],
      [to + 1, { type: 'ended', step, claim, outcome: { state: 'succeeded', code: 0 }, ranks }],
    ];
  });
  const first = { type: 'run', ...header, steps: steps.map((_, i) => ({ name: `s${i}`, key: `k${i}` })) };
  const texts = [[0, first], ...lines].map(([at, entry]) =>
    JSON.stringify({ ...shortened(entry, at), run: 'abcdef', at }),
  );
  return parseJournal(texts.join('\n'), 'journal')[0];
}

function verdictOn(steps, rows = [WORKER], header = {}) {
  return judge([{ job: { id: '1', steps: rows }, runs: [{ record: recordOf(steps, header) }] }]).jobs[0];
}

const codesOf = ({ findings }) => findings.map(({ code }) => code);

test("a packed step's short lines read back whole", () => {
  expect(recordOf([{ gpus: ['nvidia2'] }]).attempts[0]).toMatchObject({
    hold: 'shared',
    due: 0,
    witnessed: true,
    cpusPerRank: 1,
    gpusPerRank: 1,
    shares: [{ host: 'A', ranks: 1, cores: [0], memoryMiB: 0, gpus: ['0'] }],
    ranks: [{ rank: 0, host: 'A', pid: 7, start: 3601, end: 3610, cpus: '0', gpus: ['nvidia2'] }],
  });
});

test("packed steps are timed by their worker, which is no step of the verdict's", () => {
  const same = { gpus: ['nvidia0'], cpus: '3' };
  const job = verdictOn([same, { ...same, from: 10, to: 20 }]);
  expect(job).toMatchObject({ verdict: 'serial', clock: 'workers', planHeld: true, findings: [] });
  expect(job.steps.map(({ name }) => name)).toEqual(['s0', 's1']);
  expect(describeClock(job)).toContain("workers' own clocks; 1 worker was checked against sacct");
  expect(codesOf(verdictOn([same, { ...same, from: 9, to: 20 }]))).toEqual(['gpu-shared', 'core-shared']);
});

test('a worker that sacct contradicts breaks the plan, and one that it lacks is mentioned', () => {
  expect(codesOf(verdictOn([{}], [{ ...WORKER, hosts: 'B' }]))).toEqual(['wrong-worker']);
  expect(codesOf(verdictOn([{}], [{ ...WORKER, end: 3 }]))).toEqual(['wrong-worker']);
  expect(verdictOn([{}], []).note).toBe('sacct has no record of 1 worker');
});

test("a step that keeps srun's name is found in sacct by its number", () => {
  const job = verdictOn([{ launcher: 'srun' }], [{ ...WORKER, name: 'solver' }], { series: 'srun' });
  expect(job.steps).toMatchObject([{ name: 's0', id: '1.0', row: { name: 'solver' } }]);
});
