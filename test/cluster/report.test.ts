import { expect, test } from 'vitest';
import { onCluster } from '../rig/slurm.ts';

onCluster({ release: '24.11' }, (cluster) => {
  test('the report says what to ask for next, which sbatch takes, and verify gives the idle time of the log', async () => {
    const ran = await cluster().sbatch(
      '-N2 --ntasks-per-node=4 -t 4:00:00',
      'sleep 2; costep run --each i=1..4 sleep 2; costep verify | grep Idle; costep report | tail -1',
    );
    const [idle, advice] = ran.out.split('\n');
    expect(ran.err).toContain(idle);
    expect(advice).toMatch(
      /had 2 nodes, 8 CPUs and 4h, and these steps held at most 4 CPUs for .* sbatch -N1 -n4 -t 0:01:00$/,
    );
    expect((await cluster().sbatch(advice.replace(/.* sbatch /, ''), 'true')).code).toBe(0);
  });

  test('a step that only starts srun gets no figures and no advice', async () => {
    const ran = await cluster().sbatch(
      '-N1 -n4',
      `costep run --each i=1,2 bash -c 'srun -n2 --exact --mem=0 sleep 1.5'
       costep report --csv --columns cpu_efficiency,state; costep report | tail -1`,
    );
    expect(ran.out, ran.err).toBe('cpu_efficiency,state\n,succeeded\n,succeeded\n2 steps: 2 succeeded.\n');
  });
});
