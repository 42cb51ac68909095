import { expect, test } from 'vitest';
import { expectCode } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

const PREEMPTION = [
  'PreemptType=preempt/partition_prio',
  'PreemptMode=CANCEL',
  'PartitionName=low Nodes=ALL PriorityTier=1 GraceTime=120',
  'PartitionName=high Nodes=ALL PriorityTier=10',
];

onCluster({ release: '24.11', accounting: false, nvme: 100, conf: PREEMPTION }, (cluster) => {
  const statesIn = async (folder) =>
    JSON.parse((await cluster().login('costep report --json', folder)).out).steps.map(({ state }) => state);

  test.each(['', '--pack'])(
    'a node on which the program fails is named, and costs no step %s',
    async (pack) => {
      const ran = await cluster().sbatch(
        HEADER,
        `costep run ${pack} --retries 2 --each i=1..12 bash -c 'echo {i} $(hostname) >>tried; [[ $(hostname) != n10 ]] && sleep 2'`,
      );
      expectCode(ran);
      expect(ran.err).toMatch(/failed on n10, .* so n10 is set aside/);
      const onBadNode = ran.folder.lines('tried').filter((line) => line.endsWith('n10'));
      expect(onBadNode).toEqual([...new Set(onBadNode)]);
    },
  );

  test.each(['', '--pack'])(
    'pre-empted steps save their work in their own time, and are unfinished %s',
    async (pack) => {
      const saver = `exec 8<> <(:); trap 'sleep 2; echo $1 >>saved; exit 0' TERM; echo $1 >>up; read -t 100 -u 8`;
      const folder = cluster().folder({ 'saver.sh': saver });
      const job = await cluster().submit(
        '-p low -w n8 -n2',
        `costep run ${pack} --grace 1s --retries 1 --each i=1..4 bash saver.sh {i}`,
        folder,
      );
      await cluster().login(
        'await has-lines 2 up; sbatch -p high -w n8 --exclusive -o /dev/null --wrap true',
        folder,
      );
      const ran = await job.ended();
      expectCode(ran, 143);
      expect(ran.err).toContain('the job is being pre-empted');
      expect(await statesIn(folder)).toEqual(['stopped', 'stopped', 'not-started', 'not-started']);
      expect(folder.lines('saved').sort()).toEqual(['1', '2']);
    },
  );

  test("steps that are due once the job's time is up have not failed", async () => {
    const folder = cluster().folder();
    const job = await cluster().submit(
      '-N1 -n4 -t 10',
      `costep run --each i=1..40 bash -c 'echo {i} >>up; await test -e go'`,
      folder,
    );
    await cluster().login(
      `await has-lines 4 up; scontrol update job=${job.id} endtime=now+2; sleep 3; touch go`,
      folder,
      'root',
    );
    const ran = await job.ended();
    expect(ran.err).not.toMatch(/failed|refused/);
    expect(ran.err).toMatch(/the job is ending|the job has ended|got SIGTERM/);
  });

  test.each([
    ['srun', 'sh rank'],
    ['a worker', '--pack sh rank'],
    ['mpirun', '--launcher mpirun sh rank'],
    ['an mpirun of their own', 'mpirun -np 1 sh rank'],
  ])('steps under %s that Slurm cancels with their job are unfinished', async (_, step) => {
    const folder = cluster().folder({ rank: 'echo >>up; exec sleep 100' });
    const job = await cluster().submit(
      '-N2 --ntasks-per-node=2 -t 10',
      `trap : TERM; costep run --retries 1 --each i=1..6 ${step} {i}`,
      folder,
    );
    await cluster().login(`await has-lines 4 up; scancel ${job.id}`, folder);
    expect((await job.ended()).err).not.toMatch(/^costep: .*failed/m);
    expect(await statesIn(folder)).toEqual([...Array(4).fill('stopped'), 'not-started', 'not-started']);
  });

  test('steps take turns for a generic resource in costep, which says so', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n4 --gres=nvme:100',
      `costep run -J a --gres=nvme:60 meet 2 first --and -J b --gres=nvme:60 true --and -J c --gres=nvme:40 meet 2 first`,
    );
    expectCode(ran);
    expect(ran.err).toMatch(/b waits for room beside a and c: .*nvme:60 a node.*short of generic resources/);
  });

  test("ranks that cannot each have a task's GPUs or CPUs get what srun gives, or are told", async () => {
    const show = `sh -c 'echo $CUDA_VISIBLE_DEVICES'`;
    const gpus = await cluster().sbatch(
      '-N1 --exclusive --gres=gpu:4',
      `srun -n2 ${show} >plain; costep run -n2 ${show} >placed`,
    );
    expectCode(gpus);
    expect(gpus.folder.read('placed')).toBe(gpus.folder.read('plain'));
    expect(gpus.err).toContain('the ranks on a node share 4 GPUs, as under srun. --gpus-per-task');
    const cpus = await cluster().sbatch('-n1 -c8', `costep run -n3 sh -c 'echo $SLURM_CPUS_PER_TASK'`);
    expect([cpus.code, cpus.out]).toEqual([0, '2\n2\n2\n']);
    expect(cpus.err).toContain('so each gets 2. -c');
  });

  test('--needs-time leaves a step for a later job, and --estimate alone points to it', async () => {
    const ran = await cluster().sbatch(
      '-n2 -t 5',
      'costep run -J long --needs-time 1h touch ran --and -J short --estimate 1h true',
    );
    expectCode(ran, 75);
    expect(await statesIn(ran.folder)).toEqual(['not-started', 'succeeded']);
    expect(ran.err).toMatch(/long is left for a later job[\s\S]*short starts with .* --needs-time/);
  });
});

onCluster({ release: '24.11', accounting: false, conf: ['SrunPortRange=60001-60012'] }, (cluster) => {
  test.each([
    `costep run --each i=1..8 sh -c 'await grep -q SrunPortRange job.err; echo {i} >>ran'`,
    `eval "$(costep shim)"; for i in {1..8}; do srun -n1 sh -c 'await grep -q SrunPortRange job.err; echo x >>ran' || echo $i >>failed & done; wait; [[ ! -e failed ]]`,
  ])('steps wait when srun has no port left: %s', async (script) => {
    const ran = await cluster().sbatch(HEADER, script);
    expectCode(ran);
    expect(ran.err).toContain('SrunPortRange');
    expect(ran.err).not.toMatch(/did not hold|Address already/);
    expect(ran.folder.lines('ran')).toHaveLength(8);
  });
});
