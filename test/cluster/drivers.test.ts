import { expect, test } from 'vitest';
import { moduleOf } from '../rig/mpi.ts';
import { expectCode, peakOf, ranksOf } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

const script = (text) => `#!/bin/bash\n${text}\n`;
const LEFT = `srun --overlap --mem=0 --gres=none pgrep -u alice -lf '^sleep 61|[t]idy|[p]rte|[o]rted'`;
const placesOf = (ranks) => ranks.map(({ host, gpus }) => `${host} ${gpus}`);

for (const release of ['22.05', '24.11'] as const) {
  onCluster({ release, confine: true, accounting: release === '24.11' }, (cluster) => {
    const job = (header, text, files = {}) =>
      cluster().sbatch(header, `${moduleOf('openmpi')}\n${text}`, cluster().folder(files));

    test('drivers that fill the job do not keep their own sruns waiting, and the verdict counts those', async () => {
      const ran = await job(
        '-N1 -n2 -c4',
        'MEET_STAY=1 costep run --verify=strict --each c=a,b ./relax.sh {c}',
        { 'relax.sh': script('srun -n1 -c4 --exact --mem=0 meet 2') },
      );
      expectCode(ran);
      expect(ranksOf(ran).map(({ met }) => met)).toEqual([true, true]);
      expect(ran.err).toMatch(/overlapped\. Both steps/);
    });

    test("the lines of drivers on several nodes, in any language, get each other's GPUs only in turn", async () => {
      const call = (words) =>
        `#!/usr/bin/python3\nimport subprocess\nsubprocess.run("${words}".split(), check=True)\n`;
      const ran = await job(
        HEADER,
        'MEET_STAY=0.5 costep run --verify=strict --each i=1..4 --each tool=srun,mpirun ./by-{tool} {i}',
        { 'by-srun': call('srun -n3 --gpus-per-task=1 meet 12'), 'by-mpirun': call('mpirun -np 3 meet 12') },
      );
      expectCode(ran);
      expect(ran.err).toContain('The plan held: 24 ranks reported from the planned hosts, and no GPU was');
      expect(peakOf(ranksOf(ran))).toBe(12);
    });

    test('a step of several ranks never runs its mpirun once a rank', async () => {
      const ran = await job(
        '-N1 -n4',
        `costep run -n2 ./run.sh; echo $?; costep run -n2 taskset -c 0-1 mpirun -np 2 meet 2`,
        { 'run.sh': script('mpirun -np 2 meet 0 twice.log; true') },
      );
      expect(ran.out, ran.err).toBe('125\n');
      expect(ran.err).toContain('add --calls-mpirun');
      expect([ran.folder.has('twice.log'), ranksOf(ran).length]).toEqual([false, 2]);
    });

    test('lines that costep cannot place still run, and are not confined to their step', async () => {
      const ran = await job(HEADER, 'costep run -n1 ./odd', {
        odd: script(`export MEET_STAY=0.2
          mpirun --cpu-set 0 -np 1 meet 0 && srun -N1 -n1 -r0 meet 0`),
      });
      expect(
        ranksOf(ran).map(({ gpus }) => gpus.length),
        ran.err,
      ).toEqual([4, 4]);
    });

    test("under --calls-mpirun the driver runs on its first rank's node, and its ranks know their GPUs", async () => {
      const ran = await job(HEADER, 'costep run --calls-mpirun -n4 --each i=1..3 ./case.sh {i}', {
        'case.sh': script(
          'echo >/tmp/in-$1; mpirun -np $SLURM_NTASKS sh -c "cat /tmp/in-$1 && meet 12"; rm /tmp/in-$1',
        ),
      });
      expectCode(ran);
      const ranks = ranksOf(ran);
      expect(new Set(ranks.map(({ host, gpus, own }) => `${host} ${gpus[own]}`)).size, ran.err).toBe(12);
      expect(new Set(placesOf(ranks)).size).toBe(3);
    });

    test("a stop reaches the ranks of a driver's line before its script goes on, and leaves none", async () => {
      const ran = await job(
        '-N2 -n4',
        `costep run -n1 ./saves & await has-lines 2 up.log; kill $!; wait $!; echo $?
         costep run -n1 --grace 1s -t 0:04 ./deaf; echo $?
         costep run -n1 ./leaves; ${LEFT}`,
        {
          saves: script('srun -n2 tidy; echo went on'),
          deaf: script(`mpirun -np 3 sh -c 'trap "" TERM; exec sleep 61'`),
          leaves: script(`srun -n2 sh -c 'touch left; exec sleep 61' &>/dev/null & await test -e left`),
        },
      );
      expect(ran.out, ran.err).toBe('143\n124\n');
      expect(ran.folder.lines('signals.log')).toEqual(['TERM', 'TERM']);
    });

    if (release === '24.11') onNewerRelease(job);
  });
}

