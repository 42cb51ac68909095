import { expect, test } from 'vitest';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

/** n8 has CPUs alone. n9 and n10 have two GPUs each. */
const HEADER = '-N1 -n2 -w n8\n#SBATCH hetjob\n#SBATCH -N2 --ntasks-per-node=2 --gres=gpu:2';
const placesOf = (ran, log?) =>
  ranksOf(ran, log)
    .map(({ step, host, gpus }) => `${step} ${host} ${gpus}`.trim())
    .sort();

for (const release of ['22.05', '24.11']) {
  onCluster({ release }, (cluster) => {
    test('the components are one pool: a step goes where it fits, or where --het-group says', async () => {
      const ran = await cluster().sbatch(
        HEADER,
        `costep hosts --fold; costep hosts --fold --het-group 1
         costep run --verify=strict -J cpu -n2 meet 6 --and -J gpu -n4 --gpus-per-task=1 meet 6 || exit
         costep run -J chosen --het-group 1 -n1 costep run -J chosen meet 0 chosen.log || exit
         costep run -n6 true; echo $?; costep run --het-group 2 true; echo $?`,
      );
      expectCode(ran);
      expect(ran.out).toBe('n[8-10]\nn[9-10]\n125\n125\n');
      expect(placesOf(ran)).toEqual(['cpu n8', 'cpu n8', 'gpu n10 0', 'gpu n10 1', 'gpu n9 0', 'gpu n9 1']);
      expect(placesOf(ran, 'chosen.log')).toEqual(['chosen n9 0']);
      expect(ran.err).toContain('one component');
      expect(ran.err).toContain('Choose from 0 to 1');
    });

    test('mpirun, packing, signals, the stall watch and doctor reach every component', async () => {
      const mpi = (name) =>
        `costep run --launcher mpirun --mpirun mpirun.${name} -J mpi -n4 --gpus-per-task=1 meet 4 ${name}.log`;
      const ran = await cluster().sbatch(
        HEADER,
        `${mpi('openmpi')} && ${mpi('mpich')} && costep run --pack --each i=1..6 meet 6 packed.log || exit
         costep run --het-group 0 -n2 tidy --and --het-group 1 -n2 tidy &
         await has-lines 4 up.log; kill $!; wait $!
         costep run --each i=1..3 -n2 --stall 2s --on-stall kill sleep 100
         costep doctor --json`,
      );
      expectCode(ran);
      for (const log of ['openmpi.log', 'mpich.log'])
        expect(placesOf(ran, log)).toEqual(['mpi n10 0', 'mpi n10 1', 'mpi n9 0', 'mpi n9 1']);
      expect(new Set(ranksOf(ran, 'packed.log').map(({ host }) => host)).size).toBe(3);
      expect(ran.folder.lines('signals.log')).toEqual(Array(4).fill('TERM'));
      expect(ran.err.match(/has stalled/g)).toHaveLength(3);
      const { nodeKinds, checks } = JSON.parse(ran.out);
      expect(checks.at(-1).message).not.toContain('fail');
      expect(nodeKinds.map(({ hosts }) => hosts)).toEqual(['n8', 'n[9-10]']);
    });
  });
}
