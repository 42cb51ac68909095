import { expect, test } from 'vitest';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, LAYOUTS, onCluster, referenceCase } from '../rig/slurm.ts';

onCluster({ release: '24.11', cacheSeconds: 30 }, (cluster) => {
  test('each machine has caches of its own', async () => {
    const folder = cluster().folder();
    const look = 'test -e new; echo $? $(stat -c %s grows)';
    expect((await cluster().login(`printf a >grows; ${look}`, folder)).out).toBe('1 1\n');
    const job = await cluster().sbatch('-w n8', `touch new; printf b >>grows; ${look}`, folder);
    expect(job.out).toBe('0 2\n');
    expect((await cluster().login(look, folder)).out).toBe('1 1\n');
  });

  // Ranks meet through a file, which they must see at once.
  const UNCACHED = '/run/uncached/${PWD##*/}/ranks.log';

  test('the reference case holds', async () => {
    const ran = await cluster().sbatch(HEADER, `costep run --verify=strict ${referenceCase('', UNCACHED)}`);
    expectCode(ran);
    expectReference(ranksOf(ran), LAYOUTS.block);
  });

  test('shim lines with -o hold their plan, although reports from other nodes are slow to show', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      `eval "$(costep shim)"
       for name in a b; do srun -n6 -c1 --gpus-per-task=1 -o $name.out meet 12 ${UNCACHED} & done; wait
       costep verify --json --expect overlap`,
    );
    expectCode(ran);
    expect(JSON.parse(ran.out)).toMatchObject({ planHeld: true, findings: [] });
  });

  test.each(['', '--pack'])(
    'a campaign %s is resumed from another node and reported on the login node',
    async (flag) => {
      const folder = cluster().folder();
      const run = `costep run --resume ${flag} --each i=1..6 -o {i}.out sh -c 'echo {i} >>ran; test {i} != 4 -o $SLURM_JOB_NODELIST = n9'`;
      expectCode(await cluster().sbatch('-w n8 -n3', run, folder), 1);
      expectCode(await cluster().sbatch('-w n9 -n3', run, folder));
      expect(folder.lines('ran').sort()).toEqual(['1', '2', '3', '4', '4', '5', '6']);
      const report = await cluster().login('costep report --csv', folder);
      expect(report.out.match(/succeeded/g)).toHaveLength(6);
    },
  );
});
