import { cpSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { prefixOf } from '../rig/conda.ts';
import { expectCode } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

const ACTIVATE = `export PATH=${prefixOf('torch')}/bin:$PATH OMP_NUM_THREADS=1`;
const LAUNCHERS = {
  srun: '-N2',
  openmpi: '-N2 --launcher mpirun --mpirun mpirun.openmpi',
  mpich: '-N2 --launcher mpirun --mpirun mpirun.mpich',
  local: '--local -O',
};

describe.runIf(process.env.COSTEP_TEST_TORCH)('the real frameworks', () => {
  onCluster({ release: '24.11' }, (cluster) => {
    for (const framework of ['torch', 'lightning', 'jax']) {
      test.each(Object.keys(LAUNCHERS))(
        `two ${framework} groups at once get their own sums, through %s`,
        async (launcher) => {
          const line = `${ACTIVATE}
          costep run -J sum --each n=1,100 --torch -n2 ${LAUNCHERS[launcher]} python /opt/costep/test/programs/frameworks.py ${framework} {n} 4`;
          const ran = await (launcher === 'local'
            ? cluster().login(line)
            : cluster().sbatch('-N2 --ntasks-per-node=2', line));
          expectCode(ran);
          for (const n of [1, 100])
            for (const rank of [0, 1])
              expect(ran.out).toMatch(
                new RegExp(`\\[sum-${n}\\] +rank ${rank} of 2 is ${rank} sum ${2 * n}\n`),
              );
        },
      );
    }

    test('a signal to one Lightning trial does not reach into the next, or requeue the job', async () => {
      const ran = await cluster().sbatch(
        '-N2 --ntasks-per-node=2 --requeue',
        `${ACTIVATE}; echo 'of another trial' >hpc_ckpt_1.ckpt
         costep run --resume -J trial --each n=1,100 --torch -N2 -n4 python /opt/costep/test/programs/trial.py {n} &
         await has-lines 4 waiting; scancel -s USR1 $SLURM_JOB_ID; wait; ls hpc_*`,
      );
      expect(ran.out.match(/rank \d on.*/g)?.sort(), ran.err).toEqual(
        [0, 1, 2, 3].map((rank) => `rank ${rank} on node ${rank >> 1} has 100`),
      );
      expect(ran.out).toMatch(/\nhpc_ckpt_1.ckpt\n$/);
    });

    test('examples/torch', async () => {
      const folder = cluster().folder();
      cpSync('examples/torch', folder.path, { recursive: true });
      const ran = await cluster().login(
        `${ACTIVATE}; sbatch --wait -o log trials.sbatch; code=$?; cat log; exit $code`,
        folder,
      );
      expectCode(ran);
      expect(ran.out).toMatch(/lr 0\.1: weight 1\.9\d from 6 ranks/);
      expect(ran.out).toMatch(/lr 0\.01: weight 0\.\d\d from 6 ranks/);
    });
  });
});
