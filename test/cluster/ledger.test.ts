import { expect, test } from 'vitest';
import { expectCode, expectNoGpuHeldTwice, peakOf, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, onCluster } from '../rig/slurm.ts';

const NO_STEP = `await bash -c '! squeue -hs -o %i | grep "\\.[0-9]"'`;

for (const site of [{ release: '20.11' }, { release: '22.05' }, { release: '24.11', confine: true }]) {
  onCluster(site, (cluster) => {
    test('one line mends a script of background sruns, from any folder', async () => {
      const ran = await cluster().sbatch(
        HEADER,
        `srun() { costep run "$@"; }; log=$PWD/ranks.log; mkdir elsewhere
        srun -n6 --gpus-per-task=1 meet 12 $log & (cd elsewhere; srun -n6 --gpus-per-task=1 meet 12 $log) & wait
        costep verify --expect overlap --json`,
      );
      expectCode(ran);
      expectReference(ranksOf(ran));
      expect(JSON.parse(ran.out)).toMatchObject({
        planHeld: true,
        findings: [],
        jobs: [{ verdict: 'overlapped' }],
      });
    });

    test('an salloc job that has no step at all is asked about them once', async () => {
      const scontrol = `#!/bin/bash\n[[ $* == *step* ]] && echo step >>asked; exec /usr/bin/scontrol "$@"`;
      const folder = cluster().folder({ 'bin/scontrol': scontrol });
      expectCode(await cluster().salloc('-n1', 'PATH=$PWD/bin:$PATH costep run true', folder));
      expect(folder.lines('asked')).toEqual(['step']);
    });

    test('a step that costep did not start is counted, named and waited for', async () => {
      const ran = await cluster().sbatch(
        HEADER,
        `srun -J hog -n12 --gpus-per-task=1 bash -c 'echo >>up; await test -e go' & await has-lines 12 up
        costep run -n1 --max-wait 1s hostname; echo $?
        costep run -n2 hostname 2>waits & await grep hog waits; costep status >status; touch go; wait`,
      );
      expect(ran.out).toBe('124\nn8\nn8\n');
      expect(ran.folder.read('waits')).toMatch(/\d+\.0 \(hog\) holds 12 CPUs/);
      expect(ran.folder.read('status')).toMatch(/hostname waits .* for 1 step that costep did not start/);
    });

    test('claims die with their steps after kill -9', async () => {
      const ran = await cluster().sbatch(
        HEADER,
        `costep run -n12 tidy & await has-lines 12 up.log; kill -9 $!
        costep run -n12 meet 12 && ${NO_STEP}`,
      );
      expectCode(ran);
      expectReference(ranksOf(ran));
    });

    test('a step that has the terminal ends after kill -9 too', async () => {
      const inner = `costep run -n1 --pty tidy </dev/tty & await has-lines 1 up.log; kill -9 $!
        ${NO_STEP}; echo $? >code`;
      const ran = await cluster().salloc(
        HEADER,
        `await test -s code | script -qec 'bash inner' /dev/null`,
        cluster().folder({ inner }),
      );
      expect(ran.folder.read('code')).toBe('0\n');
    });
  });
}

onCluster({ release: '24.11' }, (cluster) => {
  test('many processes on 12 GPUs all finish, with no GPU held twice and no srun left waiting', async () => {
    // A run that lasts five seconds, as on a busy machine, also starts the step that listens for signals.
    // On two slow cores, a hundred take nearly all the time that a test's job has.
    const processes = process.env.COSTEP_TEST_LONG ? 100 : 50;
    const ran = await cluster().sbatch(
      HEADER,
      `mkdir bin; printf '#!/bin/bash\\nexec /usr/bin/srun "$@" 2> >(tee -a srun.log >&2)\\n' >bin/srun; chmod +x bin/srun
      for i in {1..${processes}}; do MEET_STAY=0.5 PATH=$PWD/bin:$PATH costep run -J s$i -n1 meet 0 || echo failed & done; wait
      sacct -nPj $SLURM_JOB_ID -o JobID,JobName | grep '\\.[0-9]' | grep -cv '|costep-probe'`,
    );
    expect(ran.out).toBe(`${processes}\n`);
    expect(ranksOf(ran)).toHaveLength(processes);
    expectNoGpuHeldTwice(ranksOf(ran));
    expect(peakOf(ranksOf(ran))).toBeGreaterThan(1);
    expect(ran.folder.read('srun.log')).not.toMatch(/Step created|temporarily disabled/);
  });

  test('status shows from the login node what runs where and what waits for what', async () => {
    const folder = cluster().folder({
      'work.sh': '#!/bin/bash\ncostep run -J first -n8 tidy --and -J second -n8 hostname',
    });
    const ran = await cluster().login(
      `job=$(sbatch --parsable ${HEADER} work.sh); await has-lines 8 up.log; cd /; costep status $job --json; costep status $job >&2
       scancel $job; await bash -c '[[ ! $(squeue -h) ]]'; costep status $job >&2`,
      folder,
    );
    const { running, waiting } = JSON.parse(ran.out);
    expect(running).toMatchObject([
      { name: 'first', hosts: [...Array(4).fill('n8'), ...Array(4).fill('n9')] },
    ]);
    expect(waiting).toMatchObject([
      { name: 'second', reason: expect.stringContaining('for room beside first') },
    ]);
    expect(ran.err).toMatch(/1 running, 1 waiting[\s\S]*no step is running or waiting/);
  });

  test('other users can neither read nor alter the ledger', async () => {
    const folder = cluster().folder();
    const session = cluster().salloc('-n1', 'costep run tidy & await test -e go; kill $!; wait', folder);
    const ran = await cluster().login(
      'await test -s up.log; ls /tmp/costep-1000; touch /tmp/costep-1000/x; cat .costep/*/*/journal.jsonl; touch go',
      folder,
      'bob',
    );
    await session;
    expect(ran.out).toBe('');
    expect(ran.err.match(/Permission denied|No such file/g)).toHaveLength(3);
  });

  test("a costep inside a step divides its parent's claim", async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `costep run --verify=strict -J outer -n1 -c2 --gpus-per-task=2 \\
      costep run --separator + -J x --gpus-per-task=1 -c1 meet 12 + -J y --gpus-per-task=1 -c1 meet 12 --and -J rest -n10 meet 12 &&
      costep run -n1 costep run -n2 hostname`,
    );
    expectReference(ranksOf(ran));
    expectCode(ran, 125);
    expect(ran.err).toContain("can never fit the enclosing step's share");
  });
});
