import { expect, test } from 'vitest';
import { NEWEST, releaseOf } from '../../src/allocation/slurm-release.ts';
import { siteChecks } from '../../src/doctor/site.ts';

const PLAIN = {
  hosts: 'n[1-2]',
  bash: '4.2.46',
  gpuVendor: 'NVIDIA',
  gpuVariables: ['CUDA_VISIBLE_DEVICES', 'ROCR_VISIBLE_DEVICES'],
};
const checksOf = ({ version = '24.11.5', settings = {}, ...kind }) =>
  siteChecks({ release: releaseOf(version) }, settings, [{ ...PLAIN, ...kind }]);

test.each([
  [{}, []],
  [{ version: '26.05.9' }, []],
  [{ version: '31.05.0' }, ['release warning']],
  [{ bash: '4.1.2' }, ['bash problem']],
  [{ settings: { SwitchType: 'switch/hpe_slingshot' } }, ['switch warning']],
  [{ gpuVendor: 'AMD' }, ['gpu-variables warning']],
  [{ gpuVendor: 'AMD', gpuVariables: ['ROCR_VISIBLE_DEVICES'] }, []],
])('a site with %j gets the checks %j', (site, expected) => {
  expect(checksOf(site).map(({ code, status }) => `${code} ${status}`)).toEqual(expected);
});

test('a release newer than any known is treated as the newest', () => {
  expect(releaseOf('slurm 31.05.0')).toEqual({ ...NEWEST, version: '31.05.0' });
  expect(checksOf({ version: '31.05.0' })[0].message).toContain('treats it as 26.05');
});
