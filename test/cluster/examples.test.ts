import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { expectCode, ranksOf } from '../rig/ranks.ts';
import { expectReference, HEADER, LAYOUTS, onCluster, referenceCase } from '../rig/slurm.ts';

const gpusIn = (log) => new Set(log.match(/on n\d+, GPU \d$/gm)).size;

/** What each script's log and folder must show. */
const EXAMPLES = {
  'side-by-side.sbatch': (log) => expect([gpusIn(log), /overlapped/.test(log)]).toEqual([12, true]),
  'existing-script.sbatch': (log) => expect([gpusIn(log), /overlapped/.test(log)]).toEqual([12, true]),
  'campaign.sbatch': (_, folder) => expect(folder.read('logs/summary.out')).toBe('18\n'),
  'mpirun.sbatch': (log) => expect(log.match(/(wet|dry): 6 ranks answered/g)).toHaveLength(2),
  'shared-gpus.sbatch': (log) => expect([log.match(/seed-\d: rank/g).length, gpusIn(log)]).toEqual([8, 2]),
};

test('every example is run', () => {
  expect(readdirSync('examples').filter((name) => name.endsWith('.sbatch'))).toEqual(
    Object.keys(EXAMPLES).sort(),
  );
});

onCluster({ release: '24.11' }, (cluster) => {
  test.each(Object.keys(EXAMPLES))('examples/%s', async (name) => {
    const folder = cluster().folder({ gpus: '16384 16000\n'.repeat(4) });
    cpSync('examples', folder.path, { recursive: true });
    const ran = await cluster().login(
      `FAKE_GPUS=$PWD PATH=/opt/costep/test/programs/gpus:$PATH sbatch --wait -o log ${name} || { cat log; false; }`,
      folder,
    );
    expectCode(ran);
    EXAMPLES[name](folder.read('log'), folder);
  });

  test("the single executable runs the reference case with no Node.js, and passes on the user's NODE_OPTIONS", async () => {
    const folder = cluster().folder();
    await execa('node', ['scripts/executable.js', join(folder.path, 'costep')]);
    const ran = await cluster().sbatch(
      HEADER,
      `PATH=\${PATH/\\/opt\\/node:}; type node 2>/dev/null && exit 9
       export NODE_OPTIONS='--max-old-space-size=900'
       ./costep run --verify=strict ${referenceCase()} && ./costep run -n1 printenv NODE_OPTIONS`,
      folder,
    );
    expectCode(ran);
    expectReference(ranksOf(ran), LAYOUTS.block);
    expect(ran.out).toBe('--max-old-space-size=900\n');
  });
});
