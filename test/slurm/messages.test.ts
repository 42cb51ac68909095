import { expect, test } from 'vitest';
import { readSrunMessage, SRUN_MESSAGE_START } from '../../src/slurm/messages.ts';

const NO_PORTS = { type: 'refused', isTransient: true, why: 'no-ports' };
const JOB_ENDING = { type: 'refused', isTransient: false, why: 'job-ending' };
const MESSAGES = [
  ['error: Unable to create step for job 2: Address already in use', NO_PORTS],
  [
    'error: sock_bind_range: all ports in range (60001, 60009) exhausted, cannot establish listening port',
    NO_PORTS,
  ],
  ['error: Unable to create step for job 7: Job/step already completing or completed', JOB_ENDING],
  ['error: Unable to confirm allocation for JobId=7: Job/step already completing or completed', JOB_ENDING],
  ['error: Slurm job 7 has expired', JOB_ENDING],
  [
    'error: Unable to create step for job 7: Requested nodes are busy',
    { type: 'refused', isTransient: true },
  ],
  ['error: n8: tasks 1-2: Exited with exit code 3', { type: 'rank-failed', rank: 1, code: 3 }],
  ['error: Node failure on n9', { type: 'node-failure', host: 'n9' }],
] as const;

const messageIn = (text: string) => new RegExp(`(?:${SRUN_MESSAGE_START}).*`, 'm').exec(text)?.[0];

test.each(['srun', 'srun.real', 'srun-orig', '_srun', 'real-srun', 'slurm-launch'])(
  'the messages of an srun named %s are found and read',
  (name) => {
    for (const [text, meaning] of MESSAGES) {
      const line = `${name}: ${text}`;
      expect(messageIn(`output\n${line}\n`)).toBe(line);
      expect(readSrunMessage(line)).toMatchObject(meaning);
    }
  },
);

test("an error of srun's is found after a rank's unfinished line", () => {
  expect(messageIn('step 50srun.real: error: n8: task 0: Killed\n')).toBe(
    'srun.real: error: n8: task 0: Killed',
  );
});

test("a program's own errors are not srun's", () => {
  expect(
    messageIn('gcc: error: a.c: No such file\nserver: error: bind: Address already in use\n'),
  ).toBeUndefined();
  expect(readSrunMessage('server: error: bind: Address already in use').type).toBe('other');
});
