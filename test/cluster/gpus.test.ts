import { expect, test } from 'vitest';
import { H100, heldBy } from '../gpu/workstation.ts';
import { expectCode, peakOf, ranksOf } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

const FAKE =
  'export FAKE_GPUS=$PWD PATH=/opt/costep/test/programs/gpus:$PATH CUDA_MPS_PIPE_DIRECTORY=$PWD/site';
const places = (ranks) => ranks.map(({ host, gpus }) => `${host}:${gpus}`).sort();

onCluster({ release: '24.11' }, (cluster) => {
  const withGpus = (header, script) =>
    cluster().sbatch(header, `${FAKE}; ${script}`, cluster().folder({ gpus: H100.repeat(4) }));

  test("steps that say nothing of GPUs are dealt the job's in turn, over its nodes", async () => {
    const ran = await cluster().sbatch(
      '-N2 --ntasks-per-node=4 --gres=gpu:2',
      `costep run --verify=strict --each i=1..4 meet 4 && costep run --each i=1..8 meet 8 all &&
       costep run --each i=1,2 --gres=none meet 2 none && costep run meet 8 lone`,
    );
    expectCode(ran);
    const gpus = ['n8:0', 'n8:1', 'n9:0', 'n9:1'];
    expect(places(ranksOf(ran))).toEqual(gpus);
    expect(places(ranksOf(ran, 'all'))).toEqual([...gpus, ...gpus].sort());
    expect(ranksOf(ran, 'none').flatMap((rank) => rank.gpus)).toEqual([]);
    expect(ranksOf(ran, 'lone').map((rank) => rank.gpus)).toEqual(Array(8).fill([0, 1]));
  });

  test("a header's --cpus-per-gpu gives each step its CPUs, and so many threads", async () => {
    const ran = await cluster().sbatch(
      '-N1 --gres=gpu:2 --cpus-per-gpu=2',
      `export MKL_NUM_THREADS=64
       costep run -Q --each i=1,2 --gpus=1 bash -c 'echo $SLURM_CPUS_PER_TASK $OMP_NUM_THREADS $MKL_NUM_THREADS >>seen'`,
    );
    expect(ran.folder.lines('seen'), ran.err).toEqual(['2 2 2', '2 2 2']);
  });

  test('a note on a default that gave way advises only what can be done', async () => {
    const ran = await cluster().sbatch(
      '-N1 --ntasks-per-node=1 -c8 --gres=gpu:4',
      'costep run --torch -n4 true 2>four; costep run -n8 true 2>eight',
    );
    expect(ran.folder.read('four')).toContain('--gpus-per-task=1 gives each its own');
    expect(ran.folder.read('four') + ran.folder.read('eight')).not.toContain('--ntasks-per-node');
    expect(ran.folder.read('eight')).not.toContain('--gpus-per-task');
  });

  test('a component with no GPUs is not told of those of another', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n1 -w n8 --gres=gpu:4\n#SBATCH hetjob\n#SBATCH -N1 -n1',
      'costep run --het-group 1 true 2>silent; costep run --het-group 1 --gpus-per-task=1 true',
    );
    expect(ran.folder.read('silent')).toBe('');
    expect(ran.err).toContain('none of those nodes has a GPU');
  });

  test.each(['', '--pack', '-n2 -N2', '--launcher mpirun -n2 -N2'])(
    '--mps %s: every rank is a client of its own GPU, and no daemon is left',
    async (flags) => {
      const count = flags.includes('-n2') ? 4 : 8;
      const ran = await withGpus(
        '-N2 --ntasks-per-node=4 --gres=gpu:2',
        `costep run --verify=strict ${flags} --each i=1..${count} --gpus-per-task=0.5 --mps hold 39000 busy meet 8 &&
         for pid in $(cut -d' ' -f2 mps.log); do await test ! -e /proc/$pid/root || exit; done`,
      );
      expectCode(ran);
      expect(peakOf(ranksOf(ran))).toBe(8);
      expect(ran.folder.lines('held.log').filter((line) => line.endsWith('mps'))).toHaveLength(8);
      expect(ran.folder.lines('mps.log')).toHaveLength(4);
    },
  );

  test("a daemon serves the job's other costep processes after its own has ended, and ends after kill -9", async () => {
    const ran = await withGpus(
      '-N1 -n4 --gres=gpu:1',
      `costep run -n1 -J a --mps hold 100 busy await test -e b.up & a=$!; await test -s held.log
       costep run -n1 -J b --mps hold 100 busy bash -c 'touch b.up; exec sleep 100' & b=$!
       wait $a; sleep 1; daemon=$(cut -d' ' -f2 mps.log); test -e /proc/$daemon/root || exit
       kill -9 $b; await test ! -e /proc/$daemon/root && await test ! -e $(cut -d' ' -f5 mps.log)`,
    );
    expectCode(ran);
    expect([heldBy(ran, 'a'), heldBy(ran, 'b')]).toEqual([['0 mps'], ['0 mps']]);
  });

  test('a step that is stopped leaves its neighbours alone, and one that crashes does not', async () => {
    const ran = await withGpus(
      '-N1 -n4 --gres=gpu:1',
      `costep run --mps -J slow -t 0:01 hold 100 busy sleep 100 --and \
         --mps -J crash hold 100 busy bash -c 'await grep -q "slow was stopped" err; kill -SEGV $$' --and \
         --mps -J beside hold 100 busy bash -c '((COSTEP_ATTEMPT > 1)) || exec sleep 100' 2>err`,
    );
    expect(ran.folder.lines('mps.log').slice(1)).toEqual(['terminate slow', 'terminate beside']);
    expect(heldBy(ran, 'beside')).toEqual(['0 mps', '0 mps']);
    expect(ran.folder.read('err')).toContain('The plan held');
  });
});

onCluster({ release: '20.11' }, (cluster) => {
  test('where Slurm cannot share GPUs, steps that say nothing of them take turns, or share them packed', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n4 --gres=gpu:2',
      'costep run --each i=1..4 meet 2 && costep run --pack --each i=1..4 meet 4 packed',
    );
    expectCode(ran);
    expect(ran.err).toContain('take turns on them');
    for (const log of ['ranks.log', 'packed'])
      expect(ranksOf(ran, log).map(({ gpus }) => gpus.length)).toEqual([1, 1, 1, 1]);
  });
});

onCluster(
  { release: '24.11', affinity: true, minorsByBus: [0, 1, 2, 3], crossedSockets: true },
  (cluster) => {
    test.each(['--pack --gpus-per-task=1', '--launcher mpirun --gpus-per-task=1', '--gpu-mem 1G'])(
      'with %s, a rank gets the core near its GPU',
      async (flags) => {
        const ran = await cluster().sbatch(
          '-N1 -n2 --gres=gpu:4',
          `${FAKE}; costep run -n1 ${flags} meet 0`,
          cluster().folder({ gpus: H100.repeat(4) }),
        );
        expect(ranksOf(ran), ran.err).toMatchObject([{ gpus: [0], cpus: '1' }]);
      },
    );
  },
);
