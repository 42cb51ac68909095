import { expect, test } from 'vitest';
import { identifySteps } from '../../src/campaign/fingerprint.ts';
import { parseJournal } from '../../src/record/replay.ts';
import { fixture } from '../rig/fixtures.ts';
import { sh } from '../rig/local.ts';
import { requestOf } from '../rig/steps.ts';

const JOURNAL = fixture('records/format-1/journal.jsonl');

test('a record of format 1 opens whole', async () => {
  const [run] = parseJournal(JOURNAL, 'journal.jsonl');
  expect(run.steps.map(({ name, outcome }) => [name, outcome.state])).toEqual([
    ['a', 'succeeded'],
    ['b', 'succeeded'],
    ['flaky', 'failed'],
    ['last', 'skipped'],
  ]);
  expect(run.attempts.map(({ name, hosts, ranks }) => [name, hosts, ranks.length])).toEqual([
    ['a', 'n[8,8,8,8-9,9]', 6],
    ['b', 'n[9,9-10,10,10,10]', 6],
    ['flaky', expect.any(String), 1],
    ['flaky', expect.any(String), 1],
  ]);
  const ran = await sh('costep verify --run $PROJECT/fixtures/records/format-1 --sacct-wait 0 --json');
  expect(JSON.parse(ran.out)).toMatchObject({
    planHeld: true,
    jobs: [{ verdict: 'partial', peakConcurrency: 2 }],
  });
});

test('a step keeps its identity from release to release, or --resume would run it again', async () => {
  const steps = identifySteps(
    await requestOf('-n2 --gpus-per-task=1 --env A=1 app x --and -J named -N1 --gres=gpu:2 -o out app'),
    '/run',
  );
  expect(steps.map(({ key, fingerprint }) => `${key} ${fingerprint}`)).toMatchInlineSnapshot(`
    [
      "3jpe9SDv-LlWiJOe 36gt7oD0Y7SO7Bb-",
      "Gnu7VqJrRiUB0DjY MNhFIHZz0kj3WmNH",
    ]
  `);
});

test('a journal cut at any byte calls no step done that the whole one does not', () => {
  const done = (text) =>
    parseJournal(text, 'journal.jsonl').flatMap(({ steps }) =>
      steps.filter(({ outcome }) => outcome?.state === 'succeeded'),
    ).length;
  for (let length = 0; length <= JOURNAL.length; length += 7) {
    const cut = JOURNAL.slice(0, length);
    expect(done(cut)).toBe(cut.match(/"succeeded".*"at":[\d.]+\}/g)?.length ?? 0);
  }
});

test('a record of a later format is refused by name', () => {
  expect(() => parseJournal(JOURNAL.replace('"format":1', '"format":99'), 'journal.jsonl')).toThrow(
    'has format 99',
  );
});

test('a record of format 1 is reported', async () => {
  const ran = await sh('costep report $PROJECT/fixtures/records/format-1 --json');
  expect(JSON.parse(ran.out).steps).toMatchObject([
    { name: 'a', state: 'succeeded', attempts: 1, job: '2', step_id: '0', nodes: 'n[8-9]', ranks: 6 },
    { name: 'b', state: 'succeeded', attempts: 1 },
    { name: 'flaky', state: 'failed', attempts: 2, reason: expect.stringContaining('exited with code') },
    { name: 'last', state: 'skipped', attempts: 0, exit_code: null },
  ]);
});

test('a run that release 1.0.0 recorded is resumed, and its record is only added to', async () => {
  const released = fixture('records/format-1-local/journal.jsonl');
  const ran = await sh(
    `LOG=$PWD/log MENDED=1 costep run --run-dir record --resume -Q -D / -J a sh -c 'echo a >>$LOG' \\
       --and -D / sh -c 'echo b >>$LOG' --and -D / -J c sh -c 'echo c >>$LOG; test -n "$MENDED"'
     costep report record --csv | cut -d, -f2,4 | xargs`,
    { 'record/journal.jsonl': released },
  );
  expect(ran.folder.lines('log')).toEqual(['c']);
  expect(ran.out).toBe('state,attempts succeeded,1 succeeded,1 succeeded,2\n');
  expect(ran.folder.read('record/journal.jsonl').startsWith(released)).toBe(true);
});

test("the journal has each end's cause beside its text", async () => {
  const ran = await sh('costep run --run-dir record -f steps.yaml', {
    'steps.yaml': `steps:
      - { name: a, command: exit 3 }
      - { name: b, after: a, command: "true" }
      - { name: c, time: 1s, command: sleep 60 }
      - { name: d, unfinished-code: 85, command: exit 85 }`,
  });
  const [run] = parseJournal(ran.folder.read('record/journal.jsonl'), 'journal.jsonl');
  expect(run.steps.map(({ outcome }) => outcome)).toEqual([
    { state: 'failed', code: 3, cause: { kind: 'exited', code: 3 }, detail: 'it exited with code 3' },
    {
      state: 'skipped',
      code: 0,
      cause: { kind: 'dependency', step: 'a' },
      detail: 'it comes after a, which did not succeed',
    },
    {
      state: 'timed-out',
      code: 124,
      cause: { kind: 'time-limit', seconds: 1 },
      detail: 'it reached its time limit of 1s',
    },
    {
      state: 'stopped',
      code: 85,
      cause: { kind: 'saved-work', code: 85 },
      detail: 'it saved its work and exited with code 85',
    },
  ]);
});
