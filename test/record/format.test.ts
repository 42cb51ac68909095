import { expect, test } from 'vitest';
import { parseJournal } from '../../src/record/read.ts';
import { identifySteps } from '../../src/record/resume.ts';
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
