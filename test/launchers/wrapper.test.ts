import { expect, test } from 'vitest';
import { piece } from '../../src/shell/scripts.ts';
import { sh } from '../rig/local.ts';

test.each([
  ['nvidia10 nvidia9 nvidia100 nvidia0 nvidia11', ',0,9,10,11,100'],
  ['nvidia1 nvidiactl nvidia-uvm nvidia0.old nvidia2x3', ',1'],
  ['nvidiactl', ''],
])('among %s the GPUs are "%s"', async (names, devices) => {
  const find = piece('find_devices').replaceAll('/dev/', './');
  const ran = await sh(`touch ${names}; devices=stale; ${find}; printf %s "$devices"`);
  expect(ran.out).toBe(devices);
});
