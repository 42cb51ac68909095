import { expect, test } from 'vitest';
import { judge } from '../../src/verify/verdict.ts';
import { replay } from '../record/replay.ts';

/** Judges one-rank steps on node A, from what each rank reported. */
function findingsOf(...steps) {
  const lines = steps.flatMap(
    ({ from = 0, to = 10, claim, hold = 'exclusive', gpuMiB, ...witness }, step) => {
      const id = claim ?? `abcdef-${step}`;
      const shares = [{ host: 'A', ranks: 1, cores: [step], memoryMiB: 0, gpus: [String(step)], gpuMiB }];
      return [
        {
          at: from,
          type: 'launched',
          step,
          claim: id,
          due: from,
          launcher: 'srun',
          hold,
          hosts: 'A',
          shares,
          cpusPerRank: 1,
          gpusPerRank: 1,
          witnessed: true,
        },
        { at: from, type: 'begun', claim: id },
        {
          at: from,
          type: 'witnessed',
          claim: id,
          ranks: [
            {
              rank: 0,
              host: 'A',
              start: from,
              cpus: '0-7',
              onlineCpus: '0-7',
              gpus: [`nvidia${step}`],
              ...witness,
            },
          ],
        },
        { at: to, type: 'ended', step, claim: id, outcome: { state: 'succeeded', code: 0 } },
      ];
    },
  );
  const header = { at: 0, type: 'run', steps: steps.map((_, i) => ({ name: `s${i}` })) };
  const [record] = replay([header, ...lines].map((line) => ({ ...line, run: 'abcdef' })));
  return judge([{ job: { id: '1', steps: [] }, runs: [{ record }] }]).findings.map(({ code }) => code);
}

const same = { gpus: ['nvidia0'] };

test.each([
  ["a node's clock is an hour off", [{}, { start: 3600 }]],
  [
    "a GPU passes from step to step, and a node's clock is behind",
    [same, { ...same, from: 10, to: 20, start: 2 }],
  ],
  ['Slurm hands a GPU on just before srun exits', [same, { ...same, from: 9.8, to: 20 }]],
  ['the GPU cannot be identified', [{ gpus: undefined }, { gpus: undefined }]],
  [
    'steps share a GPU by memory',
    [
      { ...same, gpuMiB: 1, hold: 'shared' },
      { ...same, gpuMiB: 1, hold: 'shared' },
    ],
  ],
  ['one step is nested in the other', [same, { ...same, claim: 'abcdef-0.ghijkl-0', hold: 'shared' }]],
  ["every step sees all the job's CPUs", [{ cpus: '0-1' }, { cpus: '0-1' }]],
  ['a host is known by its full name', [{ host: 'A.cluster' }]],
])('there is no alarm when %s', (_, steps) => {
  expect(findingsOf(...steps)).toEqual([]);
});

test('a GPU or a core that is held twice is found', () => {
  expect(findingsOf(same, same)).toEqual(['gpu-shared']);
  expect(findingsOf({ cpus: '3' }, { cpus: '3' })).toEqual(['core-shared']);
});
