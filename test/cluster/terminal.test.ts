import { describe, test } from 'vitest';
import { expectSession, SESSIONS } from '../launchers/terminal-cases.ts';
import { onCluster } from '../rig/slurm.ts';

onCluster({ release: '24.11', accounting: false }, (cluster) => {
  const run = (script, files) => cluster().salloc('-N1 -n2', script, cluster().folder(files));
  describe.each(['srun -n1', 'costep srun -n1', 'costep run -n1'])('%s in a terminal', (start) => {
    test.each(Object.keys(SESSIONS))('%s', (name) => expectSession(run, SESSIONS[name](start)));
  });
});
