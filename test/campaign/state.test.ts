import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expandNumbers, rangesOf } from '../../src/base/lists.ts';
import { addRun } from '../../src/campaign/add-run.ts';
import { AttemptIndex } from '../../src/campaign/attempts.ts';
import { beforeOf, stateOf } from '../../src/campaign/state.ts';

const [OK, FAILED] = [
  { state: 'succeeded', code: 0 },
  { state: 'failed', code: 1 },
];
const CANCELLED = { state: 'stopped', code: 143, cause: { kind: 'cancelled' } };
const STEP = { name: 'a', key: 'a', fingerprint: 'v1' };

/** A run that started at `at` and had one step, with an attempt unless `attempt` is null. */
function run(at, step = {}, attempt = {}, header = {}) {
  const launch = { step: 0, claim: `c${at}`, launchedAt: at, shares: [], outcome: OK, ...attempt };
  return {
    ...{ id: `r${at}`, startedAt: at, lastAt: at, list: 'list', interrupted: [], changes: [], ...header },
    steps: [{ ...STEP, outcome: attempt ? launch.outcome : undefined, ...step }],
    attempts: attempt ? [launch] : [],
  };
}

function stateAfter(runs, { step = {}, before = [], present = undefined } = {}) {
  const attempts = new AttemptIndex();
  for (const one of runs) addRun(attempts, one);
  return stateOf(
    { ...STEP, ...step },
    beforeOf(before),
    attempts,
    present && { changedInputs: [], ...present },
  );
}

const success = (key, claim, launchedAt = 0) => ({ key, success: { claim, launchedAt } });
const writing = (outputs) => ({ outputs });
const [row4, row5] = ['4', '5'].map((k) => ({ key: `k=${k}`, fingerprint: k, nameKey: 'S1' }));
const [x1, y1] = [success('x', 'x1'), success('y', 'y1')];
const afterBoth = run(1, {}, { follows: beforeOf([x1, y1]).follows });
const NOT_NOTED = { follows: null };
const OTHER = { list: 'other' };

