import { expect, test } from 'vitest';
import { HEADER, onCluster } from '../rig/slurm.ts';

onCluster({ release: '24.11' }, (cluster) => {
  test.each([
    ['srun', '-o log', 'log', ''],
    ['srun --label', '--label -o log', 'log', '3: '],
    ['a file a rank', '-o log.%t', 'log.3', ''],
    ['Open MPI', '--launcher mpirun --mpirun mpirun.openmpi -o log', 'log', ''],
    ['MPICH', '--launcher mpirun --mpirun mpirun.mpich -o log', 'log', ''],
  ])('of eight ranks that all talk, the one that failed is quoted: %s', async (_, flags, file, label) => {
    const ran = await cluster().sbatch(
      HEADER,
      `costep run --verify off -n8 ${flags} crash 3 --and -n1 true; costep report --json`,
    );
    const quoted = ran.err.match(/(?<=^ +> ).*/gm);
    // Its standard output may come after the news of its end.
    expect(
      quoted.filter((line) => line !== `${label}about to fail`),
      ran.err,
    ).toEqual([`${label}rank 3 cannot go on`]);
    expect(JSON.parse(ran.out).steps[0]).toMatchObject({
      error: `${label}rank 3 cannot go on`,
      exit_code: 3,
      output: `${ran.folder.path}/${file}`,
    });
  });
});
