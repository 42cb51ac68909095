import { beforeAll, expect, test } from 'vitest';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, LAYOUTS, LOPSIDED, onCluster, referenceCase } from '../rig/slurm.ts';

const through = (mpi) => `--launcher mpirun --mpirun mpirun.${mpi}`;
const LEFT_BEHIND = `srun --overlap -N3 -n3 --gres=none pgrep -l 'tidy|[op]rted|hydra|mpirun' 2>/dev/null`;

for (const site of [{ release: '22.05' }, { release: '24.11', confine: true }]) {
  onCluster(site, (cluster) => {
    let built: string;
    beforeAll(async () => {
      const ran = await cluster().login(
        'for mpi in openmpi mpich; do mpicc.$mpi -o $mpi /opt/costep/test/programs/allreduce.c || exit; done',
      );
      expectCode(ran);
      built = ran.folder.path;
    });
    const expectSums = (ran, layout) => {
      for (const name of ['a', 'b']) {
        for (const [rank, host] of layout[name].entries())
          expect(ran.out).toContain(`[${name}] rank ${rank} of 6 on ${host} sum 15\n`);
      }
    };

    for (const mpi of ['openmpi', 'mpich']) {
      test.each(['block', 'cyclic'])(
        `two all-reduces overlap through ${mpi}'s mpirun, %s`,
        async (layout) => {
          const ran = await cluster().sbatch(
            HEADER,
            `costep run --verify=strict ${referenceCase(`${through(mpi)} -m ${layout}`, '', `${built}/${mpi} 'meet 12'`)}`,
          );
          expectCode(ran);
          expectSums(ran, LAYOUTS[layout]);
          expectReference(ranksOf(ran), LAYOUTS[layout]);
        },
      );

      test(`${mpi} works under --gpus=12, from salloc and from inside a step`, async () => {
        const run = (log) => `costep run ${referenceCase(`${through(mpi)} -O`, log)}`;
        const ran = await cluster().salloc(
          LOPSIDED,
          `${run('salloc.log')} && srun -n1 -N1 --gpus=4 ${run('inside.log')}`,
        );
        expectCode(ran);
        for (const log of ['salloc.log', 'inside.log']) expectReference(ranksOf(ran, log));
      });

      test(`two ${mpi} runs on one node get different cores, and the user's environment`, async () => {
        const step = `${through(mpi)} -w n9 --env B=2 bash -c 'echo $A $B; meet 2'`;
        const ran = await cluster().sbatch(HEADER, `A=1 costep run ${step} --and ${step}`);
        expect(ran.out.match(/] 1 2\n/g)).toHaveLength(2);
        // The nodes claim four cores. A machine with more has cores that are not known to be the job's, and is left unpinned.
        const [a, b] = ranksOf(ran).map(({ cpus }) => cpus);
        if (/^\d+$/.test(a)) expect(a).not.toBe(b);
      });

      test(`a failed ${mpi} rank gives its code, and stopping leaves nothing behind`, async () => {
        const ran = await cluster().sbatch(
          HEADER,
          `costep run ${through(mpi)} -n6 bash -c '[[ $COSTEP_RANK == 5 ]] && exit 3; exec sleep 60' >/dev/null; echo $?
          costep run -n6 ${through(mpi)} tidy --and -n6 ${through(mpi)} tidy >/dev/null & await has-lines 12 up.log; kill $!; wait $!; echo $?
          ${LEFT_BEHIND}`,
        );
        expect(ran.out).toBe('3\n143\n');
        expect(ran.folder.lines('signals.log')).toEqual(Array(12).fill('TERM'));
      });

      test(`${mpi} works with no Slurm`, async () => {
        const step = `${through(mpi)} -O -n2 --gpus-per-task=1 ${built}/${mpi} 'meet 4'`;
        const ran = await cluster().login(
          `CUDA_VISIBLE_DEVICES=0,1,2,3 costep run --local ${step} --and ${step}`,
        );
        expectCode(ran);
        expect(ran.out.match(/of 2 on login sum 1/g)).toHaveLength(4);
        expect(
          ranksOf(ran)
            .flatMap(({ gpus }) => gpus)
            .sort(),
        ).toEqual([0, 1, 2, 3]);
      });
    }

    test('two all-reduces overlap through srun --mpi=pmi2', async () => {
      const ran = await cluster().sbatch(
        HEADER,
        `costep run ${referenceCase('--mpi=pmi2', '', `${built}/mpich 'meet 12'`)}`,
      );
      expectCode(ran);
      expectSums(ran, LAYOUTS.block);
      expectReference(ranksOf(ran), LAYOUTS.block);
    });

    test('mpiruns in turn are not called overlapped, whatever start sacct gives them', async () => {
      const step = `${through('mpich')} -n12 sleep 2`;
      const ran = await cluster().sbatch(HEADER, `costep run --json ${step} --and ${step}`);
      expect(JSON.parse(ran.out).jobs[0].verdict).toBe('serial');
    });
  });
}

onCluster({ release: '20.11' }, (cluster) => {
  test('mpiruns with GPUs are refused before they start, and srun is suggested', async () => {
    const ran = await cluster().sbatch(HEADER, `costep run ${referenceCase(through('openmpi'))}`);
    expectCode(ran, 125);
    expect(ran.err).toContain('Use --launcher srun');
    expect(ranksOf(ran)).toEqual([]);
  });
});
