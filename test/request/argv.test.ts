import fc from 'fast-check';
import { expect, test } from 'vitest';
import { cutCommandLine } from '../../src/request/argv.ts';
import { pluginOptions } from '../../src/request/options/srun.ts';
import { requestOf } from '../rig/steps.ts';

test.each(['-n6', '-n 6', '--ntasks=6', '--ntasks 6', '-On6'])('%s is six ranks', async (flags) => {
  expect((await requestOf(`${flags} app`)).steps[0].options.ntasks).toBe(6);
});

test("srun's other options are handed on, with their values", async () => {
  const [{ options, command }] = (
    await requestOf('-wnode1 --mpi pmi2 -K0 -l --exclusive --dist=block:cyclic app -n 2')
  ).steps;
  expect(options).toMatchObject({
    nodelist: 'node1',
    distribution: { inner: ':cyclic' },
    'launcher-arg': ['--mpi=pmi2', '--kill-on-bad-exit=0', '--label'],
  });
  expect(command).toEqual(['app', '-n', '2']);
});

test("the options of a site's plugins are known from srun --help", () => {
  const plugins = pluginOptions(
    'Options provided by plugins:\n      --container-image=PATH  the image\n      --container-writable    read-write\n',
  );
  const { steps } = cutCommandLine(
    ['--container-image', 'x.sqsh', '--container-writable', 'app'],
    '--and',
    plugins,
  );
  expect(steps[0].options.map(({ text }) => text)).toEqual([
    '--container-image=x.sqsh',
    '--container-writable',
  ]);
});

test.each([
  ['--gpu-per-task=1 app', 'Did you mean --gpus-per-task?'],
  ['-n', '-n needs a value'],
  ['-n0 app', 'not a whole number from 1'],
  ['-r1 app', 'behind the plan'],
  ['a --and', 'step 2 has no command'],
  ['--mem=1G --mem-per-cpu=1G app', 'exclude each other'],
  ['--each i=1..1000000000 app', 'limit of 100,000 steps'],
])('%s is refused', async (line, message) => {
  await expect(async () => requestOf(line)).rejects.toThrow(message);
});

test('commands reach their programs word for word', () => {
  const word = fc
    .oneof(fc.string(), fc.constantFrom('1.10', '--', '-n', '--help', ':'))
    .filter((one) => one !== '--and');
  fc.assert(
    fc.property(fc.array(fc.array(word), { minLength: 1, maxLength: 4 }), (tails) => {
      const commands = tails.map((tail) => ['app', ...tail]);
      const words = commands.flatMap((command, index) => [...(index ? ['--and'] : []), '-n2', ...command]);
      expect(cutCommandLine(words, '--and').steps.map(({ command }) => command)).toEqual(commands);
    }),
  );
});