const CASES = [
  ['it never ran', 'new', []],
  ['it succeeded', 'done', [run(1)]],
  ['its newest attempt failed', 'unfinished', [run(1), run(2, {}, { outcome: FAILED })]],
  ['its newest attempt has no end', 'unfinished', [run(1), run(2, {}, { outcome: undefined })]],
  [
    'its newest attempt is in an older run',
    'done',
    [run(1, {}, { launchedAt: 5 }), run(2, {}, { outcome: FAILED })],
  ],
  ['a later run never started it', 'done', [run(1), run(2, {}, null)]],
  ['a later run skipped it', 'done', [run(1), run(2, { outcome: { state: 'skipped', code: 0 } }, null)]],
  [
    'a later attempt lost its worker',
    'unfinished',
    [run(1), run(2, {}, null, { interrupted: run(2, {}, { outcome: undefined }).attempts })],
  ],
  ['a later run cancelled it in the queue', 'cancelled', [run(1), run(2, { outcome: CANCELLED }, null)]],
  ['--rerun undid the cancel', 'rerun', [run(1, {}, { outcome: CANCELLED }), run(2, { rerun: true }, null)]],
  ['--rerun named it, and the run was cut', 'rerun', [run(1), run(2, { rerun: true }, null)]],
  [
    'another task of the array had rerun it',
    'done',
    [run(1, { rerunIn: '7' }), run(2, { rerun: true, rerunIn: '7' }, null)],
  ],
  [
    'a later run may have started it, by a damaged record',
    'damaged',
    [run(1), run(2, {}, null, { isDamaged: true })],
  ],
  ['it was edited', 'changed', [run(1, { fingerprint: 'v0' })]],
  ['it was edited, and edited back', 'changed', [run(1), run(2, { fingerprint: 'v2' })]],
  [
    'another version outlasted it',
    'changed',
    [run(1, { fingerprint: 'v2' }, { endedAt: 9 }), run(2, {}, { endedAt: 3 })],
  ],
  ['its row has since had another value', 'changed', [run(1, row4), run(2, row5)], { step: row4 }],
  ['its row had another value before', 'done', [run(1, row4), run(2, row5)], { step: row5 }],
  ['a step with no name of its own ran beside it', 'done', [run(1), run(2, { key: 'b', fingerprint: 'b' })]],
  ['an input has changed', 'inputs-changed', [run(1)], { present: { changedInputs: ['input'] } }],
  ['a file that it writes is gone', 'output-missing', [run(1)], { present: { missingOutput: () => 'out' } }],
  [
    'another step wrote its output',
    'overwritten',
    [run(1, {}, writing({ writes: ['o'] })), run(2, { key: 'b' }, writing({ streams: ['o'] }), OTHER)],
  ],
  [
    'a step of its own list has the file in common',
    'done',
    [run(1, {}, writing({ streams: ['o'] })), run(2, { key: 'b' }, writing({ streams: ['o'] }))],
  ],
  [
    'another step appended to it',
    'done',
    [run(1, {}, writing({ streams: ['o'] })), run(2, { key: 'b' }, writing({ logs: ['o'] }), OTHER)],
  ],
  [
    'its log was begun anew',
    'overwritten',
    [
      run(1, {}, writing({ logs: ['o'] })),
      run(2, { key: 'b' }, null, { changes: [{ type: 'emptied', logs: ['o'] }] }),
    ],
  ],
  [
    'that path was in another folder',
    'done',
    [
      run(1, {}, writing({ writes: ['o'] }), { cwd: '/a' }),
      run(2, { key: 'b' }, writing({ writes: ['o'] }), { ...OTHER, cwd: '/b' }),
    ],
  ],
  [
    'another step copied the same text',
    'done',
    [
      run(1, {}, writing({ copies: { in: 'x' } })),
      run(2, { key: 'b' }, writing({ copies: { in: 'x' } }), OTHER),
    ],
  ],
  [
    'another step copied another text',
    'overwritten',
    [
      run(1, {}, writing({ copies: { in: 'x' } })),
      run(2, { key: 'b' }, writing({ copies: { in: 'y' } }), OTHER),
    ],
  ],
  [
    'it failed since, by a clock that is behind',
    'unfinished',
    [run(120), run(2, {}, { outcome: FAILED, lag: 119 }, { lag: 119 })],
  ],
  [
    'a run from before --rerun launched it later',
    'rerun',
    [run(1, {}, { launchedAt: 5 }), run(2, { rerun: true, rerunIn: '7' }, null)],
  ],
  ['the steps before it are the same, in another order', 'done', [afterBoth], { before: [y1, x1] }],
  ['a step before it ran again', 'after-changed', [afterBoth], { before: [x1, success('y', 'y2')] }],
  ['a step before it no longer stands', 'after-changed', [afterBoth], { before: [x1, { key: 'y' }] }],
  ['a step before it was dropped', 'after-changed', [afterBoth], { before: [x1] }],
  ['a step was put before it', 'after-changed', [run(1)], { before: [x1] }],
  [
    'an old record does not say what it followed',
    'done',
    [run(2, {}, NOT_NOTED)],
    { before: [success('x', 'x1', 1)] },
  ],
  [
    'by an old record, a step before it ran later',
    'after-changed',
    [run(2, {}, NOT_NOTED)],
    { before: [success('x', 'x3', 3)] },
  ],
  ['only a run that found it done is left', 'done', [run(2, { kept: true, keptAttempt: ['c1', 1] }, null)]],
  [
    'it failed after the attempt that a run found done',
    'unfinished',
    [run(2, {}, { outcome: FAILED }), run(3, { kept: true, keptAttempt: ['c1', 1] }, null)],
  ],
];

describe('the state of a step, whichever record is read first', () => {
  test.each(CASES)('%s: %s', (_, kind, runs, now?) => {
    expect([stateAfter(runs, now).kind, stateAfter(runs.toReversed(), now).kind]).toEqual([kind, kind]);
  });
});

test('ranges give back their indexes', () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(40)), (indexes) => {
      expect(expandNumbers(rangesOf(indexes) ?? '')).toEqual(indexes.toSorted((a, b) => a - b));
    }),
  );
});
