import { test } from 'vitest';
import { expectShellCases } from '../launchers/shell-cases.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

for (const site of [
  { release: '24.11', confine: true, oldBash: true, accounting: false },
  { release: '22.05', accounting: false },
])
  onCluster(site, (cluster) => {
    const run = (script, files) => cluster().sbatch(HEADER, script, cluster().folder(files));
    const every = site.oldBash ? 1 : 4;
    test('shell text under srun', () => expectShellCases(run, {}, every));
    test('shell text in a worker', () => expectShellCases(run, { pack: true }));
    test('shell text under mpirun', () =>
      expectShellCases(run, { launcher: 'mpirun', mpirun: 'mpirun.mpich' }, 6));
  });
