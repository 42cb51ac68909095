import { expect, test } from 'vitest';
import { decideRequeue } from '../../src/run/requeue-rules.ts';

const BY_SIGNAL = { kind: 'signal', signal: 'SIGUSR1' };
const ENDS = {
  killed: { state: 'stopped', cause: { kind: 'run-stopped', exitCode: 143 } },
  tidied: { state: 'stopped', cause: { kind: 'run-stopped', exitCode: 0 } },
  saved: { state: 'stopped', cause: { kind: 'saved-work' } },
  failed: { state: 'failed', cause: { kind: 'exited' } },
  cancelled: { state: 'stopped', cause: { kind: 'cancelled' } },
};

function decisionOn({ left = ['killed'], succeeded = 1, doubtful = [], ...facts }) {
  const shortfalls = new Map(
    left.flatMap((end, step) => (ENDS[end] ? [[step, { outcome: ENDS[end] }]] : [])),
  );
  const tally = { succeeded, doubtful, shortfalls, unfinished: new Set(left.keys()) };
  const usual = { stoppedBy: BY_SIGNAL, state: 'RUNNING', secondsRun: 600, secondsLeft: 60, requeuesLeft: 1 };
  return decideRequeue({ tally, ...usual, ...facts }).kind;
}

test.each([
  [{}, 'requeue'],
  [{ left: ['unstarted'] }, 'requeue'],
  [{ left: [] }, 'no-need'],
  [{ left: ['failed', 'cancelled'] }, 'no-need'],
  [{ succeeded: 0 }, 'no-progress'],
  [{ succeeded: 0, left: ['tidied'] }, 'requeue'],
  [{ succeeded: 0, left: ['saved'], stoppedBy: undefined }, 'requeue'],
  [{ left: [], doubtful: ['a'], stoppedBy: undefined }, 'requeue'],
  [{ state: 'COMPLETING' }, 'not-running'],
  [{ stoppedBy: { kind: 'fail-fast' } }, 'not-for-time'],
  [{ stoppedBy: { kind: 'signal', signal: 'SIGINT' } }, 'not-for-time'],
  [{ secondsLeft: 3600 }, 'too-early'],
  [{ secondsLeft: Infinity }, 'too-early'],
  [{ secondsLeft: 3600, secondsRun: 23 * 3600 }, 'requeue'],
  [{ secondsLeft: 3600, stoppedBy: { ...BY_SIGNAL, isForTimeLimit: true } }, 'requeue'],
  [{ requeuesLeft: 0 }, 'used-up'],
])('%j gives %s', (facts, kind) => {
  expect(decisionOn(facts)).toBe(kind);
});
