import { describe, expect, test } from 'vitest';
import { piece } from '../../src/shell/scripts.ts';
import { hasConda, OLD_BASH } from '../rig/conda.ts';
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

const information = (minor) => `Model: \t\t Test\nDevice Minor: \t ${minor}\nGPU Excluded:\t No\n`;
const BUSES = {
  'proc/driver/nvidia/gpus/0000:07:00.0/information': information(2),
  'proc/driver/nvidia/gpus/0000:0f:00.0/information': information(0),
  'proc/driver/nvidia/gpus/0000:87:00.0/information': information(1),
};
const topology = (...minors) =>
  Object.fromEntries(
    minors.map((minor, node) => [
      `sys/class/kfd/kfd/topology/nodes/${node}/properties`,
      `simd_count 4\ndrm_render_minor ${minor}\n`,
    ]),
  );
const files = (...names) => Object.fromEntries(names.map((name) => [name, '']));
const RENDER_NODES = files('dev/dri/renderD128', 'dev/dri/renderD129', 'dev/dri/renderD136');

describe.each(['/bin/bash', ...(hasConda('bash-4.4') ? [OLD_BASH] : [])])('under %s', (bash) => {
  test.each([
    [
      "NVIDIA's are in bus order",
      { ...BUSES, ...files('dev/nvidia0', 'dev/nvidia1', 'dev/nvidia2') },
      ',2,0,1',
    ],
    ['so are those that a cgroup leaves', { ...BUSES, ...files('dev/nvidia1', 'dev/nvidia2') }, ',2,1'],
    [
      'a driver that lists too few is not believed',
      { ...BUSES, ...files('dev/nvidia2', 'dev/nvidia3') },
      ',2,3',
    ],
    ["NVIDIA's render nodes are no further GPUs", { ...RENDER_NODES, ...files('dev/nvidia0') }, ',0'],
    [
      "AMD's are in ROCm's order, less CPUs and partitions",
      { ...RENDER_NODES, ...topology(0, 136, 128, 144) },
      ',136,128',
    ],
    [
      'an unreadable node is skipped',
      { ...RENDER_NODES, ...topology(0, 136), ...files('sys/class/kfd/kfd/topology/nodes/2/name') },
      ',136',
    ],
    ['with no topology they are in the order of their names', RENDER_NODES, ',128,129,136'],
    ["Intel's are not known by their files", { ...RENDER_NODES, ...files('sys/module/i915') }, ''],
  ])('GPU devices: %s', async (_, tree, devices) => {
    const find = piece('find_devices').replaceAll(/\/(dev\/(?!null)|proc\/|sys\/)/g, './$1');
    const ran = await sh(`ROCR_VISIBLE_DEVICES=0 ${bash} --posix find.sh`, {
      ...tree,
      'find.sh': `${find}; printf %s "$devices"`,
    });
    expect([ran.out, ran.err]).toEqual([devices, '']);
  });
});

test('an exported SHELLOPTS does not break the wrapper, and reaches the program as it was', async () => {
  const ran = await sh('set -eu; export SHELLOPTS; printenv SHELLOPTS; costep run printenv SHELLOPTS');
  const [outside, inside] = ran.out.split('\n');
  expect(outside).toContain('nounset');
  expect(inside).toBe(outside);
});
