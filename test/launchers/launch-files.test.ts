import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeLaunchFiles } from '../../src/launchers/launch-files.ts';
import { scratch } from '../rig/local.ts';

test("the first thousand hostfiles stay, by this run's count and by Slurm's", () => {
  const { path: folder } = scratch();
  const launch = (name, stepId?) => {
    const path = join(folder, name);
    const tidy = writeLaunchFiles([{ path, lines: ['n1'] }], path);
    expect(readdirSync(folder)).toContain(name);
    tidy(stepId);
  };
  launch('late-in-the-job', '1000');
  for (let n = 1; n < 1010; n++) launch(String(n));
  const kept = readdirSync(folder).map(Number);
  expect([kept.length, Math.max(...kept)]).toEqual([999, 999]);
});
