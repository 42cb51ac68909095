import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { hasConda, prefixOf } from '../rig/conda.ts';
import { expectCode } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

/** Each node has a /tmp of its own. */
const STAGED = (more) => `steps:
  - { name: stage, setup: true, command: 'hostname | tee -a staged >/tmp/staged-$SLURM_JOB_ID' }
  - { name: db, service: true, command: 'serve {db.port}' }
  - name: 'w{i}'
    each: { i: 1..8 }
    after: [stage, db]
    ignore: events
    ${more}
    command: 'echo $SLURM_JOB_ID $(cat </dev/tcp/{db.host}/{db.port}) >got{i}; await has-lines 1 events; sleep 0.5; test -s /tmp/staged-$SLURM_JOB_ID'`;
const seenIn = ({ folder }) =>
  Array.from({ length: 8 }, (_, i) =>
    folder
      .read(`got${i + 1}`)
      .trim()
      .split(' '),
  );
const countOf = (rows, column) => new Set(rows.map((row) => row[column])).size;

for (const release of ['20.11', '24.11']) {
  onCluster({ release }, (cluster) => {
    test.each(['', 'pack: true'])(
      'every node is staged, and its clients reach the one service %s',
      async (more) => {
        const folder = cluster().folder({ 's.yaml': STAGED(more) });
        const ran = await cluster().sbatch(
          '-N3 --ntasks-per-node=2',
          'costep run --verify=strict -f s.yaml',
          folder,
        );
        expectCode(ran);
        expect([folder.lines('staged').sort(), countOf(seenIn(ran), 1)]).toEqual([['n10', 'n8', 'n9'], 1]);
        expect(ran.err).toContain('10 steps: 10 succeeded.');
      },
    );
  });
}

onCluster({ release: '24.11' }, (cluster) => {
  const example = (name) => {
    const folder = cluster().folder();
    cpSync(`examples/${name}`, folder.path, { recursive: true });
    return folder;
  };

  test('a setup step reaches every component of a heterogeneous job', async () => {
    const folder = cluster().folder({ 's.yaml': STAGED('') });
    const header = '-N1 -n2 -w n8 --gres=gpu:2\n#SBATCH hetjob\n#SBATCH -N2 --ntasks-per-node=2';
    const ran = await cluster().sbatch(header, 'costep run --gres=none -f s.yaml', folder);
    expectCode(ran);
    expect([folder.lines('staged').sort(), countOf(seenIn(ran), 1)]).toEqual([['n10', 'n8', 'n9'], 1]);
  });

  test('each job of a shared campaign has its own service and setup', async () => {
    const folder = cluster().folder({ 's.yaml': STAGED('').replace('has-lines 1', 'has-lines 2') });
    const ran = await cluster().login(
      `costep submit --wait --jobs 2 -N1 -n2 --mem=1G -t 5 -o log -- -f s.yaml >/dev/null; echo $?
       costep report | grep 'steps:'; costep status | grep -o '[0-9]* of [0-9]* steps done'`,
      folder,
    );
    expect(ran.out, ran.err + folder.read('log')).toBe('0\n10 steps: 10 succeeded.\n8 of 8 steps done\n');
    expect(countOf(seenIn(ran), 0)).toBe(2);
    expect(folder.lines('events').sort()).toEqual([
      'server-stopped',
      'server-stopped',
      'server-up',
      'server-up',
    ]);
  });

  test.runIf(hasConda('redis'))('examples/redis, resumed after a worker failed', async () => {
    const folder = example('redis');
    const run = `PATH=${prefixOf('redis')}/bin:$PATH costep run --resume -f steps.yaml`;
    const header = '-N2 --ntasks-per-node=2';
    expect((await cluster().sbatch(header, `mkdir -p counts/s; ${run}`, folder)).code).not.toBe(0);
    const ran = await cluster().sbatch(
      header,
      `rm -r counts/s; ${run}; costep report --csv --columns name,attempts`,
      folder,
    );
    expect(folder.has('total') && folder.read('total'), ran.out + ran.err).toBe('12\n');
    expect(ran.out).toMatch(/\ndb,2\nload,2\ncount-a,1\n/);
  });

  test.runIf(process.env.COSTEP_TEST_DASK)('examples/dask, resumed with one more analysis', async () => {
    const folder = example('dask');
    const submit = `PATH=${prefixOf('dask')}/bin:$PATH costep submit --wait -N2 --ntasks-per-node=3 -t 10 -o log -- -f steps.yaml >/dev/null`;
    const ran = await cluster().login(
      `${submit} && sed -i s/1..3/1..4/ steps.yaml && ${submit} && costep report --csv --columns attempts | xargs`,
      folder,
    );
    expect(ran.out, ran.err + folder.read('log')).toBe('attempts 1 2 2 1 1 1 1\n');
    expect(folder.read('sums/4')).toMatch(/^2050333330\n(n\d+) (?!\1)n\d+\n$/);
  });
});
