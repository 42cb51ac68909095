import { expect, test } from 'vitest';
import { expectCode, expectNoGpuHeldTwice, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, LAYOUTS, LOPSIDED, onCluster, referenceCase } from '../rig/slurm.ts';

const FAKE = 'export FAKE_GPUS=$PWD PATH=/opt/costep/test/programs/gpus:$PATH';

for (const release of ['22.05', '24.11']) {
  for (const confine of [false, true]) {
    onCluster({ release, confine }, (cluster) => {
      test('the reference case holds inside srun --pty bash', async () => {
        const folder = cluster().folder({
          inner: `((SLURM_PROCID)) && exit; costep plan -n6 true >plan; costep run --verify=strict ${referenceCase()}; echo $? >code`,
        });
        const ran = await cluster().login(
          `await test -s code | script -qec 'srun ${HEADER} --pty bash inner' /dev/null`,
          folder,
        );
        expect(folder.read('code'), ran.out).toBe('0\n');
        expect(folder.read('plan')).toContain('a shared step, because costep runs inside another step');
        expectReference(ranksOf(ran), LAYOUTS.block);
      });

      test('the reference case holds with --overcommit under a lopsided header', async () => {
        const ran = await cluster().sbatch(
          LOPSIDED,
          `costep run --verify=strict ${referenceCase('--overcommit')}`,
        );
        expectCode(ran);
        expectReference(ranksOf(ran));
      });

      test("a job with only some of each node's GPUs keeps to its own", async () => {
        const folder = cluster().folder();
        const other = cluster().salloc('-N3 --gres=gpu:2 --mem=1G', 'touch held; await test -e go', folder);
        await cluster().login('await test -e held', folder);
        const ran = await cluster().sbatch(
          '-N3 --gres=gpu:2 --mem=1G',
          'costep run -O -n3 --gpus-per-task=1 meet 6 --and -O -n3 --gpus-per-task=1 meet 6',
        );
        folder.write('go', '');
        await other;
        expectCode(ran);
        expect(
          ranksOf(ran)
            .map(({ host, gpus }) => `${host}:${gpus}`)
            .sort(),
        ).toEqual(['n10:2', 'n10:3', 'n8:2', 'n8:3', 'n9:2', 'n9:3']);
      });

      test('shared and exclusive steps never put two ranks on one GPU', async () => {
        const ran = await cluster().sbatch(
          HEADER,
          'export MEET_STAY=0.5; for flag in -O --exact -O --exact -O --exact; do costep run $flag -n3 meet 0 & done; wait',
        );
        expect(ranksOf(ran)).toHaveLength(18);
        expectNoGpuHeldTwice(ranksOf(ran));
      });

      test("with --gpu-visibility step a rank sees its step's GPUs, and each step has its own rendezvous", async () => {
        await expectStepVisibility(cluster());
      });
    });
  }
}

onCluster({ release: '20.11', confine: true }, (cluster) => {
  test('--gpu-visibility step works where Slurm binds no GPUs', () => expectStepVisibility(cluster()));
});

async function expectStepVisibility(cluster) {
  const ran = await cluster.sbatch(
    HEADER,
    `costep run --verify=strict ${referenceCase('--gpu-visibility step')}`,
  );
  expectCode(ran);
  const ranks = ranksOf(ran);
  for (const { host, gpus, own, local } of ranks)
    expect([gpus.length, own]).toEqual([host === 'n9' ? 2 : 4, local]);
  expectReference(ranks.map((rank) => ({ ...rank, gpus: [rank.gpus[rank.own]] })));
  const rendezvous = [...new Set(ranks.map((rank) => `${rank.step} ${rank.rendezvous}`))].sort();
  expect(rendezvous).toEqual([expect.stringMatching(/^a n8:\d+$/), expect.stringMatching(/^b n9:\d+$/)]);
}

onCluster({ release: '24.11' }, (cluster) => {
  test('--gpu-mem measures each node, and shares the GPU that has room', async () => {
    const full = '32768 1000\n';
    const files = { gpus: full.repeat(4), 'gpus.n10': `${full}${full}32768 25000\n${full}` };
    const ran = await cluster().sbatch(
      HEADER,
      `${FAKE}; costep run --verify=strict --gpu-mem 10000 take 9000 meet 2 --and --gpu-mem 10000 take 9000 meet 2 &&
       costep run -n1 --gpu-mem 30000 --max-wait 1s true`,
      cluster().folder(files),
    );
    expectCode(ran, 124);
    expect(ranksOf(ran).map(({ host, gpus }) => `${host}:${gpus}`)).toEqual(['n10:2', 'n10:2']);
    expect(ran.err).toContain('The best on offer is 25000 MiB of 32768, on GPU 2 of n10');
  });

  test('an --overlap monitor claims nothing', async () => {
    const ran = await cluster().sbatch(HEADER, 'costep run -n12 meet 15 --and --overlap -N3 meet 15');
    expectCode(ran);
    expect(ranksOf(ran)).toHaveLength(15);
  });
});
