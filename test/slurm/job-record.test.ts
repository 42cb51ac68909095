import { afterEach, expect, test, vi } from 'vitest';
import { clientVariables } from '../../src/slurm/client.ts';
import { readCluster, savedText } from '../../src/slurm/cluster.ts';
import { parseOtherGres } from '../../src/slurm/gres.ts';
import { readHealth } from '../../src/slurm/health.ts';
import { isClaimInherited, readEnclosingStep } from '../../src/slurm/inherited.ts';
import { readJob, readJobDetail, readRunningSteps } from '../../src/slurm/queries.ts';
import { requeueJob } from '../../src/slurm/queue.ts';
import { scratch } from '../rig/local.ts';

const T = 1_700_000_000;

function record({ first = 'JobId=7', restarts = 0, more = '' } = {}) {
  return `${first} JobName=job
   UserId=alice(1000) GroupId=alice(1000)
   JobState=RUNNING Reason=None
   Requeue=1 Restarts=${restarts} BatchFlag=1
   RunTime=00:00:10 TimeLimit=01:00:00 TimeMin=N/A
   StartTime=${T} EndTime=${T + 70} Deadline=N/A ${more}
   ReqNodeList=(null) ExcNodeList=(null)
   NodeList=n1
   NumNodes=1 NumCPUs=2 NumTasks=2 CPUs/Task=1
     Nodes=n1 CPU_IDs=0-1 Mem=100 GRES=nvme(CNT:30)
`;
}

/** Puts an scontrol on PATH that prints the file named after what it is asked to show. */
function slurmSays(files: Record<string, string>) {
  const scontrol = `#!/bin/bash
    cd "\${0%/*}"; echo "$*" >>calls
    [[ $* =~ show\\ ([a-z]+) ]] || exit 0
    [[ ! -s slow ]] || { : >slow; echo 'Socket timed out on send/recv operation' >&2; exit 1; }
    [[ ! -e fails ]] || { echo "$(<fails)" >&2; exit 1; }
    echo "$(<"\${BASH_REMATCH[1]}")"`;
  const folder = scratch({
    scontrol,
    config: 'ClusterName = here\nSLURM_VERSION = 24.11.5',
    node: '',
    ...files,
  });
  vi.stubEnv('PATH', folder.path);
  return folder;
}

afterEach(() => vi.unstubAllEnvs());

test("the job's identity is its record's, whatever variables it inherited", async () => {
  const folder = slurmSays({ job: record() });
  const inherited = { SLURM_ARRAY_JOB_ID: '3', SLURM_ARRAY_TASK_ID: '5', SLURM_RESTART_COUNT: '2' };
  const { job, nodes } = await readJob('7', { SLURM_JOB_ID: '7', SLURM_JOB_END_TIME: '1', ...inherited });
  expect(job).toMatchObject({ id: '7', cluster: 'here', restarts: 0, array: undefined, endsAt: T + 70 });
  expect(nodes).toMatchObject([{ gres: { nvme: 30 } }]);
  await requeueJob(job);
  expect(folder.lines('calls').at(-1)).toBe('requeue 7');
});

test("an array's last task has only its own steps, and is requeued alone", async () => {
  const task = (id, index) => record({ first: `JobId=${id} ArrayJobId=7 ArrayTaskId=${index}` });
  const step = (id) => `StepId=${id} UserId=1000\n State=RUNNING NodeList=n1\n`;
  const folder = slurmSays({ job: task(8, 1) + task(7, 11), step: step('7_1.0') + step('7_11.0') });
  expect(await readRunningSteps('7')).toMatchObject([{ id: '7_11.0' }]);
  await requeueJob((await readJob('7', { SLURM_JOB_ID: '7' })).job);
  expect(folder.lines('calls').at(-1)).toBe('requeue 7_11');
});

test('one slow answer makes no guess of the allocation', async () => {
  slurmSays({ job: record(), slow: 'once' });
  const allocation = await readJob('7', { SLURM_JOB_ID: '7' });
  expect(allocation).toMatchObject({ job: { batch: { isBatch: true, mayRequeue: true } }, assumptions: [] });
});

