import { expect, test } from 'vitest';
import { onCluster } from '../rig/slurm.ts';

onCluster({ release: '24.11', cacheSeconds: 30 }, (cluster) => {
  test('each machine has caches of its own', async () => {
    const folder = cluster().folder();
    const look = 'test -e new; echo $? $(stat -c %s grows)';
    expect((await cluster().login(`printf a >grows; ${look}`, folder)).out).toBe('1 1\n');
    const job = await cluster().sbatch('-w n8', `touch new; printf b >>grows; ${look}`, folder);
    expect(job.out).toBe('0 2\n');
    expect((await cluster().login(look, folder)).out).toBe('1 1\n');
  });
});
