import { expect, test } from 'vitest';
import { RELEASES } from '../rig/images.ts';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

/** Ways to ask for GPUs on one node, with the GPUs that each rank must then see. */
const SHAPES = [
  ['-n1 --gpus-per-task=2', [2]],
  ['-n1 --gres=gpu:3', [3]],
  ['-n2 --gpus-per-node=1', [1, 1]],
  ['-n2 --gpus=4', [2, 2]],
];

for (const release of RELEASES) {
  onCluster({ release, confine: true }, (cluster) => {
    const kinds = release === '20.11' ? ['--exact'] : ['--exact', '--overcommit'];

    test.each([HEADER, '-n12 --gpus-per-task=1'])(
      'every way to ask for GPUs works on the last node of %s',
      async (header) => {
        const cases = kinds.flatMap((kind) => SHAPES.map(([flags, seen]) => [`${kind} ${flags}`, seen]));
        const ran = await cluster().sbatch(
          header,
          cases.map(([flags], i) => `costep run --max-wait 5s -w n10 ${flags} meet 0 ${i}.log`).join(' &&\n'),
        );
        expectCode(ran);
        expect(
          cases.map(([flags], i) => [flags, ranksOf(ran, `${i}.log`).map(({ gpus }) => gpus.length)]),
        ).toEqual(cases);
      },
    );

    /** The job gets GPUs 2 and 3 of n8, and all four of n9. */
    const inUnevenJob = async (script) => {
      const folder = cluster().folder({ gpus: '16384 16000\n'.repeat(4) });
      const other = cluster().salloc('-w n8 --gres=gpu:2 --mem=1G', 'touch held; await test -e go', folder);
      await cluster().login('await test -e held', folder);
      const ran = await cluster().sbatch(
        '-w n8,n9 -N2 --ntasks-per-node=4 --gpus=6 --mem=1G',
        `export COSTEP_MAX_WAIT=20s FAKE_GPUS=$PWD PATH=/opt/costep/test/programs/gpus:$PATH\n${script}`,
        folder,
      );
      folder.write('go', '');
      await other;
      return ran;
    };
    const gpusOf = (ran) =>
      ranksOf(ran)
        .map(({ host, gpus }) => `${host}:${gpus}`)
        .sort();

    test.each(kinds)('%s steps use all the GPUs that Slurm lets them on uneven nodes', async (kind) => {
      const second = release === '22.05' && kind === '--overcommit' ? 2 : 4;
      const step = `${kind} --gpus-per-task=1 meet ${2 + second}`;
      const ran = await inUnevenJob(`costep run -n2 -w n8 ${step} --and -n${second} -w n9 ${step}`);
      expectCode(ran);
      expect(gpusOf(ran)).toEqual(['n8:2', 'n8:3', 'n9:0', 'n9:1', 'n9:2', 'n9:3'].slice(0, 2 + second));
    });

    test.each(kinds)('an %s rank takes all of the richer node, or is told why it cannot', async (kind) => {
      const ran = await inUnevenJob(`costep run ${kind} -n1 --gpus-per-task=4 meet 0`);
      expectCode(ran, release === '22.05' ? 125 : 0);
      if (release === '22.05') expect(ran.err).toMatch(/fewer on n8.*--gpus-per-node=4/);
      else expect(gpusOf(ran)).toEqual(['n9:0,1,2,3']);
    });

    if (release === '20.11') return;
    test('--gpu-mem measures uneven nodes', async () => {
      const ran = await inUnevenJob('costep run --each i=1..4 --gpu-mem 10G meet 4');
      expectCode(ran);
      expect(new Set(gpusOf(ran)).size).toBe(4);
      expect(ran.err).not.toContain('nvidia-smi');
    });
  });
}