test("what a submission saved of the cluster leaves one question, unless it is old or another cluster's", async () => {
  const folder = slurmSays({ job: record(), node: 'NodeName=n1 CPUTot=2', partition: '' });
  const saved = savedText(await readCluster(), true);
  const env = { SLURM_JOB_ID: '7', SLURM_JOB_NODELIST: 'n1', SLURM_CLUSTER_NAME: 'here' };
  const read = async (text: string) => {
    folder.write('saved', text);
    folder.write('calls', '');
    const { nodes, release } = await readJob('7', { ...env, COSTEP_SAVED_CLUSTER: `${folder.path}/saved` });
    return { nodes, release, questions: folder.lines('calls').length };
  };
  const asked = await read('');
  expect(asked.questions).toBe(3);
  expect(await read(saved)).toEqual({ ...asked, questions: 1 });
  expect((await read(saved.replace('"hasGres":true', '"hasGres":false'))).questions).toBe(0);
  expect(await read(saved.replace('here', 'there'))).toEqual(asked);
  expect(await read(saved.replace(/"at":[\d.]+/, '"at":1'))).toEqual(asked);
});

test('a job in its GraceTime is pre-empted', async () => {
  slurmSays({ job: record({ more: `PreemptTime=${T + 10}` }) });
  expect(await readHealth('7', ['n1'])).toEqual({ lostHosts: [], isPreempted: true });
  slurmSays({ job: record({ more: 'PreemptTime=None' }) });
  expect(await readHealth('7', ['n1'])).toEqual({ lostHosts: [] });
});

test('no answer is told from an unknown job or step', async () => {
  const env = { SLURM_JOB_ID: '7', SLURM_STEP_ID: '3' };
  slurmSays({ fails: 'Socket timed out on send/recv operation' });
  expect((await readJobDetail('7')).fault).toContain('timed out');
  expect(await readRunningSteps('7')).toBeUndefined();
  expect(await readEnclosingStep(env)).toBe('3');
  expect(await readEnclosingStep({ ...env, SLURM_STEP_ID: '-5' })).toBeUndefined();
  slurmSays({ fails: 'Job step 7.3 not found' });
  expect(await readEnclosingStep(env)).toBeUndefined();
  slurmSays({ fails: 'Job step 7. not found' });
  expect(await readRunningSteps('7')).toEqual([]);
  slurmSays({ fails: 'slurm_load_jobs error: Invalid job id specified' });
  expect(await readJobDetail('7')).toMatchObject({ state: undefined, fault: undefined });
});

test.each([
  ['this job', { job: { id: '7' }, host: 'n1', startedAt: T + 1 }, {}, false],
  ['another job', { job: { id: '6' }, host: 'n1', startedAt: T - 1 }, {}, true],
  ['a local run in this job', { host: 'n1', startedAt: T + 1 }, {}, false],
  ['a local run on the login node', { host: 'login', startedAt: T }, {}, true],
  ['a run whose journal cannot be read', undefined, {}, false],
  ['a step that is not of this job', undefined, { SLURM_STEP_ID: '3' }, true],
])('a claim made by %s', (_, maker, env, isInherited) => {
  const allocation = { job: { id: '7', startedAt: T }, nodes: [{ name: 'n1' }] };
  expect(isClaimInherited(allocation, maker, env)).toBe(isInherited);
});

test("Slurm's commands get none of the user's preferences, but stay on an salloc's own cluster", () => {
  const profile = { SQUEUE_STATES: 'PD', SACCT_FORMAT: 'JobID', SCANCEL_STATE: 'PD', SLURM_CLUSTERS: 'a,b' };
  const removed = Object.fromEntries(Object.keys(profile).map((name) => [name, undefined]));
  expect(clientVariables(profile)).toStrictEqual({ ...removed, SLURM_TIME_FORMAT: '%s' });
  const inSalloc = { ...profile, SLURM_JOB_ID: '7', SLURM_CLUSTER_NAME: 'b' };
  expect(clientVariables(inSalloc).SLURM_CLUSTERS).toBe('b');
  expect(clientVariables({ ...inSalloc, SLURMD_NODENAME: 'n1' }).SLURM_CLUSTERS).toBeUndefined();
});

test.each([
  ['nvme(CNT:30),gpu:1(IDX:0)', { nvme: 30 }],
  ['nvme:fast(CNT:30),nvme:slow:10', { nvme: 40 }],
  ['tmpdisk:2G,bandwidth:lustre:4K', { tmpdisk: 2 ** 31, bandwidth: 4096 }],
  ['license(CNT:0),shard:2(2/4,0/4),gpu:80G:1(IDX:0)', undefined],
])('the consumable resources in %s', (list, expected) => {
  expect(parseOtherGres(list)).toEqual(expected);
});
