import { expect, test } from 'vitest';
import { RELEASES } from '../rig/images.ts';
import { expectCode } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

for (const release of RELEASES) {
  onCluster({ release }, (cluster) => {
    test('plain srun & serialises, and verify says so with the cause, in every form of sacct', async () => {
      const ran = await cluster().sbatch(
        HEADER,
        `step() { srun -n6 -c1 --gpus-per-task=1 sleep 2; }; step & step & wait
        costep verify --json --expect overlap >live.json; echo $?
        forms=('' -p -P ${release === '20.11' ? '' : '--json'})
        for form in "\${forms[@]}"; do sacct -j $SLURM_JOB_ID $form -o JobID,JobName,Start,End,AllocTRES%60 | costep verify --sacct - --expect serial >>said; echo $?; done`,
      );
      expect(ran.out).toMatch(/^1\n(0\n){3,4}$/);
      const { jobs, findings, planHeld } = ran.folder.json('live.json');
      expect([jobs[0].verdict, jobs[0].peakConcurrency, planHeld]).toEqual(['serial', 1, null]);
      expect(findings).toMatchObject([
        { code: 'serialised', message: expect.stringContaining('held all 8G of memory on each node') },
      ]);
      expect(ran.folder.read('said').match(/all 8G of memory/g)).toHaveLength(ran.out.match(/0/g).length);
    });
  });
}

onCluster({ release: '22.05' }, (cluster) => {
  test('where plain mpiruns took turns, verify and doctor name the mpirun shim', async () => {
    const ran = await cluster().sbatch(
      '-N2 --ntasks-per-node=2 --mem=8G',
      `step() { mpirun.mpich -np 4 sleep 2; }; step & step & wait
       costep verify --json >verdict.json; costep doctor --json >doctor.json`,
    );
    const cure = expect.stringMatching(/^(?!.*--mem).*costep shim --mpirun/);
    expect(ran.folder.json('verdict.json').findings).toMatchObject([{ code: 'serialised', message: cure }]);
    expect(ran.folder.json('doctor.json').checks).toContainEqual(
      expect.objectContaining({ code: 'plain-mpirun', cure }),
    );
  });
});

onCluster({ release: '24.11' }, (cluster) => {
  /** The codes of the findings of one run. */
  const findingsOf = async (steps, files = {}, before = '') => {
    const ran = await cluster().sbatch(
      HEADER,
      `PATH=$PWD/bin:$PATH; ${before}\ncostep run --verify=strict --report report.json ${steps}`,
      cluster().folder(files),
    );
    const { findings, planHeld } = ran.folder.json('report.json');
    expectCode(ran, planHeld ? 0 : 123);
    return [...new Set(findings.map(({ code }) => code))];
  };
  const prolog = (line) => ({ prolog: `#!/bin/bash\n${line}` });
  const srun = (line) => ({ 'bin/srun': `#!/bin/bash\n${line}\nexec /usr/bin/srun "$@"` });

  test('a sound run has no finding, even with steps shorter than a second', async () => {
    expect(await findingsOf('--each i=1..30 -n2 true')).toEqual([]);
  });

  test('a prolog that gives every rank one GPU is caught', async () => {
    expect(
      await findingsOf('-n2 --task-prolog=$PWD/prolog true', prolog('echo export CUDA_VISIBLE_DEVICES=0')),
    ).toEqual(['gpu-shared']);
    const step = '-n1 --task-prolog=$PWD/prolog sleep 2';
    expect(await findingsOf(`${step} --and ${step}`, prolog('echo export CUDA_VISIBLE_DEVICES=0'))).toEqual([
      'gpu-shared',
    ]);
  });

  test('a prolog that hides the GPU is caught', async () => {
    expect(
      await findingsOf('-n1 --task-prolog=$PWD/prolog true', prolog('echo export CUDA_VISIBLE_DEVICES=-1')),
    ).toEqual(['no-gpu']);
  });

  test('a prolog that binds two steps to one core is caught', async () => {
    const step = '-n1 --task-prolog=$PWD/prolog sleep 2';
    const files = prolog(
      'taskset -cp $(sed -n "s/^Cpus_allowed_list:\\s*\\([0-9]*\\).*/\\1/p" /proc/self/status) $SLURM_TASK_PID >/dev/null',
    );
    expect(await findingsOf(`${step} --and ${step}`, files)).toEqual(['core-shared']);
  });

  test('a wrapper that changes the hostfile is caught, with witnesses and by sacct alone', async () => {
    const files = srun('sed -i s/n8/n10/ $SLURM_HOSTFILE');
    expect(await findingsOf('-n2 true', files)).toEqual(['wrong-host']);
    expect(await findingsOf('--no-witness -n2 true', files)).toEqual(['wrong-host']);
  });

  test('a wrapper that drops a rank is caught', async () => {
    expect(
      await findingsOf('-n3 true', srun('sed -i 1d $SLURM_HOSTFILE; set -- "${@/--ntasks=3/--ntasks=2}"')),
    ).toEqual(['wrong-rank-count']);
  });

  test('a step that starts late is caught', async () => {
    expect(
      await findingsOf(
        'meet 2 --and --task-prolog=$PWD/prolog meet 2',
        prolog('sleep 8'),
        'export MEET_STAY=1',
      ),
    ).toEqual(['late-start']);
  });

  test('steps that Slurm runs in turn are caught', async () => {
    const files = srun('set -- "${@/--mem=0/--mem=8G}"');
    expect(await findingsOf('-n1 sleep 3 --and -n1 sleep 3', files)).toEqual(['serialised']);
  });

  test('so are steps behind an srun that takes a lock', async () => {
    const files = srun('exec 9>lock; flock 9');
    expect(await findingsOf('-n1 sleep 2 --and -n1 sleep 2', files)).toEqual(['serialised']);
  });

  test('a stall on a shared lock is caught on a remote node, and cured by a retry', async () => {
    const train = `#!/bin/bash
      # On its first try each holds its own lock and waits for the next one's.
      touch lock.$1; exec 3>lock.$1; flock 3; echo >>arrived
      if [[ ! -e tried.$1 ]]; then touch tried.$1; await has-lines 4 arrived; flock lock.$(($1 % 4 + 1)) true; fi
      echo trained`;
    const ran = await cluster().sbatch(
      HEADER,
      `costep run -w n10 --each i=1..4 --stall 2s --on-stall kill --retries 1 ./train {i} \\
         --and -J busy -w n9 --stall 2s --on-stall kill bash -c 'end=$((SECONDS + 5)); while ((SECONDS < end)); do :; done'
       sacct -nPj $SLURM_JOB_ID -o JobName | grep -c costep-probe`,
      cluster().folder({ train }),
    );
    expect(ran.err).toContain('started again (attempt 2)');
    expect(ran.err).toMatch(
      /has stalled: no output and no CPU progress for[\s\S]*flock \(pid \d+ on n10, sleeping/,
    );
    expect(ran.err).toContain('Try --stagger');
    expect(ran.err).toContain('5 succeeded');
    expect(ran.err).not.toMatch(/busy (has stalled|was stopped)/);
    expect(Number(ran.out.match(/(\d+)\n$/)[1])).toBeLessThanOrEqual(3);
  });
});
