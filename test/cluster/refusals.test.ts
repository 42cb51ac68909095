import { expect, test } from 'vitest';
import { expectCode } from '../rig/ranks.ts';
import { onCluster } from '../rig/slurm.ts';

onCluster({ release: '24.11' }, (cluster) => {
  test("ranks that a lone step has from the job's header may not truncate one file, and may have one a host", async () => {
    const folder = cluster().folder();
    const refused = await cluster().login(`costep submit -n2 -- bash -c 'hostname >out'`, folder);
    expectCode(refused, 125);
    expect(refused.err).toContain('all 2 ranks run the command');

    const job = `mkdir hosts; costep run bash -c 'hostname >out'; echo $? >code; costep run bash -c 'echo >hosts/$(hostname)'`;
    const ran = await cluster().sbatch('-N2 -n2', `${job}; ls hosts | wc -l >count`, folder);
    expectCode(ran, 0);
    expect([folder.read('code'), folder.read('count'), folder.has('out')]).toEqual(['125\n', '2\n', false]);
  });

  test('what is said to be meant arrives through submit', async () => {
    const folder = cluster().folder({
      't.csv': 'name,file,tag\na,my data,\n"#b",it\'s,x\n',
      in: '{tag?}|{fil}\n',
      's.yaml': `steps:
        - table: t.csv
          mkdir: true
          chdir: runs/{name}
          template: in
          command: |
            env -i /bin/sh -c 'echo {file}' | cat - in >out
            flock lock -c 'echo "$COSTEP_EACH_file"' >>out`,
    });
    expectCode(await cluster().login(`costep submit --wait -n2 -- -f s.yaml --set 'fil={fil}'`, folder), 0);
    expect([folder.read('runs/a/out'), folder.read('runs/#b/out')]).toEqual([
      'my data\n|{fil}\nmy data\n',
      "it's\nx|{fil}\nit's\n",
    ]);
  });
});
