import { expect, test } from 'vitest';
import { decideRequeue, isCampaignOver } from '../../src/run/requeue/rules.ts';

const BY_SIGNAL = { kind: 'signal', signal: 'SIGUSR1' };
const ENDS = {
  killed: { state: 'stopped', cause: { kind: 'run-stopped', exitCode: 143 } },
  tidied: { state: 'stopped', cause: { kind: 'run-stopped', exitCode: 0 } },
  saved: { state: 'stopped', cause: { kind: 'saved-work' } },
  failed: { state: 'failed', cause: { kind: 'exited' } },
  held: { state: 'not-started', cause: { kind: 'needs-time' } },
  tooLarge: { state: 'not-started', cause: { kind: 'too-few-nodes' } },
  skipped: { state: 'skipped', cause: { kind: 'dependency' } },
  cancelled: { state: 'stopped', cause: { kind: 'cancelled' } },
};

function tallyOf(left) {
  const shortfalls = new Map(
    left.flatMap((end, step) => (ENDS[end] ? [[step, { outcome: ENDS[end] }]] : [])),
  );
  return { shortfalls, unfinished: new Set(left.keys()) };
}

function decisionOn({ left = ['killed'], succeeded = 1, ...facts }) {
  const usual = { stoppedBy: BY_SIGNAL, state: 'RUNNING', secondsRun: 600, secondsLeft: 60, requeuesLeft: 1 };
  return decideRequeue({ tally: tallyOf(left), succeeded, ...usual, ...facts }).kind;
}

test.each([
  [{}, 'requeue'],
  [{ left: ['unstarted'] }, 'requeue'],
  [{ left: [] }, 'no-need'],
  [{ left: ['failed', 'cancelled'] }, 'no-need'],
  [{ succeeded: 0 }, 'no-progress'],
  [{ succeeded: 0, left: ['tidied'] }, 'requeue'],
  [{ succeeded: 0, left: ['saved'], stoppedBy: undefined }, 'requeue'],
  [{ state: 'COMPLETING' }, 'not-running'],
  [{ stoppedBy: { kind: 'fail-fast' } }, 'not-for-time'],
  [{ stoppedBy: { kind: 'signal', signal: 'SIGINT' } }, 'not-for-time'],
  [{ secondsLeft: 3600 }, 'too-early'],
  [{ secondsLeft: Infinity }, 'too-early'],
  [{ secondsLeft: 3600, secondsRun: 23 * 3600 }, 'requeue'],
  [{ secondsLeft: 3600, stoppedBy: { ...BY_SIGNAL, isForTimeLimit: true } }, 'requeue'],
  [{ requeuesLeft: 0 }, 'used-up'],
  [{ left: ['held', 'unstarted'], stoppedBy: undefined, secondsLeft: 7200 }, 'requeue'],
  [{ left: ['held'], stoppedBy: undefined, succeeded: 0 }, 'no-progress'],
  [{ left: ['held'], secondsLeft: 7200 }, 'too-early'],
  [{ stoppedBy: { kind: 'preempted' }, succeeded: 0, secondsLeft: 7200, requeuesLeft: 0 }, 'preempted'],
  [{ left: ['saved'], stoppedBy: undefined, isPreempted: true }, 'preempted'],
  [{ stoppedBy: { kind: 'preempted' }, state: 'COMPLETING' }, 'not-running'],
  [{ stoppedBy: { kind: 'fail-fast' }, isPreempted: true }, 'not-for-time'],
])('%j gives %s', (facts, kind) => {
  expect(decisionOn(facts)).toBe(kind);
});

test.each([
  [[], true],
  [['failed', 'skipped', 'cancelled'], true],
  [['failed', 'unstarted'], false],
  [['killed'], false],
  [['saved'], false],
  [['held'], false],
  [['tooLarge'], false],
])('with %j left, the campaign is over: %s', (left, isOver) => {
  expect(isCampaignOver(tallyOf(left))).toBe(isOver);
});

test('--fail-fast ends the campaign', () => {
  expect(isCampaignOver(tallyOf(['failed', 'unstarted']), { kind: 'fail-fast' })).toBe(true);
});
