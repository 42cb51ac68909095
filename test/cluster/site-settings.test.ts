import { expect, test } from 'vitest';
import { RELEASES } from '../rig/images.ts';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { HEADER, onCluster, referenceCase } from '../rig/slurm.ts';

const SHIM_LINES = `eval "$(costep shim)"; for name in a b; do srun -n6 -c1 --gpus-per-task=1 meet 12 & done; wait`;

for (const release of RELEASES) {
  onCluster({ release, threads: 2, nvme: 100, conf: ['PrivateData=nodes'] }, (cluster) => {
    test('the job is read from its own record, and shim lines are placed', async () => {
      const ran = await cluster().sbatch(
        '-N3 --ntasks-per-node=8 --gres=gpu:4,nvme:60 --mem=8G',
        `costep hosts --json >hosts.json; ${SHIM_LINES}`,
      );
      // There scontrol crashes when asked for details, and nothing else tells of threads.
      const threadsPerCore = release === '22.05' ? 1 : 2;
      expect(ran.folder.json('hosts.json').nodes).toMatchObject(
        Array(3).fill({ cpus: 8, gpus: 4, memoryMiB: 8192, threadsPerCore, gres: { nvme: 60 } }),
      );
      expect(ranksOf(ran).map(({ met }) => met)).toEqual(Array(12).fill(true));
    });
  });
}

onCluster({ release: '24.11' }, (cluster) => {
  test("no variable in the user's profile changes what costep reads", async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `export SLURM_CLUSTERS=elsewhere SLURM_TIME_FORMAT=relative SACCT_FORMAT=JobID SCONTROL_SIBLING=1 SQUEUE_PARTITION=none
       costep hosts --json >hosts.json && costep verify --json >before.json
       SLURM_CLUSTERS=test costep run ${referenceCase()} && costep verify --json`,
    );
    expectCode(ran);
    expect(ran.err).not.toContain('assuming');
    expect(ran.folder.json('hosts.json').nodes).toHaveLength(3);
    expect(JSON.parse(ran.out)).toMatchObject({ planHeld: true, jobs: [{ verdict: 'overlapped' }] });
  });

  test("the batch script's SLURM_STEP_ID of Slurm 26.05 is no step, so the user's PMI settings are kept", async () => {
    const ran = await cluster().sbatch('-n1', 'SLURM_STEP_ID=-5 PMI_DEBUG=1 costep run printenv PMI_DEBUG');
    expect(ran.out).toBe('1\n');
  });

  test('the messages of a renamed srun are recognised', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `cp /usr/bin/srun srun.real; PATH=$PWD/bin:$PATH
       costep run -J a -n2 sh -c '[ $COSTEP_RANK = 1 ] && kill -SEGV $$; sleep 60' --and true`,
      cluster().folder({ 'bin/srun': '#!/bin/bash\nexec "${0%/*}/../srun.real" "$@"' }),
    );
    expectCode(ran, 139);
    expect(ran.err).not.toContain('srun.real:');
  });

  test("an array's last task does not take its siblings' steps for its own job's", async () => {
    const folder = cluster().folder({
      'task.sh': `#!/bin/bash
        if ((SLURM_ARRAY_TASK_ID == 1)); then exec srun -J sibling sh -c 'touch up; await test -e done'; fi
        await test -e up; costep status >status; costep run --max-wait 5s -n2 true 2>said; echo $? $SLURM_JOB_ID $SLURM_ARRAY_JOB_ID >code; touch done`,
    });
    await cluster().login('sbatch -w n8 -n2 --array=1-2 task.sh; await test -e done', folder);
    expect(folder.read('status')).not.toContain('sibling');
    expect(folder.read('said')).toBe('');
    expect(folder.read('code')).toMatch(/^0 (\d+) \1\n$/);
  });

  test('a job that a costep step of an array task submits is not taken for that step or that task', async () => {
    const folder = cluster().folder({
      'outer.sh': `#!/bin/bash\ncostep run -n1 sh -c 'sbatch -w n[9-10] -N2 -n4 -o inner.out inner.sh; await test -e code'`,
      'inner.sh': `#!/bin/bash
        costep run --run-dir record --each i=1..4 meet 4 && costep doctor --json >doctor.json
        eval "$(costep shim)"; srun -n2 meet 4 shim.log & srun -n2 meet 4 shim.log; wait; echo $? >code`,
    });
    await cluster().login('sbatch -w n8 -n1 --array=7 outer.sh; await test -e code', folder);
    const [header, ...lines] = folder.lines('record/journal.jsonl').map((line) => JSON.parse(line));
    expect(header.array).toBeUndefined();
    expect(lines.filter(({ type }) => type === 'launched')).toMatchObject(
      Array(4).fill({ hold: 'exclusive' }),
    );
    expect(folder.read('doctor.json')).not.toContain('enclosing-step');
    for (const log of ['ranks.log', 'shim.log'])
      expect(ranksOf({ folder }, log).map(({ met }) => met)).toEqual(Array(4).fill(true));
  });

  test.each(['', '--pack'])('a job that loses a node is verified whole %s', async (flag) => {
    const folder = cluster().folder();
    const job = await cluster().submit(
      '-N3 --ntasks-per-node=1 --no-kill',
      `costep run ${flag} --retries 1 --each i=1..6 sh -c 'echo >>up; await test -e go; sleep 2' && costep verify --json`,
      folder,
    );
    await cluster().login('await has-lines 3 up', folder);
    await cluster().takeDown('n10');
    folder.write('go', '');
    const ran = await job.ended();
    await cluster().bringBack('n10');
    expect(ran.err).not.toContain('did not hold');
    const { planHeld, jobs } = JSON.parse(ran.out);
    expect([planHeld, jobs.length]).toEqual([true, 1]);
    expect(jobs[0].steps.filter(({ state }) => state === 'COMPLETED')).toHaveLength(6);
  });
});
