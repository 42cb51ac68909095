import { afterEach, expect, test, vi } from 'vitest';
import * as timers from '../../src/base/timers.ts';
import { livenessOfRuns } from '../../src/record/liveness.ts';
import { livenessOfStart, readLiveness } from '../../src/slurm/liveness.ts';
import { scratch } from '../rig/local.ts';

test.each([
  ['RUNNING', 1, 'alive'],
  ['COMPLETING', 1, 'alive'],
  ['SUSPENDED', 1, 'suspended'],
  ['A_NEW_STATE', 1, 'alive'],
  ['TIMEOUT', 1, 'dead'],
  ['NODE_FAIL', 1, 'dead'],
  ['COMPLETING', 2, 'alive'],
  ['PENDING', 2, 'dead'],
  ['RUNNING', 2, 'dead'],
  ['COMPLETING', 3, 'dead'],
  ['RUNNING', 0, 'unknown'],
])('the second start of a job that is %s after %i restarts is %s', (state, restarts, expected) => {
  expect(livenessOfStart(1, { state, restarts })).toBe(expected);
});

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

async function askWith(squeue: string, jobs) {
  const folder = scratch({
    squeue: `#!/bin/bash\necho "$@" >>"\${0%/*}/calls"\n${squeue}\n`,
    scontrol: '#!/bin/bash\necho "ClusterName = here"; echo "PrivateData = jobs"\n',
  });
  vi.stubEnv('PATH', folder.path);
  const { states } = await readLiveness(jobs, {});
  return { states, folder, calls: folder.has('calls') ? folder.lines('calls') : [] };
}

const job = (id: string, more = {}) => ({ id, restarts: 0, cluster: 'here', ...more });

test("one squeue serves a cluster's jobs, and a hidden user's job is never dead", async () => {
  const { states, calls } = await askWith('echo "1    RUNNING   0 "', [
    job('1'),
    job('2'),
    job('4', { uid: 54_321 }),
  ]);
  expect(states).toEqual(['alive', 'dead', 'unknown']);
  expect(calls).toEqual([expect.stringContaining('--jobs=1,2,4 ')]);
  expect(calls[0]).not.toContain('--me');
});

test("another cluster is asked of its own jobs, and each only for the user's", async () => {
  const jobs = [job('1'), job('1', { cluster: 'there' }), job('1', { cluster: 'unheard-of' })];
  const squeue = 'case $1 in --clusters=there) echo "1 RUNNING 0" ;; --clusters=*) exit 1 ;; esac';
  const { states, calls } = await askWith(squeue, jobs);
  expect(states).toEqual(['dead', 'alive', 'unknown']);
  expect(calls).toEqual(Array(3).fill(expect.stringContaining(' --me ')));
});

test('under a rate limit the jobs of an array take turns to ask of each other, but not of older jobs', async () => {
  const { folder } = await askWith('true', []);
  const env = {
    SLURM_JOB_ID: '11',
    SLURM_ARRAY_JOB_ID: '10',
    SLURM_CLUSTER_NAME: 'here',
    COSTEP_SAVED_CLUSTER: `${folder.path}/saved`,
  };
  const stateOf = async (id) => (await readLiveness([job(id)], env)).states[0];
  const clock = vi.spyOn(timers, 'now').mockReturnValue(1000);
  expect([await stateOf('12'), await stateOf('12'), await stateOf('9')]).toEqual(['dead', 'alive', 'dead']);
  clock.mockReturnValue(1020);
  expect(await stateOf('12')).toBe('dead');
});

test.each([
  ['echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1', 'dead'],
  ['echo "slurm_load_jobs error: Socket timed out on send/recv operation" >&2; exit 1', 'unknown'],
  ['echo "JOBID PARTITION NAME"; echo "1 all job.sh"', 'unknown'],
])('an squeue that does `%s` means %s', async (squeue, expected) => {
  expect((await askWith(squeue, [job('1')])).states).toEqual([expected]);
});

test("under PrivateData, a run whose record is another user's is not taken for gone", async () => {
  await askWith('true', []);
  const file = `${scratch({ journal: '' }).path}/journal`;
  const [own, others] = ['7', '8'].map((id) => ({ host: 'elsewhere', process: '1', job: job(id), file }));
  expect((await livenessOfRuns([own])).of(own)).toBe('gone');
  vi.spyOn(process, 'getuid').mockReturnValue(54_321);
  expect((await livenessOfRuns([others])).of(others)).toBe('unknown');
});
