import { describe, expect, test } from 'vitest';
import { hasChromium, useBrowser } from '../rig/browser.ts';
import { onCluster } from '../rig/slurm.ts';

const HEADER = '-N2 --ntasks-per-node=2 --gres=gpu:2 --mem=2G';
const SITE = {
  release: '24.11',
  conf: ['JobAcctGatherType=jobacct_gather/linux', 'JobAcctGatherFrequency=task=1'],
};

describe.skipIf(!hasChromium)('the page of a campaign', () => {
  const open = useBrowser();

  onCluster(SITE, (cluster) => {
    test('has its jobs, what memory each step took, and a track for each GPU', async () => {
      const run = (last) =>
        `costep run --resume --each i=1..${last} --gpus-per-task=1 -J 'hold-{i}' perl -e '$x = "a" x 5e7; sleep 3; $y = {i}'`;
      const first = await cluster().sbatch(HEADER, run(4));
      const second = await cluster().sbatch(
        HEADER,
        `cd ${first.folder.path}; ${run(6)}; costep report --html page.html`,
      );
      expect([first.code, second.code], first.err + second.err).toEqual([0, 0]);

      const page = await open(first);
      expect(await page.locator('.jobs .rows [role=cell]:nth-child(2)').allTextContents()).toEqual([
        '4',
        '2',
      ]);
      expect(await page.locator('section:not(.results) h1').allTextContents()).toEqual([
        expect.stringMatching(/^Job \d+: overlapped. Both steps/),
        expect.stringMatching(/^Job \d+: overlapped. All 4 steps/),
      ]);
      expect(await page.locator('.chart').last().locator('.rows .label').allTextContents()).toEqual([
        'n8 GPU 0',
        'n8 GPU 1',
        'n9 GPU 0',
        'n9 GPU 1',
      ]);
      await page.locator('.filter input').first().fill('memory > 45M');
      expect(await page.locator('#matching').textContent()).toBe('Showing 6 of 6 rows.');
      await page.locator('.filter input').first().fill('memory > 1G');
      expect(await page.locator('#matching').textContent()).toMatch(/0 of 6 rows. MEMORY runs from \d+M/);
    });
  });
});
