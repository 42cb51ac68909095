import { expect, test } from 'vitest';
import { expectCode } from '../rig/ranks.ts';
import { HEADER, onCluster } from '../rig/slurm.ts';

const POWER_SAVING = ['SuspendProgram=/bin/true', 'ResumeProgram=/bin/true', 'SuspendTime=100000'];

onCluster({ release: '24.11', accounting: false, conf: POWER_SAVING }, (cluster) => {
  const asRoot = (script, folder) => cluster().login(script, folder, 'root');

  test('a node that will power down after the job is healthy', async () => {
    const folder = cluster().folder();
    const job = cluster().sbatch(
      '-w n8 -n1',
      `touch up; await test -e go; costep run -J killed sh -c 'kill -9 $$' --and -J next true`,
      folder,
    );
    const marked = await asRoot(
      'await test -e up; scontrol update node=n8 state=power_down; scontrol show node n8; touch go',
      folder,
    );
    const ran = await job;
    await asRoot('scontrol update node=n8 state=power_up; scontrol update node=n8 state=resume', folder);
    expect(marked.out).toMatch(/State=\S*POWER_DOWN/);
    expect(ran.err).toContain('1 succeeded and 1 failed');
    expect(ran.err).not.toContain('lost');
  });
});

onCluster({ release: '24.11', accounting: false }, (cluster) => {
  test('a node whose slurmd has died unnoticed is set aside, and its steps use no retry', async () => {
    const folder = cluster().folder();
    const job = cluster().sbatch(
      HEADER,
      `touch up; await test -e go; costep run --each i=1..24 bash -c 'sleep 1; hostname >>ran.log'`,
      folder,
    );
    await cluster().login(
      'await test -e up; kill -9 $(pgrep -x slurmd -P $(pgrep -P $(cat /run/n10.pid))); touch go',
      folder,
      'root',
    );
    const ran = await job;
    expectCode(ran);
    expect(ran.err).toContain('steps keep failing to launch on n10');
    expect(folder.lines('ran.log')).toHaveLength(24);
  });
});
