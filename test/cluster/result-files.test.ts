import { test } from 'vitest';
import { onCluster } from '../rig/slurm.ts';

onCluster({ release: '24.11', cacheSeconds: 30 }, (cluster) => {
  const login = (script, files = {}) => cluster().login(script, cluster().folder(files));

  test.concurrent('a changed step starts clean on a node that remembers its files', async ({ expect }) => {
    const ran = await cluster().sbatch(
      '-N2 -n2 --mem=1G',
      `run() { costep run --resume -Q --verify off -w $(costep hosts | tail -1) --each i=1 --mkdir -D w --writes result "$@" ../solver ../in; }
       result() { srun -N1 -n1 -w $(costep hosts | tail -1) cat w/result; }
       run; result; rm in; echo 2 >in; run; result; run --no-resume; echo $?`,
      cluster().folder({
        in: '1\n',
        solver: '#!/bin/bash\n[[ -e state ]] || cp $1 state; cp state result\n',
      }),
    );
    expect(ran.out, ran.err).toBe('1\n2\n0\n');
  });

  test.concurrent('several jobs may not append to one log', async ({ expect }) => {
    const ran = await login(
      'for more in "" --open-mode=append; do costep submit --dry-run --jobs 2 -- $more -o log --each i=1,2 true >script; echo $?; done',
    );
    expect([ran.out, ran.err]).toEqual([
      '125\n0\n',
      expect.stringContaining('several jobs would append to log'),
    ]);
  });

  test.concurrent('a job of an older submission does not undo a newer one', async ({ expect }) => {
    const ran = await login(
      `submit() { k=$1; shift; costep submit -n1 --mem=1G -o /dev/null "$@" -- -f steps.yaml --set k=$k; }
       old=$(submit 1 --hold); submit 10 --wait >new; scontrol release $old
       until [[ ! $(squeue -h -j $old) ]]; do sleep 0.2; done; cat sum`,
      {
        'steps.yaml': `steps:
          - { name: "part-{i}", each: { i: [1, 2] }, output: "part-{i}", command: "echo {k}" }
          - { name: sum, after: "part-*", output: sum, command: "awk '{ n += $1 } END { print n }' part-1 part-2" }`,
      },
    );
    expect(ran.out, ran.err).toBe('20\n');
  });
});
