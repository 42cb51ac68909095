import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { allowForHeldOutput } from '../../src/launchers/srun/held-output.ts';
import { SrunMessageReader } from '../../src/launchers/srun/message-reader.ts';
import { downNodesIn } from '../../src/slurm/health.ts';
import { hasOverlapFlag } from '../../src/slurm/holders.ts';
import { readSrunMessage } from '../../src/slurm/messages.ts';

function verdictOn(name, ranks = 6) {
  const text = readFileSync(new URL(`../../fixtures/slurm-26.05/srun-${name}.txt`, import.meta.url), 'utf8');
  const srunMessages = new SrunMessageReader(ranks);
  for (const line of text.split('\n')) srunMessages.hear(readSrunMessage(line));
  return srunMessages.verdict(Number(/# srun exited with (\d+)/.exec(text)[1]));
}

test.each([
  ['rank-exits-3', 3, { kind: 'exited', rank: 5, host: 'n10' }],
  ['rank-segfaults', 139, { kind: 'exited', rank: 5, signal: 'Segmentation fault' }],
  ['cancelled', 137, { kind: 'scancel' }],
  ['sent-term-exits-0', 143, { kind: 'scancel' }],
  ['busy', 1, { kind: 'refused', isTransient: true }],
])('what Slurm 26.05 says is read as on earlier releases: %s', (name, code, cause) => {
  expect(verdictOn(name)).toMatchObject({ code, cause });
});

test.each(['job 12', 'JobId=12', 'JobId=12 SLUID=s8FXGHJ4ZKW800'])('a refusal may name "%s"', (job) => {
  expect(readSrunMessage(`srun: error: Unable to confirm allocation for ${job}: Job is finished`)).toEqual({
    type: 'refused',
    reason: 'Job is finished',
    isTransient: false,
  });
});

test.each([
  ['MIXED+POWER_DOWN', false],
  ['ALLOCATED+POWERING_DOWN', false],
  ['MIXED+DRAIN', false],
  ['DOWN', true],
  ['DOWN+DRAIN', true],
  ['ALLOCATED*', true],
  ['MIXED+NOT_RESPONDING', true],
])('a node in state %s is down: %s', (state, isDown) => {
  expect(downNodesIn(`NodeName=n8 CPUTot=8 State=${state} ThreadsPerCore=1\n`).has('n8')).toBe(isDown);
});

test.each([
  ['srun --overlap monitor', true],
  ['srun -n 3 --overlap=force monitor', true],
  ['srun -n3 app --overlap', false],
])('"%s" overlaps: %s', (line, overlaps) => {
  expect(hasOverlapFlag(line.split(' '))).toBe(overlaps);
});

test('writes count as output only while Slurm could be holding them back', () => {
  const allow = allowForHeldOutput(2048);
  const counts = (written, lastOutputAt) =>
    allow({ ok: true, countsWrites: false, processes: [{ written }] }, lastOutputAt).countsWrites;
  expect([counts(9000, 1), counts(10_000, 1), counts(12_000, 1), counts(12_100, 2)]).toEqual([
    true,
    true,
    false,
    true,
  ]);
});

test.each([
  ['Unable to create step for job 7: Job/step already completing or completed', 'job-ending'],
  ['Unable to create step for job 7: Address already in use', 'port-taken'],
])('"%s" is no failure of the step', (text, kind) => {
  const srunMessages = new SrunMessageReader(1);
  srunMessages.hear(readSrunMessage(`srun: error: ${text}`));
  expect(srunMessages.verdict(1).cause.kind).toBe(kind);
});
