import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expandHosts, foldHosts } from '../../src/base/hostlist.ts';
import { hostLists } from '../base/host-lists.ts';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, onCluster, referenceCase } from '../rig/slurm.ts';

onCluster({ release: '24.11', gpuTypes: ['a100', 'a100', '1g.10gb', '1g.10gb'], threads: 2 }, (cluster) => {
  test('generated host lists expand and fold as scontrol reads them', async () => {
    const lists = fc.sample(hostLists, 120).flatMap((list) => [list, foldHosts(expandHosts(list))]);
    const ran = await cluster().login(
      'while read -r list; do scontrol show hostnames "$list" | xargs -s 1000000; done <lists',
      cluster().folder({ lists: `${lists.join('\n')}\n` }),
    );
    expect(ran.out.trim().split('\n')).toEqual(lists.map((list) => expandHosts(list).join(' ')));
  });

  test('hosts reports what the job has on each node', async () => {
    const ran = await cluster().sbatch(HEADER, 'costep hosts --json; costep hosts');
    const [json, ...names] = ran.out.trim().split('\n');
    expect(names).toEqual(['n8', 'n9', 'n10']);
    expect(JSON.parse(json).nodes[2]).toEqual({
      name: 'n10',
      cpus: 4,
      gpus: 4,
      memoryMiB: 8192,
      threadsPerCore: 2,
      gpuTypes: ['a100', '1g.10gb'],
    });
  });

  test('steps get the type of GPU that they ask for', async () => {
    const ran = await cluster().sbatch(
      HEADER,
      'costep run -J big -n6 --gpus-per-task=a100:1 meet 12 --and -J slice -n6 --gpus-per-task=1g.10gb:1 meet 12',
    );
    expectReference(ranksOf(ran));
    for (const { step, gpus } of ranksOf(ran)) expect(gpus[0] < 2).toBe(step === 'big');
  });

  test('a core belongs to one step, so one-rank steps take turns on it', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n2 --mem=1G',
      'costep run --together sleep 0 --and sleep 0; echo $?; costep run sleep 0 --and sleep 0',
    );
    expectCode(ran);
    expect(ran.out).toBe('125\n');
    expect(ran.err).toContain('A core belongs to one step');
  });

  test('with --hint=nomultithread each rank has a core', async () => {
    expectReference(
      ranksOf(await cluster().sbatch(`${HEADER} --hint=nomultithread`, `costep run ${referenceCase()}`)),
    );
  });

  test('without scontrol the variables serve, and costep says what it assumes', async () => {
    const ran = await cluster().sbatch(
      `${HEADER} --hint=nomultithread`,
      `mkdir bin; for tool in /usr/bin/*; do [[ $tool == */scontrol ]] || echo $tool; done | xargs ln -st bin
       PATH=$PWD/bin:/opt/node:/usr/local/bin:/opt/costep/test/programs costep run ${referenceCase()}`,
    );
    expectReference(ranksOf(ran));
    expect(ran.err).toContain('scontrol is not on PATH; assuming that every node has 4 GPUs');
  });

  test('a login node is refused with the reason', async () => {
    const login = await cluster().login('costep run hostname; echo $?; costep run --local hostname');
    expect(login.out).toBe('125\nlogin\n');
    expect(login.err).toMatch(/salloc.*--local/);
  });
});
