import { test } from 'vitest';
import { onCluster } from '../rig/slurm.ts';

for (const release of ['22.05', '24.11'])
  onCluster({ release, accounting: false }, (cluster) => {
    test.concurrent.for([
      ['openmpi', 'pmix', 2],
      ['openmpi', 'pmix', 1],
      ['mpich', 'pmi2', 2],
    ])(
      'MPI_Abort is a failure with its code, and is retried: %s, %s, %i ranks',
      async ([mpi, pmi, ranks], { expect }) => {
        const ran = await cluster().sbatch(
          '-N1 -n2 --mem=1G',
          `mpicc.${mpi} -o abort /opt/costep/test/programs/abort.c; costep run --retries 1 --mpi=${pmi} -n${ranks} ./abort 3`,
        );
        expect(ran.code, ran.err).toBe(3);
        expect(ran.err).toMatch(/code 3; retry 1 of 1/);
        expect(ran.err).not.toContain('Slurm cancelled it');
      },
    );

    test.concurrent('a step that scancel kills is not retried', async ({ expect }) => {
      const ran = await cluster().sbatch(
        '-N1 -n2 --mem=1G',
        `costep run --retries 1 -n2 sh -c 'echo $SLURM_JOB_ID.$SLURM_STEP_ID >>up; exec sleep 100' &
         await has-lines 2 up; scancel $(head -1 up); wait $!`,
      );
      expect(ran.err).toContain('Slurm cancelled it');
      expect(ran.folder.lines('up')).toHaveLength(2);
    });

    test.concurrent('a step that exits 0 on a signal to its job is unfinished, with no --signal in the header', async ({
      expect,
    }) => {
      const run = 'costep run --resume --each x=a,b saver {x}';
      const ran = await cluster().sbatch(
        '-N1 -n2 --mem=1G',
        `${run} & await has-lines 2 started; scancel --signal=USR1 $SLURM_JOB_ID; wait $!; touch go; ${run}; sort saved finished | xargs`,
      );
      expect(ran.out, ran.err).toMatch(/\na a b b\n$/);
    });
  });
