import fc from 'fast-check';
import { test } from 'vitest';
import { sh } from '../rig/local.ts';
import { editedCampaigns, expectFreshFiles, play } from './edits.ts';

const CAMPAIGNS = Number(process.env.COSTEP_TEST_CAMPAIGNS ?? 2);

test.each(fc.sample(editedCampaigns, { numRuns: CAMPAIGNS, unbiased: true }))(
  'a campaign that is edited and cut ends with the files of a fresh run (%#)',
  async (campaign) => {
    const { script, files } = play(campaign);
    expectFreshFiles(await sh(script, files));
  },
);
