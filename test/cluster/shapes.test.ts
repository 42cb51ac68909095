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

    test('a job whose nodes hold different numbers of GPUs can use them all', async () => {
      const folder = cluster().folder();
      const other = cluster().salloc('-w n8 --gres=gpu:2 --mem=1G', 'touch held; await test -e go', folder);
      await cluster().login('await test -e held', folder);
      const runs = kinds.map(
        (
          kind,
        ) => `costep run --max-wait 5s ${kind} -n2 -w n8 --gpus-per-task=1 meet 6 log${kind} --and ${kind} -n4 -w n9 --gpus-per-task=1 meet 6 log${kind} &&
          costep run --max-wait 5s ${kind} -n1 --gpus-per-task=4 meet 0 whole${kind}`,
      );
      const ran = await cluster().sbatch(
        '-w n8,n9 -N2 --ntasks-per-node=4 --gpus=6 --mem=1G',
        runs.join(' &&\n'),
      );
      folder.write('go', '');
      await other;
      expectCode(ran);
      for (const kind of kinds) {
        expect(
          ranksOf(ran, `log${kind}`)
            .map(({ host, gpus }) => `${host}:${gpus}`)
            .sort(),
        ).toEqual(['n8:2', 'n8:3', 'n9:0', 'n9:1', 'n9:2', 'n9:3']);
        expect(ranksOf(ran, `whole${kind}`)).toMatchObject([{ host: 'n9', gpus: [0, 1, 2, 3] }]);
      }
    });
  });
}