function onNewerRelease(job) {
  test('the optimiser of examples/ finds the best value', async () => {
    const ran = await job(
      '-N2 --ntasks-per-node=4',
      'cp /opt/costep/examples/optimiser/* .; bash optimise.sbatch',
    );
    expect(ran.out, ran.err).toBe('best: 2.75\n');
  });

  test('packed drivers are placed too, also behind a module and inside another line', async () => {
    const ran = await job(
      '-N2 -n4',
      `module() { PATH=$PWD/openmpi:$PATH; }; export -f module
       costep run --pack --verify=strict --each i=1,2 ./outer {i}`,
      { outer: script('srun -n1 ./inner'), inner: script('module load mpi; mpirun -np 2 meet 4') },
    );
    expectCode(ran);
    expect(ran.err).toContain('4 ranks reported from the planned hosts');
  });

  test("Open MPI 5 keeps the user's session folder, and --display bind tells costep's binding", async () => {
    const ran = await job(
      '-N2 -n4',
      `mkdir -p own .prte; echo "prte_tmpdir_base = $PWD/own" >.prte/mca-params.conf
       HOME=$PWD costep mpirun -np 3 --display bind sleep 0.1 || exit
       PRTE_MCA_prte_local_tmpdir_base=$PWD/own costep run --launcher mpirun -n3 sleep 0.1`,
    );
    expectCode(ran);
    expect(ran.err.match(/rank \d of sleep on n\d+ is bound to CPUs/g)).toHaveLength(3);
    expect(ran.out + ran.err).not.toContain('not bound');
  });

  test("under the shim, lines that each take one of an exclusive node's GPUs overlap", async () => {
    const ran = await job(
      '-N1 --exclusive --gres=gpu:4',
      'eval "$(costep shim)"; for i in 1 2 3 4; do srun -n1 --gpus-per-task=1 meet 4 & done; wait',
    );
    expect(
      ranksOf(ran).map(({ met }) => met),
      ran.err,
    ).toEqual(Array(4).fill(true));
    expect(new Set(placesOf(ranksOf(ran))).size).toBe(4);
  });

  test("under the shim, mpirun lines share a job's only GPU", async () => {
    const ran = await job(
      '-N1 -n3 --gres=gpu:1',
      'eval "$(costep shim --mpirun)"; for i in 1 2 3; do CUDA_VISIBLE_DEVICES=0 COSTEP_RANK=0 mpirun -np 1 meet 3 & done; wait',
    );
    expect(
      ranksOf(ran).map(({ met, gpus }) => [met, gpus.length]),
      ran.err,
    ).toEqual(Array(3).fill([true, 1]));
  });
}

onCluster({ release: '20.11', accounting: false }, (cluster) => {
  test('where Slurm shares no GPU, a driver that holds some fails at once, and one with none runs', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n4 --gres=gpu:4',
      `${moduleOf('openmpi')}
       for flags in '' --gres=none; do for tool in srun mpirun; do costep run -n1 $flags ./case $tool; echo $?; done; done`,
      cluster().folder({ case: script('$1 -n 2 sleep 0.1') }),
    );
    expect(ran.out, ran.err).toBe('125\n125\n0\n0\n');
    expect(ran.err).toContain('Give costep run --gres=none');
  });
});
